//! The bundled provider that needs no model: an account of what was asked, tried and concluded.
//!
//! The account is a list of lines, each marked with its kind, so the next compaction can read it
//! back and thin it further without rewording anything. Tersely's record follows it, and holds
//! the user's exact words, the files and the names.

mod line;
mod observe;
mod select;

use tersely_sdk::{Plan, Provider, Result, Summary};

struct Digest;

impl Provider for Digest {
    fn summarize(plan: Plan) -> Result<Summary> {
        let mut account = line::Account::parse(plan.previous_summary.as_deref().unwrap_or_default());
        account.lines.extend(observe::lines(&plan.entries));
        Ok(select::within(account, plan.token_budget).to_string().into())
    }
}

tersely_sdk::export!(Digest: Provider);

#[cfg(test)]
mod tests {
    use tersely_sdk::testing::{assistant, call, json, plan, result, user};
    use tersely_sdk::{Entry, Provider, count_tokens};

    fn digest(entries: Vec<Entry>, previous: Option<String>, token_budget: u32) -> String {
        let plan = tersely_sdk::Plan { previous_summary: previous, token_budget, ..plan(entries) };
        super::Digest::summarize(plan).unwrap().text
    }

    fn turn(number: usize) -> Vec<Entry> {
        vec![
            user(&format!("Please fix bug {number}.")),
            call("a", "bash", json!({ "command": format!("make test{number}") })),
            Entry { is_error: true, ..result("a", "boom") },
            assistant(&format!("Bug {number} is fixed.\n\nIt was an off-by-one.")),
        ]
    }

    #[test]
    fn tells_what_was_asked_tried_and_concluded() {
        let text = digest(turn(1), None, 500);
        for expected in ["Please fix bug 1.", "bash make test1 (failed)", "Answer: Bug 1 is fixed.", "off-by-one"] {
            assert!(text.contains(expected), "{expected} in {text}");
        }
    }

    #[test]
    fn two_compactions_give_the_same_account_as_one() {
        let first = digest(turn(1), None, 500);
        let at_once = digest([turn(1), turn(2)].concat(), None, 500);
        // Each plan numbers its entries from one.
        assert_eq!(digest(turn(2), Some(first), 500), at_once.replace("[e5]", "[e1]"));
    }

    #[test]
    fn keeps_the_newest_within_any_budget_and_counts_the_rest() {
        for budget in [20, 60, 150, 400, 1000] {
            let text = (0..60).fold(None, |previous, number| Some(digest(turn(number), previous, budget))).unwrap();
            assert!(!text.is_empty() && count_tokens(&text) <= budget, "{budget}: {text}");
            let shown = text.matches("Asked").count();
            assert!(
                budget < 150 || text.contains("Bug 59") && text.contains(&format!("left out: {})", 60 - shown)),
                "{text}"
            );
        }
    }

    #[test]
    fn never_shows_a_request_without_the_later_ones() {
        let later = "Stop that now: open a pull request for each fix instead, and wait for my review.";
        let entries = [vec![user("Push."), assistant("Ok."), user(later), assistant("Ok.")], turn(1)].concat();
        for budget in 20..200 {
            let text = digest(entries.clone(), None, budget);
            assert!(text.contains("Stop that now") || !text.contains("Push."), "{budget}: {text}");
        }
    }

    #[test]
    fn carries_on_from_another_providers_summary() {
        let text = digest(turn(1), Some("## Decisions\n- Use Postgres.".into()), 500);
        assert!(digest(turn(2), Some(text), 500).contains("Use Postgres."));
    }
}
