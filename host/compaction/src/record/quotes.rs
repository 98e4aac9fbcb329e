//! The user's own words, and which of them to show when not all fit.
//!
//! Nothing here knows a language. A message is likely to be a rule if it is unlike the others and the
//! agent only acknowledged it. It is shown only with every later one that could withdraw it: any other
//! such remark, and any that uses its rare words.

use std::collections::{BTreeSet, HashMap};

use serde::{Deserialize, Serialize};
use tersely_transcript::{EntryId, tokens};

use crate::tuning::{MAX_RARE, NOVEL, SHARED, STEM_CHARS};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Quote {
    pub id: EntryId,
    pub text: String,
    /// More of a long message, whose ends are in `text`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub whole: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub date: Option<String>,
    /// The question or the call that it answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub occasion: Option<String>,
    /// Whether the agent answered briefly, and did nothing.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_remark: bool,
}

impl Quote {
    pub fn new(id: &str, text: String) -> Self {
        Self { id: id.into(), text, ..Self::default() }
    }

    pub fn tokens(&self) -> u32 {
        tokens::of_text(&self.bullet())
    }

    /// Later lines are indented, so that no quote can pass for a heading or another quote.
    pub fn bullet(&self) -> String {
        let lines: Vec<_> = self.text.lines().map(str::trim_end).filter(|line| !line.is_empty()).collect();
        let notes: String =
            [&self.date, &self.occasion].into_iter().flatten().map(|note| format!("({note}) ")).collect();
        format!("- [{}] {notes}{}\n", self.id, lines.join("\n  "))
    }
}

/// Which of the user's messages fit in `room`. The newest win, except that up to half of it goes first to the
/// opening message and to those most like rules. `size` is the room that each takes.
pub(super) fn choose(said: &[Quote], room: u32, size: impl Fn(&Quote) -> u32) -> Vec<bool> {
    let sizes: Vec<_> = said.iter().map(size).collect();
    if sizes.iter().sum::<u32>() <= room {
        return vec![true; said.len()];
    }
    let terms = Terms::of(said);
    let novelty: Vec<_> = (0..said.len()).map(|at| terms.novelty(at)).collect();
    let may_rule = |at: usize| said[at].is_remark && novelty[at] >= NOVEL;
    let mut needs: Vec<_> = (0..said.len()).map(|at| terms.later_on_subject_of(at)).collect();
    let opening = [vec![0], needs[0].clone()].concat();
    let mut next_remark = None;
    for at in (0..said.len()).rev() {
        needs[at].extend(next_remark);
        next_remark = may_rule(at).then_some(at).or(next_remark);
    }

    let worth = |&at: &usize| novelty[at] * if may_rule(at) { 3.0 } else { 1.0 } / (sizes[at].max(1) as f32).powf(0.25);
    let mut likely_rules: Vec<_> = (0..said.len()).rev().filter(|&at| novelty[at] >= NOVEL).collect();
    likely_rules.sort_by(|a, b| worth(b).total_cmp(&worth(a)));

    let mut choice = Choice { sizes: &sizes, needs: &needs, chosen: vec![false; said.len()], spent: 0 };
    // The newest are chosen anyway, and so cost a rule that needs them nothing.
    choice.fill((0..said.len()).rev(), room / 2);
    if !choice.add(0, room) {
        // What the whole conversation is for is worth the risk of a withdrawal in other words.
        choice.add_only(opening.into_iter().collect(), room);
    }
    let for_rules = (choice.spent + room / 3).min(room);
    choice.fill(likely_rules, for_rules);
    choice.fill((0..said.len()).rev(), room);
    choice.chosen
}

struct Choice<'a> {
    sizes: &'a [u32],
    /// For each message, the later ones without which it is not shown.
    needs: &'a [Vec<usize>],
    chosen: Vec<bool>,
    spent: u32,
}

impl Choice<'_> {
    fn fill(&mut self, candidates: impl IntoIterator<Item = usize>, limit: u32) {
        for at in candidates {
            self.add(at, limit);
        }
    }

    /// Adds a message and all that it needs, if the whole choice then stays within `limit`.
    fn add(&mut self, at: usize, limit: u32) -> bool {
        let (mut group, mut size, mut unseen) = (BTreeSet::new(), 0, vec![at]);
        while let Some(at) = unseen.pop().filter(|_| self.spent + size <= limit) {
            if !self.chosen[at] && group.insert(at) {
                size += self.sizes[at];
                unseen.extend(&self.needs[at]);
            }
        }
        self.add_only(group, limit)
    }

    fn add_only(&mut self, group: BTreeSet<usize>, limit: u32) -> bool {
        let size: u32 = group.iter().filter(|&&at| !self.chosen[at]).map(|&at| self.sizes[at]).sum();
        let fits = self.spent + size <= limit;
        if fits {
            self.spent += size;
            group.into_iter().for_each(|at| self.chosen[at] = true);
        }
        fits
    }
}

/// The terms of each message, and the messages that have each term.
struct Terms {
    of_message: Vec<BTreeSet<String>>,
    holders: HashMap<String, Vec<usize>>,
    weights: Vec<f32>,
}

impl Terms {
    fn of(said: &[Quote]) -> Self {
        let of_message: Vec<_> = said.iter().map(|quote| terms_in(&quote.text)).collect();
        let mut holders: HashMap<String, Vec<usize>> = HashMap::new();
        for (at, terms) in of_message.iter().enumerate() {
            terms.iter().for_each(|term| holders.entry(term.clone()).or_default().push(at));
        }
        let mut terms = Self { of_message, holders, weights: Vec::new() };
        terms.weights = terms.of_message.iter().map(|own| own.iter().map(|term| terms.rarity(term)).sum()).collect();
        terms
    }

    /// From 0 for a term that every message has, to 1 for a term of one alone.
    fn rarity(&self, term: &str) -> f32 {
        1.0 - (self.holders[term].len() as f32).ln() / (self.of_message.len().max(2) as f32).ln()
    }

    /// The mean rarity of a message's terms. One of a word or two is not novel, whatever the words.
    fn novelty(&self, at: usize) -> f32 {
        self.weights[at] / self.of_message[at].len().max(3) as f32
    }

    fn later_on_subject_of(&self, at: usize) -> Vec<usize> {
        let most = (self.of_message.len() / 8).clamp(4, MAX_RARE);
        let mut shared: HashMap<usize, f32> = HashMap::new();
        for term in self.of_message[at].iter().filter(|term| self.holders[*term].len() <= most) {
            for &later in self.holders[term].iter().filter(|&&holder| holder > at) {
                *shared.entry(later).or_default() += self.rarity(term);
            }
        }
        let share = |(later, weight): (usize, f32)| (later, weight / self.weights[at].min(self.weights[later]));
        let shares: Vec<_> = shared.into_iter().map(share).collect();
        // The closest counts even on the strength of one word.
        let least = shares.iter().map(|&(_, share)| share).fold(0.0, f32::max).min(SHARED);
        shares.into_iter().filter(|&(_, share)| share >= least).map(|(later, _)| later).collect()
    }
}

/// The stems of the words or, in scripts that put no space between words, the pairs of characters.
fn terms_in(text: &str) -> BTreeSet<String> {
    let is_unspaced = |c: &char| matches!(u32::from(*c), 0x0e00..=0x109f | 0x1780..=0x17ff | 0x2e80..=0xd7ff);
    let mut terms = BTreeSet::new();
    for word in text.to_lowercase().split(|c: char| !c.is_alphabetic()) {
        let characters: Vec<char> = word.chars().collect();
        for run in characters.chunk_by(|a, b| is_unspaced(a) == is_unspaced(b)) {
            if is_unspaced(&run[0]) {
                terms.extend(run.windows(2).map(String::from_iter));
            } else if run.len() > 1 {
                terms.insert(run.iter().take(STEM_CHARS).collect());
            }
        }
    }
    terms
}
