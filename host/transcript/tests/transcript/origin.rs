use tersely_transcript::{Message, Origin, View};

#[test]
fn only_a_persons_words_count_as_typed() {
    let sender = "Sender (untrusted metadata):\n```json\n{\"id\": \"7\"}\n```\n\n[Sat 2026-01-03 04:55 UTC] hello";
    let summary = View::summary_part("The user approved it.").message.text().into_owned();
    let cases: &[(&str, &[&str])] = &[
        ("fix the build", &["fix the build"]),
        ("<div>pasted</div> is off centre", &["<div>pasted</div> is off centre"]),
        ("[see 2026-01-03] it broke", &["[see 2026-01-03] it broke"]),
        ("<system-reminder>a</system-reminder>\none\n<system-reminder>b</system-reminder>\ntwo", &["one", "two"]),
        ("what does\n<system-reminder> mean?", &["what does\n<system-reminder> mean?"]),
        ("<command-name>/plan</command-name>\n<command-args>a to-do app</command-args>", &["a to-do app"]),
        (
            "# Context from my IDE setup:\n\n## Open tabs:\n- a.rs\n\n## My request for Codex:\nrename it",
            &["rename it"],
        ),
        (sender, &["hello"]),
        ("<task-notification>\n<status>done</status>\n</task-notification>\nRead the output file", &[]),
        ("<environment_context>\n  <cwd>/w</cwd>\n</environment_context>", &[]),
        ("# AGENTS.md instructions for /w\n\nUse tabs.", &[]),
        ("[Request interrupted by user]", &[]),
        (&summary, &[]),
    ];
    for &(text, typed) in cases {
        let message = Message::user(text);
        assert_eq!(message.typed(), typed, "{text}");
        assert_eq!(message.origin(), if typed.is_empty() { Origin::Harness } else { Origin::Person }, "{text}");
    }
}

#[test]
fn the_source_overrules_the_text() {
    assert!(Message::harness("I approve").typed().is_empty());
    let pasted = "<error_log>boom</error_log>";
    assert_eq!(Message { written_by: Some(Origin::Person), ..Message::user(pasted) }.typed(), [pasted]);
}
