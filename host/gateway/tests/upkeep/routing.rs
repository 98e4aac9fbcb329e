use std::collections::HashMap;

use serde_json::{Value, json};
use tersely_engine::SessionKind;
use tersely_gateway::channels::Route;

use crate::{config, key};

fn routed(settings: &str, route: Value) -> String {
    let route: Route = serde_json::from_value(route).unwrap();
    route.key(&config(&format!("{{session: {{{settings}}}}}")).session).unwrap().rest().to_owned()
}

#[test]
fn each_scope_gives_its_key() {
    let (direct, links) = (json!({"channel": "Slack", "peer": "U1"}), "identityLinks: {ann: ['slack:U1', 'tg:7']}");
    for (settings, route, expected) in [
        ("", &direct, "slack:direct:U1"),
        ("dmScope: 'main', mainKey: 'home'", &direct, "home"),
        ("dmScope: 'per-peer'", &direct, "direct:U1"),
        ("dmScope: 'per-account-channel-peer'", &direct, "slack:default:direct:U1"),
        ("scope: 'global'", &direct, "global"),
        (links, &direct, "slack:direct:ann"),
        (links, &json!({"channel": "slack", "peer": "u1"}), "slack:direct:u1"),
        (links, &json!({"channel": "slack", "peer": "7"}), "slack:direct:7"),
        (links, &json!({"channel": "slack", "peer": "ann"}), "slack:direct:%20ann"),
        ("", &json!({"channel": "tg", "peer": "7", "group": "-1", "topic": "3"}), "tg:group:-1:topic:3"),
        ("", &json!({"channel": "matrix", "chatType": "room", "group": "!aB:x.org"}), "matrix:room:!aB:x.org"),
        ("groupScope: 'main'", &json!({"channel": "tg", "group": "-1"}), "main"),
    ] {
        assert_eq!(routed(settings, route.clone()), expected, "{settings} {route}");
    }
}

#[test]
fn f32_no_two_conversations_share_a_key_whatever_their_ids_hold() {
    let parts = ["a", "A", "thread", "topic", "direct", "group", "default", "%3A", "%25", ""];
    let settings = config("{session: {dmScope: 'per-account-channel-peer'}}").session;
    let (mut random, mut seen) = (fastrand::Rng::with_seed(32), HashMap::new());
    for _ in 0..50_000 {
        let (is_direct, in_thread, in_topic) = (random.bool(), random.bool(), random.u8(..4) == 0);
        let mut id = |wanted: bool| {
            let id: Vec<_> = (0..random.usize(1..4)).map(|_| parts[random.usize(..parts.len())]).collect();
            wanted.then(|| if id == [""] { "a".into() } else { id.join(":") })
        };
        let route = Route {
            channel: "x".into(),
            account: id(is_direct),
            peer: id(is_direct),
            group: id(!is_direct),
            thread: id(in_thread),
            topic: id(in_topic),
            ..Route::default()
        };
        let (key, route) = (route.key(&settings).unwrap(), format!("{route:?}"));
        assert_eq!(*seen.entry(key.clone()).or_insert(route.clone()), route, "{key}");
    }
}

#[test]
fn a_key_tells_its_kind() {
    for (rest, kind) in [
        ("main", SessionKind::Main),
        ("tg:dm:7", SessionKind::Direct),
        ("tg:direct:thread", SessionKind::Direct),
        ("tg:direct:cron:1", SessionKind::Direct),
        ("slack:channel:C1", SessionKind::Group),
        ("main:thread:1", SessionKind::Thread),
        ("cron:job:run:1", SessionKind::Cron),
        ("explicit:model-run-123e4567-e89b-12d3-a456-426614174000", SessionKind::Probe),
        ("explicit:model-run-notes", SessionKind::Other),
        ("cron", SessionKind::Other),
    ] {
        assert_eq!(key(rest).kind(), kind, "{rest}");
    }
}
