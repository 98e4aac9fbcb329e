//! The bundled provider that needs no model.

use tersely_sdk::{Origin, Plan, Provider, Result, Summary, count_tokens};

struct Digest;

impl Provider for Digest {
    fn summarize(plan: Plan) -> Result<Summary> {
        let said = plan.entries.iter().filter_map(|entry| {
            let speaker = match entry.origin {
                Origin::Person => "User",
                Origin::Model => "Agent",
                Origin::Harness | Origin::Tool => return None,
            };
            let line: String = entry.text.trim().lines().next()?.chars().take(200).collect();
            Some(format!("- {speaker}: {line}\n"))
        });
        let earlier = plan.previous_summary.iter().flat_map(|text| text.lines()).map(|line| format!("{line}\n"));
        let mut spent = 0;
        let fits = |line: &String| {
            spent += count_tokens(line);
            spent <= plan.token_budget
        };
        let newest: Vec<_> = earlier.chain(said).rev().take_while(fits).collect();
        Ok(newest.into_iter().rev().collect::<String>().into())
    }
}

tersely_sdk::export!(Digest: Provider);
