//! How hard a model is asked to think, and which of its words are only thinking.

use std::str::FromStr;
use std::sync::LazyLock;

use regex::Regex;
use serde::de::{self, IntoDeserializer};
use serde::{Deserialize, Serialize};

/// From the least thinking to the most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ThinkingLevel {
    /// Sends no setting, since a model that cannot think refuses even `none`.
    Off,
    /// Tells a model that thinks by default not to.
    #[serde(rename = "none")]
    Disabled,
    Minimal,
    Low,
    Medium,
    High,
    Xhigh,
    Max,
}

impl ThinkingLevel {
    /// Every level that is sent.
    pub const EFFORTS: [Self; 7] =
        [Self::Disabled, Self::Minimal, Self::Low, Self::Medium, Self::High, Self::Xhigh, Self::Max];

    /// As providers name it.
    pub fn effort(self) -> Option<&'static str> {
        match self {
            Self::Off => None,
            Self::Disabled => Some("none"),
            Self::Minimal => Some("minimal"),
            Self::Low => Some("low"),
            Self::Medium => Some("medium"),
            Self::High => Some("high"),
            Self::Xhigh => Some("xhigh"),
            Self::Max => Some("max"),
        }
    }

    /// The tokens of thinking that it stands for.
    pub fn budget(self) -> u32 {
        match self {
            Self::Off | Self::Disabled => 0,
            Self::Minimal => 1024,
            Self::Low => 2048,
            Self::Medium => 8192,
            Self::High => 16_384,
            Self::Xhigh => 24_576,
            Self::Max => 32_768,
        }
    }

    pub fn thinks(self) -> bool {
        self > Self::Disabled
    }

    /// The nearest of `supported` that costs no more, or else the lowest. A level that thinks still does.
    pub fn clamped_to(self, supported: &[Self]) -> Self {
        if self == Self::Off {
            return self;
        }
        let candidates = supported.iter().copied().filter(|level| level.thinks() || !self.thinks());
        candidates.clone().filter(|&level| level <= self).max().or(candidates.min()).unwrap_or(Self::Off)
    }
}

impl FromStr for ThinkingLevel {
    type Err = de::value::Error;

    fn from_str(level: &str) -> Result<Self, Self::Err> {
        Self::deserialize(level.trim().to_ascii_lowercase().into_deserializer())
    }
}

/// An opening or closing mark of reasoning, in the spellings of open models. The group `close` tells which.
static MARK: LazyLock<Regex> = LazyLock::new(|| {
    let name = r"(?:[a-z]+:)?(?:think|thinking|thoughts?|reason(?:ing)?|reflection|scratchpad|analysis)";
    let close = [
        &format!(r"</{name}>|\[/think\]|◁/think▷|<\|end_(?:of_)?{name}\|>|<channel\|>"),
        r"<\|channel\|>final<\|message\|>",
    ];
    let open = [
        &format!(r"<{name}(?: [^<>\n]*)?>|\[think\]|◁think▷|<\|(?:start|begin)_(?:of_)?{name}\|>"),
        r"<\|channel\|?>(?:analysis|thought)",
    ];
    Regex::new(&format!("(?i)(?<close>{})|{}", close.join("|"), open.join("|"))).expect("the pattern is valid")
});

/// A reply's text, less the reasoning that a server has left in it.
///
/// Any closing mark ends any opening one, and a chat template may have written the opening one
/// itself. A mark in code or in the middle of a sentence is only being talked about.
pub fn without_reasoning(text: &str) -> String {
    let mut answer = String::new();
    // Where the text that is not yet in `answer` starts; none within reasoning.
    let mut start = Some(0);
    let mut is_talked_about = false;
    for found in MARK.captures_iter(text) {
        let (mark, closes) = (found.get_match(), found.name("close").is_some());
        let Some(from) = start else {
            start = closes.then_some(mark.end());
            continue;
        };
        let before = &text[from..mark.start()];
        let starts_line = before.rsplit('\n').next().is_none_or(|line| line.trim().is_empty());
        let is_code = before.ends_with('`') || before.matches("```").count() % 2 == 1;
        let follows_heading = || answer.lines().chain(before.lines()).any(|line| line.starts_with('#'));
        let after = &text[mark.end()..];
        let precedes_answer =
            after.trim_start().starts_with('#') && !(follows_heading() && before.ends_with([' ', '`']));
        // Notes can have a section of such a name. Only thinking breaks into them and is then cut off.
        let is_section =
            || follows_heading() && !mark.as_str().to_lowercase().contains("think") && !MARK.is_match(after);
        match closes {
            true if precedes_answer => {
                answer.clear();
                start = Some(mark.end());
            }
            _ if is_code => {}
            false if is_section() => {}
            false if starts_line => {
                answer.push_str(before);
                start = None;
            }
            false => is_talked_about = true,
            true if starts_line || !(is_talked_about || follows_heading()) => {
                answer.clear();
                start = Some(mark.end());
            }
            true => {}
        }
    }
    answer.extend(start.map(|from| &text[from..]));
    answer.trim().to_owned()
}
