use tersely_sdk::{Decision, Hook, Origin, Plan, Result};

struct Plugin;

impl Hook for Plugin {
    /// Pins each message that starts with "Remember", so that every later summary quotes it.
    fn session_before_compact(plan: Plan) -> Result<Decision> {
        let typed = plan.entries.into_iter().filter(|entry| entry.origin == Origin::Person);
        let wanted = typed.filter(|entry| entry.text.to_lowercase().starts_with("remember"));
        Ok(Decision::pin(wanted.map(|entry| entry.id)))
    }
}

tersely_sdk::export!(Plugin: Hook);

#[test]
fn pins_only_what_a_person_asks_to_remember() {
    use tersely_sdk::testing::{assistant, plan, user};

    let plan = plan([user("Hello"), user("Remember: use tabs"), assistant("Remembered.")]);
    assert!(matches!(Plugin::session_before_compact(plan), Ok(Decision::Proceed(advice)) if advice.pins == ["e2"]));
}
