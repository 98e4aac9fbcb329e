use tersely_transcript::{Status, Todo};

use super::*;

#[test]
fn its_elements_are_settings_instructions_and_reports() {
    let answer = "<send_user_message_question_reply>\n[{\"question\":\"Where?\",\"answer\":\"EU\"}]\n</send_user_message_question_reply>";
    let notification =
        "<subagent_notification>{\"agent_id\":\"a1\",\"status\":{\"completed\":\"Fine.\"}}</subagent_notification>";
    for (text, expected) in [
        ("# AGENTS.md instructions for /w\n\n<INSTRUCTIONS>\nTabs.\n</INSTRUCTIONS>", vec!["Instruction AGENTS.md"]),
        ("<environment_context>\n  <cwd>/w</cwd>\n</environment_context>", vec!["Setting environment"]),
        ("<skill>\n<name>ship</name>\nTag first.\n</skill>", vec!["Skill skill"]),
        (
            "# Context from my IDE setup:\n\n## Open tabs:\n- a.rs\n\n## My request for Codex:\nrename it",
            vec!["Notice", "Request: rename it"],
        ),
        (answer, vec!["Answer: \"Where?\"=\"EU\""]),
        (notification, vec!["Report a1: Fine."]),
        // Only a developer message can change the mode.
        (
            "<collaboration_mode>Plan</collaboration_mode>",
            vec!["Request: <collaboration_mode>Plan</collaboration_mode>"],
        ),
    ] {
        assert_eq!(in_users_role(&[text]), expected, "{text}");
    }
    let settings = "<permissions instructions>Read only.</permissions instructions>\n<collaboration_mode>Plan</collaboration_mode>";
    let developer = json!([{ "role": "developer", "content": settings }]);
    assert_eq!(decoded(Api::OpenAiResponses, developer), ["Setting permissions", "Setting mode"]);
}

#[test]
fn an_agents_message_is_a_report_unless_it_sets_the_task_or_is_encrypted() {
    let text = json!({ "type": "input_text", "text": "Sender: x\nPayload:\nFine." });
    let secret = json!({ "type": "encrypted_content", "encrypted_content": "QUJD" });
    for (author, recipient, part, expected) in [
        ("/root/audit", "/root", &text, "Report /root/audit: Fine."),
        ("/root/audit", "/root", &secret, "Note agent message"),
        ("/root", "/root/audit", &secret, "Instruction agent message"),
    ] {
        let item = json!({ "type": "agent_message", "author": author, "recipient": recipient, "content": [part] });
        let reply = json!({ "role": "assistant", "content": "Waiting." });
        assert_eq!(decoded(Api::OpenAiResponses, json!([reply, item])), [expected]);
    }
}

#[test]
fn a_commands_output_is_read_without_its_wrapping() {
    assert_eq!(
        in_result("exec_command", "Chunk ID: 123456\nWall time: 1 s\nProcess exited with code 0\nOutput:\nhi"),
        ["Output: hi"]
    );
    assert_eq!(
        in_result("exec", r#"{"chunk_id":"9b","session_id":77,"output":"a\nb"}"#),
        ["Output: a\nb\nsession_id: 77"]
    );
    assert_eq!(in_result("request_user_input", r#"{"answers":{"q":{"answers":["EU"]}}}"#), ["Answer: EU"]);
}

#[test]
fn the_calls_in_a_script_count() {
    let script = r#"await tools.update_plan({plan: [{step: 'Index (a)', status: "in_progress"},]});
        const patch = "*** Begin Patch\n*** Update File: src/a.rs\n@@\n*** End Patch";
        await tools.apply_patch(patch); text(await tools.exec_command({cmd: "echo ')' > out.txt"}))"#;
    let plan = Act::List(vec![Todo { id: None, text: "Index (a)".into(), status: Status::InProgress }]);
    let expected = [plan, Act::Change("out.txt".into()), Act::Change("src/a.rs".into())];
    assert_eq!(acts("exec", json!({ "input": script }), ""), expected);

    let reads_skill = json!({ "input": "text(await tools.exec_command({cmd: 'sed -n 1,200p skills/ship/SKILL.md'}))" });
    assert_eq!(last_of(&exchange("exec", reads_skill, r#"{"output":"Tag first."}"#)), ["File file"]);
}
