//! Ranks exact names (paths, symbols, ids, URLs) by how likely they are to be needed again.
//!
//! A name gains weight each time it is mentioned, most when the agent puts it in a tool call,
//! and loses it with each reply that passes without it.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use indexmap::{IndexMap, IndexSet};
use regex::Regex;
use serde::{Deserialize, Serialize};
use tersely_transcript::tokens;

use crate::tuning::{CROWD, FEW, FIRST_LASTING, LENGTHS, MAX_LASTING, NOISE};

static CANDIDATE: LazyLock<Regex> = LazyLock::new(|| {
    let url = r"https?://[\w./:@%?=&#~+-]*[\w/]";
    let name = r"(?:~?/|\.\.?/|[.@])?\w[\w./@-]*\w(?::\d{4,5}\b)?";
    Regex::new(&format!("(?-u:{url}|{name})")).expect("the pattern is valid")
});

/// The words of `text` that cannot be guessed from their meaning, and so must be kept exactly.
pub fn names_in(text: &str) -> impl Iterator<Item = &str> {
    let word = |found: regex::Match<'_>| {
        // After a bracket, a dot starts a member and a slash ends a tag; neither is part of the name.
        let is_joined = text[..found.start()].ends_with([')', ']', '>', '<', '?', '!', '.']);
        let word = &text[found.start() + usize::from(is_joined && found.as_str().starts_with(['.', '/']))..found.end()];
        // A diff names each file twice.
        word.strip_prefix("a/").or(word.strip_prefix("b/")).unwrap_or(word)
    };
    CANDIDATE.find_iter(text).map(word).filter(|word| LENGTHS.contains(&word.len()) && is_name(word))
}

/// Whether `name` stands in `text` other than inside a longer word.
pub fn holds_name(text: &str, name: &str) -> bool {
    let stands_alone = |(at, _): (usize, &str)| {
        !text[..at].ends_with(char::is_alphanumeric) && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    };
    text.match_indices(name).any(stands_alone)
}

fn is_name(word: &str) -> bool {
    let bytes = word.as_bytes();
    let is_marked = bytes.iter().any(|byte| matches!(byte, b'_' | b'/' | b'.' | b'0'..=b'9'))
        || bytes.windows(2).any(|pair| pair[0].is_ascii_lowercase() && pair[1].is_ascii_uppercase());
    is_marked && bytes.iter().any(u8::is_ascii_alphanumeric)
}

/// A UUID or a hash, which nothing but the text that held it can bring back.
fn is_opaque(name: &str) -> bool {
    let mut runs = name.split(|c: char| !c.is_ascii_hexdigit());
    runs.any(|run| run.len() >= 8 && run.contains(char::is_numeric) && run.contains(char::is_alphabetic))
}

/// The name with each number or hash in it blanked, so that a log's timestamps and ids are alike.
fn shape(name: &str) -> String {
    let pieces = name.split(|c: char| !c.is_ascii_alphanumeric());
    pieces
        .map(|piece| if piece.contains(|c: char| c.is_ascii_digit()) { "#" } else { piece })
        .collect::<Vec<_>>()
        .join(" ")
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
            Self::Spoken => 1.5,
            Self::Output => 1.0,
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(super) struct Names {
    /// Replies so far: the clock by which names age.
    now: u32,
    seen: IndexMap<String, Seen>,
    /// Names that do not age: the first that the task was set up with, and the latest opaque ids.
    lasting: IndexSet<String>,
}

/// The weight of all mentions, the time of the last, and where it was. A tuple, to store small.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Seen(u32, u32, String);

impl Names {
    pub fn age(&mut self) {
        self.now += 1;
    }

    pub fn add(&mut self, text: &str, source: &str, mention: Mention) {
        let names: Vec<_> =
            names_in(text).collect::<IndexSet<_>>().into_iter().map(|name| (name, shape(name))).collect();
        let mut alike: HashMap<&str, f32> = HashMap::new();
        names.iter().for_each(|(_, shape)| *alike.entry(shape).or_default() += 1.0);
        // One name among hundreds says less than one of a few, and one of a series less still.
        let weight = 100.0 * mention.weight() / (1.0 + alike.len() as f32 / CROWD).sqrt();
        for (name, shape) in &names {
            let is_wordless = mention == Mention::Output && !shape.contains(|c: char| c.is_ascii_alphabetic());
            let series = (alike[shape.as_str()] / 3.0).max(1.0) * if is_wordless { 4.0 } else { 1.0 };
            let weight = (weight / series) as u32;
            if mention != Mention::Output
                && names.len() <= FEW
                && (self.lasting.len() < FIRST_LASTING || is_opaque(name))
            {
                self.lasting.insert((*name).to_owned());
                if self.lasting.len() > MAX_LASTING {
                    self.lasting.shift_remove_index(FIRST_LASTING);
                }
            }
            match self.seen.get_mut(*name) {
                Some(seen) => {
                    (seen.0, seen.1) = (seen.0.saturating_add(weight), self.now);
                    if mention == Mention::Used {
                        source.clone_into(&mut seen.2);
                    }
                }
                None => drop(self.seen.insert((*name).to_owned(), Seen(weight, self.now, source.to_owned()))),
            }
        }
    }

    /// Names with their sources, those that give most for their tokens first. Noise is left out.
    pub fn ranked(&self) -> Vec<(&str, &str)> {
        let worth = |name: &str, Seen(weight, at, _): &Seen| {
            let age = if self.lasting.contains(name) { 0.0 } else { self.now.saturating_sub(*at) as f32 };
            // Fitted on real agents' transcripts: recency counts for much more than frequency or length.
            let cost = tokens::of_text(name) as f32 + 1.0;
            (*weight as f32).powf(0.3) / (1.0 + age / 5.0).powf(1.5) / cost.powf(0.6)
        };
        let notable = self.seen.iter().filter(|(_, seen)| seen.0 >= NOISE);
        let mut ranked: Vec<_> = notable.map(|(name, seen)| (worth(name, seen), &**name, &*seen.2)).collect();
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.into_iter().map(|(_, name, source)| (name, source)).collect()
    }

    pub fn keep_best(&mut self, limit: u32) {
        let mut spent = 0;
        let fits = |name: &&str| {
            spent += tokens::of_text(name);
            spent <= limit
        };
        let ranked = self.ranked().into_iter().map(|(name, _)| name);
        let best: HashSet<String> = ranked.take_while(fits).map(str::to_owned).collect();
        self.seen.retain(|name, _| best.contains(name));
    }
}
