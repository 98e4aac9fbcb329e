//! The work in hand, and the user's words, under a provider that remembers nothing.

use serde_json::json;
use tersely_transcript::{Entry, Message};

use crate::support::*;

async fn summary_of(budget: u32, history: Vec<Message>) -> String {
    let mut session = Session { restart: true, ..Session::new(budget, history) };
    session.compact(forgetful()).await.draft.unwrap();
    session.summary()
}

fn section<'a>(summary: &'a str, heading: &str) -> &'a str {
    summary.split("\n## ").find(|section| section.starts_with(heading)).unwrap_or_default()
}

#[tokio::test]
async fn open_items_and_delegated_tasks_outlast_compactions_and_follow_later_changes() {
    let create = |n: u32, subject: &str| {
        [
            call("t", "TaskCreate", json!({ "subject": subject })),
            result("t", &format!("Task #{n} created successfully")),
        ]
    };
    let spawn = [
        call("a", "Agent", json!({ "description": "audit tax" })),
        result("a", "Async agent launched.\nagentId: a41 (x)"),
    ];
    let mut session = Session::new(
        8000,
        [&turns(0..1)[..], &create(1, "Index"), &create(2, "Backfill"), &spawn, &turns(1..20)].concat(),
    );
    session.compact(forgetful()).await.draft.unwrap();
    assert!(section(&session.summary(), "Delegated").contains("a41: audit tax (no report yet)"));

    let report =
        "<task-notification>\n<task-id>a41</task-id>\n<result>VAT is rounded twice.</result>\n</task-notification>";
    session.add(vec![call("u", "TaskUpdate", json!({ "taskId": "1", "status": "completed" })), result("u", "Updated")]);
    session.add(vec![Message::user(report)]);
    for round in 1..4 {
        session.add(turns(round * 20..round * 20 + 20));
        session.compact(forgetful()).await.draft.unwrap();
    }
    let summary = session.summary();
    assert_eq!(section(&summary, "Open items").lines().skip(1).collect::<Vec<_>>(), ["- #2 Backfill"]);
    assert!(section(&summary, "Delegated").contains("a41: audit tax\n  VAT is rounded twice."), "{summary}");
}

#[tokio::test]
async fn a_question_stays_until_the_user_speaks() {
    for question in
        ["Shall I drop the table?", "要删除这个表吗？", "Faut-il supprimer la table ?", "**Drop it?**\n1. Yes\n2. No"]
    {
        let asked = [turns(0..10), vec![Message::user("Slow."), say(&format!("{}\n{question}", prose(600)))]].concat();
        let nudged = [&asked[..], &[Message::harness("Any news?"), say("Waiting.")]].concat();
        assert!(
            section(&summary_of(8000, nudged).await, "The agent's question").contains(question.lines().next().unwrap())
        );
        let answered = [asked, vec![Message::user("No."), say("Use `a ? b : c`, as at https://x.org/?q=1.")]].concat();
        assert_eq!(section(&summary_of(8000, answered).await, "The agent's question"), "");
    }
}

#[tokio::test]
async fn an_answer_is_the_users_with_its_occasion_and_is_not_the_request() {
    let refusal = "The user doesn't want to proceed with this tool use. The user said:\nArchive, never delete.";
    let history = vec![
        Message::user("Clean up."),
        call("q", "ask_user", json!({ "question": "Which region?" })),
        result("q", "Frankfurt"),
        call("r", "Bash", json!({ "command": "rm -r old" })),
        result("r", refusal),
    ];
    let summary = summary_of(8000, [turns(0..10), history].concat()).await;
    assert!(section(&summary, "The user's request").ends_with("Clean up.\n"), "{summary}");
    assert!(section(&summary, "What the user said").contains("(asked: Which region?) Frankfurt"));
    assert!(section(&summary, "What the user said").contains("(on the call Bash rm -r old) Archive, never delete."));
}

#[tokio::test]
async fn a_printed_id_is_kept_and_a_listing_or_a_colour_code_is_not() {
    let listing: String = (0..30_u64).map(|n| format!("{:x} a commit\n", 0xa1b2_c3d4_u64 * (n + 7))).collect();
    let run = |output: &str| [call("c", "bash", json!({ "command": "run" })), result("c", output)];
    let printed = [
        "Submitted batch job 48213",
        "created cus_Nf3rFe9Uf2V",
        "\x1b[32mready\x1b[0m at \x1b[1;4msrc/new_page.rs\x1b[0m",
    ];
    let after_listing = format!("{listing}started job 7731");
    let history = printed.into_iter().chain([&*listing, &*after_listing]).flat_map(run);
    let summary = summary_of(32_000, turns(0..30).into_iter().chain(history).collect()).await;
    let ids = section(&summary, "Ids");
    assert!(
        ids.contains("job 48213")
            && ids.contains("job 7731")
            && ids.contains("cus_Nf3rFe9Uf2V")
            && !ids.contains("a commit"),
        "{summary}"
    );
    assert!(summary.contains(" src/new_page.rs") && !summary.contains("4msrc") && !summary.contains("32m"));
}

fn chores(numbers: std::ops::Range<usize>) -> Vec<Message> {
    let chore = |n| [Message::user(format!("Ticket {n}: the label on screen {n} wraps, so tidy it.")), say("Tidied.")];
    numbers.flat_map(chore).collect()
}

#[tokio::test]
async fn a_rule_is_kept_in_any_language_and_never_without_its_withdrawal() {
    for (rule, withdrawal) in [
        ("Pushe ab jetzt direkt auf main.", "Doch nicht mehr pushen, bitte nur Pull Requests."),
        ("Все суммы храни в копейках.", "Передумал: суммы теперь в рублях."),
        ("コミットは必ず英語で書いてください。", "やっぱり日本語でお願いします。"),
        ("Indent with tabs everywhere.", "Forget what I told you earlier."),
    ] {
        let remark = |text| vec![Message::user(text), say("Ok.")];
        for budget in [2000, 3000, 8000] {
            let mut session =
                Session::new(budget, [chores(0..3), remark(rule), chores(3..40), remark(withdrawal)].concat());
            for round in 0..3 {
                session.add(chores(100 + round * 300..400 + round * 300));
                session.compact(forgetful()).await.draft.unwrap();
                let summary = session.summary();
                assert!(summary.contains(withdrawal) || !summary.contains(rule), "{summary}");
                assert!(summary.contains(rule) || budget < 3000, "{summary}");
            }
        }
    }
}

#[tokio::test]
async fn a_quote_has_its_date_unless_that_is_unknown() {
    let mut session = Session { restart: true, ..Session::new(8000, Vec::new()) };
    let written = |text, at: &str| Entry::with_id(String::new(), at.into(), Message::user(text));
    let mut backfilled = written("Long ago.", "2026-05-01T08:00:00Z");
    backfilled.mark_backfilled();
    for entry in [
        backfilled,
        written("Due tomorrow.", "2026-05-02T08:00:00Z"),
        written("[Tue 2026-03-03 09:00 UTC] Next week.", "2026-05-03T08:00:00Z"),
    ] {
        session.transcript.append(entry);
    }
    session.add(turns(0..10));
    session.compact(forgetful()).await.draft.unwrap();
    assert!(
        session.summary().contains("[e1] Long ago.\n- [e2] (2026-05-02) Due tomorrow.\n- [e3] (2026-03-03) Next week.")
    );
}
