//! The terms in which a harness's module states what it knows.

use std::borrow::Cow;

use tersely_transcript::{Act, Kind, Passage, Rank, Span, Subject, ToolCall};

/// Every method has a default that knows nothing.
pub(super) trait Harness: Sync {
    /// What it sends in the user's role, unwrapped. A person could type the same, so each mark must be one that
    /// nobody would.
    fn texts(&self) -> &'static [Wording] {
        &[]
    }

    /// What it sends in its own voice: in a system or developer message, or in a `<system-reminder>`.
    fn reminders(&self) -> &'static [Wording] {
        &[]
    }

    /// Reads the text of a tool result. None, having added nothing, if it is not of this harness's making.
    fn result<'a>(&self, _text: &'a str, _found: &mut Findings<'a>) -> Option<()> {
        None
    }

    /// Whether the words of a tool result say that the call failed.
    fn reports_failure(&self, _text: &str) -> bool {
        false
    }

    fn acts(&self, _call: &ToolCall, _result: &str) -> Vec<Act> {
        Vec::new()
    }

    /// The call that a reply spells out in its text.
    fn call_in_text(&self, _reply: &str) -> Option<ToolCall> {
        None
    }

    /// The calls in the script that a call runs.
    fn calls_in_script(&self, _call: &ToolCall) -> Vec<ToolCall> {
        Vec::new()
    }

    /// Whether a call is the agent's way of giving its final answer.
    fn ends_turn(&self, _call: &ToolCall) -> bool {
        false
    }
}

/// How a passage is known, and what it is.
pub(super) type Wording = (Mark, Is);

#[derive(Clone, Copy)]
pub(super) enum Mark {
    /// An XML element of this name.
    Element(&'static str),
    /// An element that counts even where it follows a person's words.
    Appended(&'static str),
    /// Text that starts so, to its end or, in a system message, to the next passage that is known.
    Opening(&'static str),
    /// As `Opening`, for text whose start passes this test.
    Passing(fn(&str) -> bool),
    /// One paragraph that starts so.
    Paragraph(&'static str),
    /// As many bytes as this function counts.
    Measured(fn(&str) -> Option<usize>),
    /// As `Measured`, but only at the start of a block, since it searches all the text.
    Leading(fn(&str) -> Option<usize>),
}

#[derive(Clone, Copy)]
pub(super) enum Is {
    Request,
    Output,
    Notice,
    Reminder,
    Unknown,
    /// Stands, in the place of all that was said on this topic.
    Sets(Rank, &'static str),
    /// Stands, beside what was said on this topic.
    Adds(Rank, &'static str),
    /// As this function finds.
    Read(for<'a> fn(Marked<'a>, &mut Findings<'a>)),
}

/// Text that bears a mark.
#[derive(Clone, Copy)]
pub(super) struct Marked<'a> {
    pub whole: &'a str,
    /// Between an element's tags, or after the opening words.
    pub body: &'a str,
}

impl Mark {
    pub fn appended_name(self) -> Option<&'static str> {
        if let Self::Appended(name) = self { Some(name) } else { None }
    }

    /// Every text is tried against every mark, and its first byte rules out most.
    #[inline]
    pub fn may_start(self, text: &str) -> bool {
        match self {
            Self::Element(_) | Self::Appended(_) => text.starts_with('<'),
            Self::Opening(words) | Self::Paragraph(words) => words.as_bytes().first() == text.as_bytes().first(),
            Self::Passing(_) | Self::Measured(_) | Self::Leading(_) => true,
        }
    }

    /// The marked text that `text` starts with.
    pub fn find(self, text: &str) -> Option<Marked<'_>> {
        let (whole, opening) = match self {
            Self::Element(name) | Self::Appended(name) => return element(text, name),
            Self::Opening(words) => (text.starts_with(words).then_some(text)?, words),
            Self::Passing(test) => (test(text).then_some(text)?, ""),
            Self::Paragraph(words) => (text.starts_with(words).then(|| text.split("\n\n").next())??, words),
            Self::Measured(measure) | Self::Leading(measure) => (&text[..measure(text)?], ""),
        };
        Some(Marked { whole, body: whole.get(opening.len()..).unwrap_or_default() })
    }
}

/// The element of this name that `text` starts with.
pub(super) fn element<'a>(text: &'a str, name: &str) -> Option<Marked<'a>> {
    let attributes = text.strip_prefix('<')?.strip_prefix(name).filter(|rest| rest.starts_with(['>', ' ']))?;
    let (inside, close) = (attributes.split_once('>')?.1, format!("</{name}>"));
    let first = inside.find(&close)?;
    // An element that is set out on lines of its own can mention its closing tag within a line.
    let is_mention = inside.starts_with('\n') && !inside[..first].ends_with('\n');
    let later = is_mention.then(|| inside[first..].find(&format!("\n{close}"))).flatten().map(|at| first + at + 1);
    let end = later.filter(|&end| !inside[first..end].contains(&format!("\n<{name}"))).unwrap_or(first);
    let (body, after) = (&inside[..end], &inside[end + close.len()..]);
    Some(Marked { whole: &text[..text.len() - after.len()], body: body.trim() })
}

/// The body of the first element of this name anywhere in `text`.
pub(super) fn child<'a>(text: &'a str, name: &str) -> Option<&'a str> {
    Some(element(&text[text.find(&format!("<{name}>"))?..], name)?.body)
}

/// What follows `label` in `text`, up to any of `ends`.
pub(super) fn value_after<'a>(text: &'a str, label: &str, ends: &[char]) -> Option<&'a str> {
    text.split_once(label)?.1.split(ends).next().filter(|value| !value.is_empty())
}

/// The first of these arguments that a call has as text.
pub(super) fn argument<'a>(call: &'a ToolCall, keys: &[&str]) -> Option<&'a str> {
    keys.iter().find_map(|key| call.arguments.get(key)?.as_str())
}

/// What has been found in the message that is being read, and what a module may know of it.
#[derive(Default)]
pub(super) struct Findings<'a> {
    /// The call that the message answers.
    pub call: Option<&'a ToolCall>,
    /// What a tool result says of itself, if it does.
    pub is_error: Option<bool>,
    /// Whether the reply just before the message may have called a tool, also in its text.
    pub follows_call: bool,
    /// Whether the message is in the user's role, and neither the person nor the model has spoken before it.
    pub opens_history: bool,
    /// The position and the text of the block that is being read.
    pub block: (usize, &'a str),
    pub passages: Vec<Passage<'a>>,
    pub date: Option<&'a str>,
    /// How many of the unmarked texts to come are the bodies of skills or commands.
    pub awaited_skills: usize,
    /// Whether the message's unmarked text is, from here on, a tool's output.
    pub in_output: bool,
}

impl<'a> Findings<'a> {
    /// `text` must be a slice of the present block.
    pub fn add(&mut self, kind: Kind, text: &'a str) {
        self.add_decoded(kind, text, text.trim());
    }

    /// A passage whose text differs from how `source` spells it.
    pub fn add_decoded(&mut self, kind: Kind, source: &'a str, text: impl Into<Cow<'a, str>>) {
        let text = text.into();
        let ((block, whole), source) = (self.block, source.trim());
        let start = source.as_ptr().addr().wrapping_sub(whole.as_ptr().addr());
        if !text.trim().is_empty() {
            debug_assert!(start <= whole.len(), "a passage is a slice of its block");
            let spans = vec![Span::Text(block, start..start.saturating_add(source.len()))];
            self.passages.push(Passage { kind, text, spans, is_imitable: false });
        }
    }

    pub fn add_skill(&mut self, name: &str, text: &'a str) {
        self.awaited_skills = self.awaited_skills.saturating_sub(1);
        self.add(Kind::standing(Rank::Skill, Subject::item("skill", name)), text);
    }

    pub fn add_marked(&mut self, is: Is, marked: Marked<'a>) {
        match is {
            Is::Request => self.add(Kind::Request, marked.body),
            Is::Output => self.add(Kind::Output, marked.whole),
            Is::Notice => self.add(Kind::Notice, marked.whole),
            Is::Reminder => self.add(Kind::Reminder, marked.whole),
            Is::Unknown => self.add(Kind::Unknown, marked.whole),
            Is::Sets(rank, topic) => self.add(Kind::standing(rank, Subject::all(topic)), marked.whole),
            Is::Adds(rank, topic) => {
                self.add(Kind::standing(rank, Subject::item(topic, marked.body.trim())), marked.whole);
            }
            Is::Read(read) => read(marked, self),
        }
    }

    /// Whether this slice of the present block is its start.
    pub fn leads_block(&self, text: &str) -> bool {
        text.as_ptr() == self.block.1.trim_start().as_ptr()
    }

    pub fn may_have_failed(&self) -> bool {
        self.is_error != Some(false)
    }

    pub fn answers(&self, tools: &[&str]) -> bool {
        self.call.is_some_and(|call| tools.contains(&call.name.as_str()))
    }
}
