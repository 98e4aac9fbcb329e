use tersely_engine::EngineError;
use tersely_engine::history::HistoryQuery;
use tersely_gateway::turn::{Input, Turn};
use tersely_transcript::Message;

use crate::{DAY, HOUR, MINUTE, World, key};

impl World {
    /// There is no model, so the turn ends once its message is stored. Returns the transcript that it went to.
    async fn turn(&self, message: Message, resumes: Option<&str>, idempotency_key: Option<&str>) -> String {
        let turn = Turn {
            input: Input::Message(message.into()),
            system: None,
            tools: None,
            model: None,
            max_tokens: None,
            idempotency_key: idempotency_key.map(Into::into),
            resumes: resumes.map(Into::into),
        };
        let ended = self.gateway.turns.queue(&key("main"), turn, None).await.unwrap().await;
        assert!(matches!(ended, Err(EngineError::NoModel)), "{ended:?}");
        self.gateway.inspector.describe(&key("main")).await.unwrap().session.row.session_id
    }
}

#[tokio::test]
async fn f26_heartbeats_and_events_neither_cause_nor_delay_a_reset() {
    // Both limits pass at 20:00 UTC, which is 04:00 in Shanghai.
    for reset in ["{mode: 'daily'}", "{mode: 'idle', idleMinutes: 30}"] {
        let settings =
            format!("{{session: {{reset: {reset}}}, agents: {{defaults: {{userTimezone: 'Asia/Shanghai'}}}}}}");
        let world = World::new(&settings).await;
        world.set_clock("2030-03-01T19:30Z");
        let first = world.turn(Message::user("good night"), None, None).await;
        for _ in 0..8 {
            world.wait(5 * MINUTE);
            assert_eq!(world.turn(Message::harness("heartbeat"), None, None).await, first, "{reset}");
            world.gateway.engine.intake.queue_system_event(&key("main"), "a job ended").await.unwrap();
        }

        let second = world.turn(Message::user("good morning"), None, None).await;
        let history = world.gateway.engine.history.page(&key("main"), HistoryQuery::default()).await.unwrap();
        assert_eq!((second != first, history.entries.len()), (true, 1), "{reset}");
        world.wait(MINUTE);
        assert_eq!(world.say("main", "still me").await, second, "{reset}");
        assert_eq!(
            world.gateway.engine.history.search("night", Some(&key("main")), 5).await.unwrap()[0].session_id,
            first
        );
    }
}

#[tokio::test]
async fn f26_the_daily_hour_is_the_users_on_days_when_the_clocks_change() {
    // Berlin skips 02:00 on 31 March 2030, and has it twice on 27 October.
    let settings = "{session: {reset: {atHour: 2}}, agents: {defaults: {userTimezone: 'Europe/Berlin'}}}";
    let world = World::new(settings).await;
    let mut last = String::new();
    for (time, resets) in [
        ("2030-03-30T01:00Z", true),
        ("2030-03-31T00:59Z", false),
        ("2030-03-31T01:00Z", true),
        ("2030-03-31T23:59Z", false),
        ("2030-10-26T23:59Z", true),
        ("2030-10-27T00:00Z", true),
        ("2030-10-27T01:30Z", false),
    ] {
        world.set_clock(time);
        let now = world.say("main", "hi").await;
        assert_eq!(std::mem::replace(&mut last, now) != last, resets, "{time}");
    }
}

#[tokio::test]
async fn a_channels_rule_wins_and_a_types_is_laid_over_the_general_one() {
    let layered = "reset: {mode: 'idle', idleMinutes: 600}, resetByType: {group: {idleMinutes: 60}, \
                   thread: {mode: 'none'}}, resetByChannel: {Slack: {atHour: 12}}";
    for (rules, session, silence, resets) in [
        ("", "main", 400 * DAY, false),
        ("idleMinutes: 60", "main", HOUR, false),
        ("idleMinutes: 60", "main", HOUR + 1, true),
        ("reset: {mode: 'idle', idleMinutes: 0}", "main", 9 * DAY, false),
        ("reset: {idleMinutes: 60}", "main", 2 * HOUR, true),
        (layered, "tg:direct:1", 2 * HOUR, false),
        (layered, "tg:direct:1", 11 * HOUR, true),
        (layered, "tg:group:1", 2 * HOUR, true),
        (layered, "tg:group:1:topic:2", 9 * DAY, false),
        (layered, "slack:group:1", 11 * HOUR, false),
        (layered, "slack:group:1", 12 * HOUR, true),
        (layered, "subagent:1", 9 * DAY, false),
    ] {
        let world =
            World::new(&format!("{{session: {{{rules}}}, agents: {{defaults: {{userTimezone: 'UTC'}}}}}}")).await;
        let first = world.say(session, "one").await;
        world.wait(silence);
        assert_eq!(world.say(session, "two").await != first, resets, "{session} after {silence} under {rules}");
    }
}

#[tokio::test]
async fn a_reconnect_keeps_a_stale_session_for_one_message_and_a_resend_stays_where_it_was() {
    let world = World::new("{session: {reset: {mode: 'daily'}}}").await;
    let first = world.turn(Message::user("one"), None, Some("k")).await;
    world.wait(DAY);
    assert_eq!(world.turn(Message::user("one"), None, Some("k")).await, first);
    assert_eq!(world.turn(Message::user("two"), Some(&first), None).await, first);
    let second = world.turn(Message::user("three"), Some(&first), None).await;
    assert_ne!(second, first);
    world.wait(DAY);
    assert_ne!(world.turn(Message::user("four"), Some(&first), None).await, second);
}
