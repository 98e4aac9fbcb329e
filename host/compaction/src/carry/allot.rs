//! Shares out the room among the instructions and settings that are in force.

use tersely_transcript::{EntryId, Message, Rank, Role, SHORT_TOKENS, Span, tokens};

use super::claims::Claim;
use super::covered::{Covered, Fate};
use crate::tuning::CITED_TOKENS;

/// The percentages of the room that passages of a rank may take: with those of earlier ranks, and alone. The
/// rest are summarised after all, or a harness that sends a new note each turn would fill the window for good.
fn max_shares(rank: Rank, is_imitable: bool) -> (u64, u64) {
    match rank {
        // No web page may crowd out the project's rules.
        Rank::Setting if is_imitable => (80, 10),
        Rank::Setting | Rank::Instruction => (80, 80),
        Rank::Skill | Rank::Note => (60, 60),
        // A file that the agent read may as well be what it works on.
        Rank::File => (60, 15),
        Rank::Aside => (60, 10),
    }
}

/// Gives `room` to the claims in force: by rank, then those that no tool's output could have imitated, then newest
/// first. Returns the start of each instruction that got none.
pub(super) fn allot(mut claims: Vec<Claim>, covered: &mut [Covered], room: u32) -> Vec<(EntryId, String)> {
    claims.reverse();
    let turn = |claim: &Claim| (claim.rank, claim.passage.is_imitable);
    claims.sort_by_key(turn);
    let (mut left_out, mut spent) = (Vec::new(), 0);
    let is_within = |tokens: u64, percent: u64| tokens * 100 <= u64::from(room) * percent;
    for of_rank in claims.chunk_by(|a, b| turn(a) == turn(b)) {
        let (rank, before) = (of_rank[0].rank, spent);
        let (in_all, alone) = max_shares(rank, of_rank[0].passage.is_imitable);
        for claim in of_rank {
            let holder = &mut covered[claim.at];
            let with_it = spent + u64::from(size_of(&claim.passage.spans, holder.message));
            let fate = if !claim.is_in_force {
                if rank < Rank::File { Fate::Expires } else { Fate::Yields }
            } else if is_within(with_it, in_all) && is_within(with_it - before, alone) {
                spent = with_it;
                Fate::Stays
            } else {
                if matches!(rank, Rank::Instruction | Rank::Skill) {
                    left_out.push((holder.entry.id.clone(), tokens::head(&claim.passage.text, CITED_TOKENS).into()));
                }
                Fate::Yields
            };
            holder.decide(&claim.passage.spans, fate);
        }
    }
    left_out
}

/// With the message around them and, for a result, its call.
fn size_of(spans: &[Span], message: &Message) -> u32 {
    let of_span = |span: &Span| match span {
        Span::Text(block, bytes) => message.content[*block].as_text()?.get(bytes.clone()).map(tokens::of_text),
        Span::Block(block) | Span::Short(block) => Some(tokens::of_block(&message.content[*block])),
        Span::Gap | Span::Earlier => None,
    };
    let call = if message.role == Role::ToolResult { SHORT_TOKENS } else { 0 };
    spans.iter().filter_map(of_span).fold(tokens::PER_MESSAGE + 1 + call, u32::saturating_add)
}
