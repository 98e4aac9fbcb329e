use serde_json::json;
use tersely_engine::key::agent_id;
use tersely_engine::mirror::message_id;
use tersely_transcript::Message;

/// These are the ids that 0.1.0 stored. If one changes, every summary below it is lost.
#[test]
fn a_clients_messages_keep_their_ids() {
    let call = json!({ "type": "toolCall", "id": "c1", "name": "read", "arguments": { "path": "a" } });
    let mut parent = None;
    for (message, expected) in [
        (json!({ "role": "user", "content": " Hello. " }), "zsd64jekwuhq"),
        (json!({ "role": "assistant", "content": [{ "type": "text", "text": "Looking." }, call] }), "lqey3i2e4fwf"),
        (json!({ "role": "toolResult", "content": "Text.", "toolCallId": "c1" }), "kre3ghsolmlp"),
        (json!({ "role": "system", "content": "Be brief." }), "saudncuhuo4x"),
        (json!({ "role": "developer", "content": "Be kind." }), "loykbgkbiz23"),
        (json!({ "role": "user", "content": "Go on." }), "zapek7uwcjne"),
    ] {
        let message: Message = serde_json::from_value(message).unwrap();
        assert_eq!(message_id(parent, &message), expected);
        parent = Some(expected);
    }
}

#[test]
fn an_agents_id_is_a_safe_folder_name_that_stands_for_itself() {
    let (first, second) = ("部".repeat(40) + "一", "部".repeat(40) + "二");
    assert_ne!(agent_id(&first), agent_id(&second));
    assert_eq!(agent_id("\u{feff}RE\u{301}SUME\u{301}\u{200b}"), "résumé");
    for (given, expected) in [("-Night.Shift-", "night-shift"), ("../..", "main"), ("Продажи/EU", "продажи-eu")]
    {
        assert_eq!(agent_id(given), expected);
    }
    for given in [&first, &"É".repeat(99), &"a-".repeat(99), "İ", "ΟΔΟΣ 🦀"] {
        let id = agent_id(given);
        assert!(id.len() <= 64 && agent_id(&id) == id, "{id}");
    }
}
