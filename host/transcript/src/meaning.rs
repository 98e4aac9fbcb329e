//! What a message is to its agent.
//!
//! A role says little: a harness sends its own text as the user's, hands the user's words back in
//! tool results, and puts instructions anywhere. So a message is read as passages, each of one
//! [`Kind`]. The reading is done by the `formats` crate, which knows each harness's wording.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::{Origin, Span, ToolCall};

#[derive(Debug, Clone)]
pub struct Meaning<'a> {
    pub origin: Origin,
    /// In order, without the tags and stamps that a harness put around them.
    pub passages: Vec<Passage<'a>>,
    /// The call that the message answers.
    pub call: Option<Cow<'a, ToolCall>>,
    /// The day with which the harness stamped it, as `YYYY-MM-DD`.
    pub date: Option<&'a str>,
}

impl Meaning<'_> {
    /// The passages that pass `test`, one to a line.
    pub fn text_of(&self, test: impl Fn(&Kind) -> bool) -> String {
        let chosen = self.passages.iter().filter(|passage| test(&passage.kind));
        chosen.map(|passage| &*passage.text).collect::<Vec<_>>().join("\n")
    }

    /// What a person typed or pasted.
    pub fn typed(&self) -> String {
        self.text_of(Kind::is_typed)
    }
}

#[derive(Debug, Clone)]
pub struct Passage<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
    /// Where it stands in the message. Empty for a setting that is a field of the message itself.
    pub spans: Vec<Span>,
    /// Whether it stands at the end of a tool's output, which could have imitated it.
    pub is_imitable: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// A person's message.
    Request,
    /// A person's answer to a question, or their reason for refusing a call.
    Answer,
    /// The model's text.
    Reply,
    /// What a tool printed.
    Output,
    /// An image, a document, search results, or the work of a provider's own tool.
    Attachment { label: String },
    /// What an agent or a process that was given this task sent back.
    Report { task: String },
    /// The harness tells of something that happened.
    Notice,
    /// The harness steers one turn. It means nothing afterwards.
    Reminder,
    /// One of Tersely's own summaries, in a context that is read again.
    Summary,
    /// A harness's text that is of no known kind.
    Unknown,
    /// An instruction or a setting, in force until later ones have settled all its subjects.
    Standing { rank: Rank, subjects: Vec<Subject> },
}

impl Kind {
    pub fn is_typed(&self) -> bool {
        matches!(self, Self::Request | Self::Answer)
    }

    pub fn standing(rank: Rank, subject: Subject) -> Self {
        Self::Standing { rank, subjects: vec![subject] }
    }
}

/// The order in which standing passages get room.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    /// The mode, the working directory, permissions, the effort and the tools on offer.
    Setting,
    /// A project's rules, and the lists of skills and agents.
    Instruction,
    /// A skill or a command that was invoked, or a plan that was approved.
    Skill,
    /// A file of instructions that the agent chose to read.
    File,
    /// Anything else that a harness says with authority.
    Note,
    /// A reminder of no known kind, which may take back one that opened the conversation.
    Aside,
}

/// What a standing passage is about: one item of a topic, or all of it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Subject {
    pub topic: Cow<'static, str>,
    pub item: Option<String>,
}

impl Subject {
    pub fn all(topic: impl Into<Cow<'static, str>>) -> Self {
        Self { topic: topic.into(), item: None }
    }

    pub fn item(topic: &'static str, item: impl Into<String>) -> Self {
        Self { topic: topic.into(), item: Some(item.into()) }
    }
}

/// What a tool call did to the work in hand.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Act {
    Read(String),
    Change(String),
    /// Wrote the whole to-do list anew.
    List(Vec<Todo>),
    /// Added or changed the one item with this id.
    Update {
        id: String,
        text: Option<String>,
        status: Option<Status>,
    },
    /// Handed work to an agent or a process, whose [`Kind::Report`] names the same task.
    Delegate {
        task: String,
        brief: String,
    },
    /// Put a question to the person.
    Ask(String),
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Todo {
    /// Set where the agent needs it to change the item.
    pub id: Option<String>,
    pub text: String,
    pub status: Status,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Status {
    Pending,
    InProgress,
    /// Done or given up.
    Closed,
}
