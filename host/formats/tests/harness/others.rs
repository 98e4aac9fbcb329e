use tersely_transcript::{Origin, Status, Todo};

use super::*;

#[test]
fn openclaws_envelope_is_taken_off_and_gives_the_date() {
    for text in [
        "[Sat 2026-01-03 04:55 UTC] hello",
        "[Telegram Ann +2m Sat 2026-01-03 04:55:05 CET] hello",
        "Sender (untrusted metadata):\n```json\n{\"id\": \"7\"}\n```\n\n[Sat 2026-01-03 04:55 UTC] hello",
        "System: [04:54] A job ended.\n\n[Sat 2026-01-03 04:55 UTC] hello",
    ] {
        let message = Message::user(text);
        let meaning = harness::meaning(&message);
        assert_eq!((meaning.typed().as_str(), meaning.date), ("hello", Some("2026-01-03")), "{text}");
    }
    let wake = Message::user("[Sat 2026-01-03 04:55 UTC] [OpenClaw heartbeat poll]");
    assert_eq!(harness::origin(&wake), Origin::Harness);
    let report =
        "[Internal task completion event]\nsession_key: agent:x\nstatus: ok\n\nFine.\n\nAction:\nTell the user.";
    assert_eq!(in_users_role(&[report]), ["Report agent:x: Fine."]);
}

#[test]
fn a_skill_that_the_person_invoked_is_apart_from_their_words() {
    let pi = "<skill name=\"ship\" location=\"/s\">\nTag first.\n</skill>\n\nto staging";
    let opencode =
        "Tag first.\n\nBase directory for this skill: /s\nIts paths are relative to this base directory.\n\nto staging";
    let cline =
        "<explicit_instructions type=\"ship.md\">Tag first.</explicit_instructions>\n<task>\nto staging\n</task>";
    for text in [pi, opencode, cline] {
        assert_eq!(in_users_role(&[text]), ["Skill skill", "Request: to staging"], "{text}");
    }
}

#[test]
fn opencodes_results_and_reminders() {
    let nested = format!("<content>x</content>\n\n{}", reminder("Instructions from: /w/AGENTS.md\nRule."));
    let refusal = "The user rejected permission to use this specific tool call with the following feedback: archive it";
    for (tool, result, expected) in [
        ("read", &*nested, "Instruction instruction file"),
        ("bash", refusal, "Answer: archive it"),
        ("skill", "<skill_content name=\"ship\">\nTag first.\n</skill_content>", "Skill skill"),
        (
            "task",
            "<task id=\"ses_1\" state=\"completed\">\n<task_result>\nFine.\n</task_result>\n</task>",
            "Report ses_1: Fine.",
        ),
    ] {
        assert_eq!(in_result(tool, result).last().unwrap(), expected);
    }
    assert_eq!(
        in_users_role(&["go", &reminder("# Plan Mode - System Reminder\nRead only.")]),
        ["Request: go", "Setting mode"]
    );
}

#[test]
fn clines_results_in_the_users_role_are_output_but_for_the_tagged_words() {
    let details = "<environment_details>\n# Open Tabs\na.py\n\n# Current Mode\nACT MODE\n</environment_details>";
    let file = ["[read_file for 'a.md'] Result:", "<answer>\nyes\n</answer> is how it ends", details];
    assert_eq!(
        in_users_role(&[&file[..2].join("\n"), details])[1..],
        ["Output: <answer>\nyes\n</answer> is how it ends", "Notice", "Setting mode"]
    );
    assert_eq!(in_users_role(&[file[0], "Always do so."])[1], "Output: Always do so.");
    assert_eq!(
        in_users_role(&["[ask_followup_question for 'Where?'] Result:\n<answer>\nEU\n</answer>"])[1],
        "Answer: EU"
    );
    let more = "[attempt_completion] Result:\nThe user has provided feedback on the results.\n<feedback>\nnow docs\n</feedback>";
    assert_eq!(in_users_role(&[more])[1], "Request: now docs");
}

#[test]
fn clines_call_in_text_is_the_one_that_its_result_answers() {
    let call = "Writing.\n<write_to_file>\n<path>a.py</path>\n<content>x</content>\n<task_progress>\n- [x] Plan\n- [ ] Test\n</task_progress>\n</write_to_file>";
    let history =
        [Message::assistant(vec![Block::text(call)]), Message::user("[write_to_file for 'a.py'] Result:\nSaved.")];
    let meanings = harness::read(&history.iter().collect::<Vec<_>>());
    let todo = |text: &str, status| Todo { id: None, text: text.into(), status };
    let list = Act::List(vec![todo("Plan", Status::Closed), todo("Test", Status::Pending)]);
    assert_eq!(harness::acts(meanings[1].call.as_ref().unwrap(), ""), [list, Act::Change("a.py".into())]);
}
