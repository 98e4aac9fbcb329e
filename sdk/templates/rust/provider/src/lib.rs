use tersely_sdk::{Error, Origin, Plan, Provider, Result, Summary, count_tokens};

struct Plugin;

impl Provider for Plugin {
    /// Gives a line to each thing said, and drops the oldest when room runs out.
    fn summarize(plan: Plan) -> Result<Summary> {
        let said = plan.entries.iter().filter(|entry| !entry.text.trim().is_empty()).filter_map(|entry| {
            let who = match entry.origin {
                Origin::Person => "user",
                Origin::Model => "assistant",
                _ => return None,
            };
            Some(format!("- {who}: {}", entry.text.chars().take(200).collect::<String>().replace('\n', " ")))
        });
        let lines = plan.previous_summary.iter().flat_map(|text| text.lines()).map(String::from).chain(said);

        let mut spent = 0;
        let fits = |line: &String| {
            spent += count_tokens(line) + 1;
            spent <= plan.token_budget
        };
        let mut newest: Vec<_> = lines.rev().take_while(fits).collect();
        if newest.is_empty() {
            return Err(Error::declined("nothing that was said fits"));
        }
        newest.reverse();
        Ok(newest.join("\n").into())
    }
}

tersely_sdk::export!(Plugin: Provider);

#[test]
fn lists_what_was_said_and_leaves_out_tool_output() {
    use tersely_sdk::testing::{assistant, plan, result, user};

    let summary = Plugin::summarize(plan([user("Fix the\nbuild"), result("c1", "3,000 lines"), assistant("Fixed.")]));
    assert_eq!(summary.unwrap().text, "- user: Fix the build\n- assistant: Fixed.");
}
