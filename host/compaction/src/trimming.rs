//! Chooses trims: changes to the outgoing request that leave the stored entries whole.

use std::collections::{BTreeMap, HashSet};

use serde::Deserialize;
use tersely_formats::harness;
use tersely_transcript::{Block, EntryId, Kind, Live, Origin, Part, Passage, Rank, Role, Trim, View, tokens};

use crate::tuning::{MIN_CLIP, RECENT_REPLIES, SOFT_LIMIT};

pub type Trims = BTreeMap<EntryId, Trim>;

/// The parts that a trim can change, with their ids: those of the tail.
fn trimmable<'a>(live: &Live, view: &'a View) -> Vec<(&'a EntryId, &'a Part)> {
    let in_tail: HashSet<_> = live.tail.iter().filter(|e| e.outgoing().is_some()).map(|e| &e.id).collect();
    let with_id = |part: &'a Part| Some((&part.source.as_ref()?.id, part)).filter(|(id, _)| in_tail.contains(id));
    view.parts.iter().filter_map(with_id).collect()
}

/// For each of `parts`, the tokens in it of instructions and settings.
fn standing_tokens(parts: &[(&EntryId, &Part)]) -> Vec<u32> {
    let messages: Vec<_> = parts.iter().map(|(_, part)| &*part.message).collect();
    let size = |passage: &Passage| match passage.kind {
        Kind::Standing { rank, .. } if rank < Rank::File => tokens::of_text(&passage.text) + 1,
        _ => 0,
    };
    harness::read(&messages).iter().map(|meaning| meaning.passages.iter().map(size).sum()).collect()
}

/// Those of `parts` that are not mostly instructions.
fn expendable<'a>(parts: &[(&'a EntryId, &'a Part)]) -> Vec<(&'a EntryId, &'a Part)> {
    let sized = parts.iter().zip(standing_tokens(parts));
    sized.filter(|((_, part), standing)| *standing < part.tokens / 2).map(|(part, _)| *part).collect()
}

/// Clips the largest of `parts` alike, so that the view fits `room`. None goes below `floor`,
/// and a message keeps that much for each of its calls.
fn level(view: &View, parts: &[(&EntryId, &Part)], room: u32, floor: u32) -> Option<Trims> {
    let least = |part: &Part| floor * (part.message.calls().count() as u32).max(1);
    let size_at = |cap: u32| parts.iter().map(|(_, part)| part.tokens.min(cap.max(least(part)))).sum::<u32>();
    let room = room.checked_sub(view.tokens() - size_at(u32::MAX)).filter(|&room| size_at(0) <= room)?;
    let mut cap = tokens::fair_cap(parts.iter().map(|(_, part)| part.tokens), room);
    while size_at(cap) > room {
        cap -= cap.div_ceil(16);
    }
    let limits = parts.iter().map(|&(id, part)| (id, part.tokens, cap.max(least(part))));
    Some(limits.filter(|(_, size, limit)| size > limit).map(|(id, _, limit)| (id.clone(), Trim::Clip(limit))).collect())
}

/// Lifts the clips, if the whole messages would stay below the threshold.
pub fn unclip(view: &View, threshold_room: u32) -> Option<Trims> {
    let whole = view.clipped.iter().map(|&(_, short)| short).fold(view.tokens(), u32::saturating_add);
    let lifted = || view.clipped.iter().map(|(id, _)| (id.clone(), Trim::Unclip)).collect();
    (!view.clipped.is_empty() && whole <= threshold_room).then(lifted)
}

/// Trims that make the view fit by clipping only tool results that take a third of the room or more.
pub fn oversized_results(live: &Live, view: &View, room: u32) -> Option<Trims> {
    let mut results = expendable(&trimmable(live, view));
    results.retain(|(_, part)| part.message.role == Role::ToolResult);
    // Leaves some slack, so that the next message need not wait for the compaction either.
    level(view, &results, room - room / 12, room / 3)
}

/// The last resort: trims that make the view fit, sparing a person's words, and then instructions, for as long
/// as it can.
pub fn to_fit(live: &Live, view: &View, room: u32) -> Option<Trims> {
    let mut all = trimmable(live, view);
    all.retain(|(_, part)| !part.message.is_instruction());
    let expendable = expendable(&all);
    let mut others = expendable.clone();
    others.retain(|(_, part)| harness::origin(&part.message) != Origin::Person);
    // What the model is to answer stays whole if it can.
    let is_newest = |part: &Part| view.parts.last().is_some_and(|last| std::ptr::eq(last, part));
    let older: Vec<_> = others.iter().copied().filter(|(_, part)| !is_newest(part) || part.tokens > room / 3).collect();
    // The first try leaves some slack, so that the next message need not overflow at once.
    let tries = [
        (&older, room - room / 6, (room / 16).max(MIN_CLIP)),
        (&older, room, MIN_CLIP * 2),
        (&others, room, MIN_CLIP * 2),
        (&expendable, room, MIN_CLIP),
        (&all, room, MIN_CLIP),
    ];
    tries.into_iter().find_map(|(parts, room, floor)| level(view, parts, room, floor))
}

/// Leaves out those of the provider's own encrypted compactions whose ids pass `is_blamed`.
pub fn encrypted_compactions(view: &View, is_blamed: impl Fn(&str) -> bool) -> Trims {
    let is_blamed = |block: &Block| {
        let Block::Opaque(item) = block else { return false };
        let is_encrypted = block.opaque_type().is_some_and(|kind| kind.starts_with("compaction"))
            && item.contains_key("encrypted_content");
        is_encrypted && is_blamed(item.get("id").and_then(|id| id.as_str()).unwrap_or_default())
    };
    let holders = view.parts.iter().filter(|part| part.message.content.iter().any(is_blamed));
    holders.filter_map(|part| Some((part.source.as_ref()?.id.clone(), Trim::Unreadable))).collect()
}

/// Drops the images of the newest message that has any.
pub fn newest_media(live: &Live, view: &View) -> Trims {
    let holder = trimmable(live, view).into_iter().rfind(|(_, part)| part.message.content.iter().any(Block::is_media));
    holder.into_iter().map(|(id, _)| (id.clone(), Trim::DropMedia)).collect()
}

/// Drops the older half of the images, or the only one.
pub fn old_media(live: &Live, view: &View) -> Trims {
    let mut holders = trimmable(live, view);
    holders.retain(|(_, part)| part.message.content.iter().any(Block::is_media));
    holders.iter().take(holders.len().div_ceil(2)).map(|&(id, _)| (id.clone(), Trim::DropMedia)).collect()
}

/// `agents.defaults.contextPruning`, less the time-to-live, which is the caller's to check.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct PrunedTools {
    /// Names, in which `*` stands for anything. Empty allows all.
    pub allow: Vec<String>,
    pub deny: Vec<String>,
}

impl PrunedTools {
    fn admit(&self, name: &str) -> bool {
        let matches = |pattern: &String| {
            let pattern = format!("(?i)^{}$", regex::escape(pattern).replace(r"\*", ".*"));
            regex::Regex::new(&pattern).is_ok_and(|pattern| pattern.is_match(name))
        };
        (self.allow.is_empty() || self.allow.iter().any(matches)) && !self.deny.iter().any(matches)
    }
}

/// One round of pruning, for when the prompt cache has gone cold anyway: clips long old results
/// and then, with a `placeholder`, clears the oldest until the view takes half the window.
pub fn prune(live: &Live, view: &View, window: u32, tools: &PrunedTools, placeholder: Option<&str>) -> Trims {
    let mut trims = Trims::new();
    let mut size = view.tokens();
    if u64::from(size) * 10 < u64::from(window) * 3 {
        return trims;
    }
    let parts = trimmable(live, view);
    let mut replies = (0..parts.len()).rev().filter(|&at| parts[at].1.message.role == Role::Assistant);
    let old = &parts[..replies.nth(RECENT_REPLIES - 1).unwrap_or(0)];
    let names: BTreeMap<_, _> =
        old.iter().flat_map(|(_, part)| part.message.calls()).map(|call| (&call.id, &call.name)).collect();
    let admitted = |part: &Part| {
        part.message.tool_call_id.as_ref().and_then(|id| names.get(id)).is_some_and(|name| tools.admit(name))
    };
    let results: Vec<_> = old
        .iter()
        .zip(standing_tokens(old))
        .filter(|((_, part), standing)| *standing == 0 && admitted(part))
        .map(|(result, _)| result)
        .collect();

    let clipped = |part: &Part| if part.tokens > SOFT_LIMIT { SOFT_LIMIT / 4 * 3 } else { part.tokens };
    for &&(id, part) in results.iter().filter(|(_, part)| part.tokens > SOFT_LIMIT) {
        trims.insert(id.clone(), Trim::Prune(clipped(part)));
        size -= part.tokens - clipped(part);
    }
    let Some(placeholder) = placeholder else { return trims };
    let cleared = tokens::of_text(placeholder) + tokens::PER_MESSAGE + 1;
    for &&(id, part) in results.iter().filter(|(_, part)| clipped(part) > cleared) {
        if size <= window / 2 {
            break;
        }
        trims.insert(id.clone(), Trim::Clear(placeholder.into()));
        size -= clipped(part) - cleared;
    }
    trims
}
