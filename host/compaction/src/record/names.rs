//! Ranks exact names (paths, symbols, ids, URLs) by how likely they are to be needed again.
//!
//! A name gains weight each time it is mentioned, most when the agent puts it in a tool call,
//! and loses it slowly with each reply that passes without it.

use std::collections::HashSet;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::{Deserialize, Serialize};
use tersely_transcript::tokens;

const LENGTHS: std::ops::RangeInclusive<usize> = 6..=200;
/// After this many replies, a mention counts half.
const HALF_LIFE: f32 = 12.0;

static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let url = r"https?://[\w./:@%?=&#~+-]*[\w/]";
    let name = r"(?:~?/|\.\.?/|[.@])?\w[\w./@-]*\w(?::\d{4,5}\b)?";
    Regex::new(&format!("(?-u:{url}|{name})")).expect("the pattern is valid")
});

/// The words of `text` that cannot be guessed from their meaning, and so must be kept exactly.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    CANDIDATE.find_iter(text).map(|found| found.as_str()).filter(|word| LENGTHS.contains(&word.len()) && is_name(word))
}

fn is_name(word: &str) -> bool {
    let bytes = word.as_bytes();
    bytes.iter().any(|byte| matches!(byte, b'_' | b'/' | b'.' | b'0'..=b'9'))
        || bytes.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase())
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Mention {
    /// In a tool call.
    Used,
    /// In the user's or the agent's prose.
    Spoken,
    /// In a tool's output or pasted text.
    Output,
}

impl Mention {
    fn weight(self) -> f32 {
        match self {
            Self::Used => 4.0,
            Self::Spoken => 3.0,
            Self::Output => 1.0,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Names {
    /// Replies so far: the clock by which names age.
    now: u32,
    seen: IndexMap<String, Seen>,
}

/// The weight of all mentions, the time of the last, and where it was. A tuple, to store small.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Seen(u32, u32, String);

impl Names {
    pub fn age(&mut self) {
        self.now += 1;
    }

    pub fn add(&mut self, text: &str, source: &str, mention: Mention) {
        let mut distinct = HashSet::new();
        let names: Vec<_> = names_in(text).filter(|name| distinct.insert(*name)).collect();
        // One name among hundreds in a listing says less than one of a few.
        let weight = (100.0 * mention.weight() / (1.0 + names.len() as f32 / 100.0).sqrt()) as u32;
        for name in names {
            match self.seen.get_mut(name) {
                Some(seen) => {
                    (seen.0, seen.1) = (seen.0.saturating_add(weight), self.now);
                    if mention == Mention::Used {
                        source.clone_into(&mut seen.2);
                    }
                }
                None => drop(self.seen.insert(name.to_owned(), Seen(weight, self.now, source.to_owned()))),
            }
        }
    }

    /// Names with their sources, those that give most for their tokens first.
    pub fn ranked(&self) -> Vec<(&str, &str)> {
        let worth = |name: &str, Seen(weight, at, _): &Seen| {
            let age = self.now.saturating_sub(*at) as f32;
            *weight as f32 / (1.0 + age / HALF_LIFE) / (tokens::of_text(name) as f32 + 1.0)
        };
        let mut ranked: Vec<_> = self.seen.iter().map(|(name, seen)| (worth(name, seen), &**name, &*seen.2)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, name, source)| (name, source)).collect()
    }

    pub fn keep_best(&mut self, limit: u32) {
        let mut spent = 0;
        let fits = |name: &&str| {
            spent += tokens::of_text(name);
            spent <= limit
        };
        let best: HashSet<String> =
            self.ranked().into_iter().map(|(name, _)| name).take_while(fits).map(str::to_owned).collect();
        self.seen.retain(|name, _| best.contains(name));
    }
}
