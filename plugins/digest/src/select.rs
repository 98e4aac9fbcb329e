//! Thins the account to its budget: the recent past in detail, the distant past in outline.

use tersely_sdk::count_tokens;

use crate::line::{Account, HEADING, Kind, Line};

/// The agent's latest remarks are its train of thought, and come before everything else.
const RECENT_REMARKS: usize = 20;
/// The heading's note of turns left out.
const NOTE_TOKENS: u32 = 14;

pub fn within(account: Account, budget: u32) -> Account {
    let Account { lines, turns_left_out } = account;
    let mut order: Vec<_> = worths(&lines).into_iter().enumerate().collect();
    order.sort_by(|a, b| b.1.total_cmp(&a.1));

    let parents = parents(&lines);
    let mut chosen = vec![false; lines.len()];
    let mut sizes = vec![None; lines.len()];
    let mut room = budget.saturating_sub(count_tokens(HEADING) + NOTE_TOKENS);
    for (at, _) in order {
        // A line makes sense only under the request, and the remark, that it belongs to.
        let mut missing = std::iter::successors(Some(at), |&at| parents[at]).take_while(|&at| !chosen[at]);
        let mut taken = Vec::new();
        let pay = |left: u32, at: usize| {
            taken.push(at);
            left.checked_sub(*sizes[at].get_or_insert_with(|| count_tokens(&lines[at].to_string())))
        };
        if let Some(left) = missing.try_fold(room, pay) {
            room = left;
            taken.into_iter().for_each(|at| chosen[at] = true);
        }
        if room < 5 {
            break;
        }
    }
    let (kept, dropped): (Vec<_>, Vec<_>) = lines.into_iter().zip(chosen).partition(|&(_, chosen)| chosen);
    Account {
        turns_left_out: turns_left_out + dropped.iter().filter(|(line, _)| line.kind == Kind::Asked).count(),
        lines: kept.into_iter().map(|(line, _)| line).collect(),
    }
}

/// Each kind of line has a worth of its own, which fades with the remarks made since.
fn worths(lines: &[Line]) -> Vec<f32> {
    let (mut remarks, mut turns, mut ends_turn) = (0, 0, false);
    let mut worths = vec![0.0; lines.len()];
    for (at, line) in lines.iter().enumerate().rev() {
        let fading = |worth: f32, age: usize, half_life: f32| worth / (1.0 + age as f32 / half_life);
        let follows_answer = at > 0 && lines[at - 1].kind == Kind::Answer;
        worths[at] = match line.kind {
            Kind::Answer | Kind::Note if remarks < RECENT_REMARKS => 100.0 - remarks as f32,
            Kind::Answer => fading(10.0, turns, 12.0),
            // The last word of a turn that was interrupted is all that tells how it ended.
            Kind::Note if ends_turn => fading(9.0, turns, 12.0),
            Kind::Asked => fading(6.0, turns, 12.0),
            Kind::More if follows_answer => fading(9.0, turns, 4.0),
            Kind::Tools => fading(if line.text.contains("(failed)") { 9.0 } else { 7.0 }, remarks, 6.0),
            Kind::Note => fading(5.0, remarks, 20.0),
            Kind::More => fading(4.0, remarks, 4.0),
            // A model's summary is dense, and its first lines matter most.
            Kind::Inherited => fading(9.5, at + turns, 60.0),
        };
        ends_turn = line.kind == Kind::Asked || (ends_turn && !matches!(line.kind, Kind::Answer | Kind::Note));
        remarks += usize::from(matches!(line.kind, Kind::Answer | Kind::Note));
        turns += usize::from(line.kind == Kind::Asked);
    }
    worths
}

/// The line without which each is not shown. For a request it is the next one, which may have withdrawn it.
fn parents(lines: &[Line]) -> Vec<Option<usize>> {
    let (mut parents, mut turn) = (vec![None; lines.len()], None);
    for (at, line) in lines.iter().enumerate() {
        match line.kind {
            Kind::Asked => turn.replace(at).into_iter().for_each(|earlier| parents[earlier] = Some(at)),
            Kind::More => parents[at] = at.checked_sub(1),
            _ => parents[at] = turn,
        }
    }
    parents
}
