//! The nodes of the transcript tree.

use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::framing::{BRANCH_LEAD, SHELL_LEAD, SUMMARY_LEAD, framed};
use crate::{Block, Compaction, Content, EntryId, Excerpt, Extra, Message, Origin, Role, tokens};

const BACKFILLED: &str = "backfilled";

/// The first line of a transcript file, outside the tree.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename = "session", rename_all = "camelCase", default)]
pub struct Header {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u32>,
    pub id: String,
    pub timestamp: String,
    pub cwd: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent_session: Option<String>,
    #[serde(flatten, deserialize_with = "without_type")]
    pub extra: Extra,
}

fn without_type<'de, D: serde::Deserializer<'de>>(fields: D) -> Result<Extra, D::Error> {
    let mut fields = Extra::deserialize(fields)?;
    fields.shift_remove("type");
    Ok(fields)
}

impl Header {
    pub fn new(id: impl Into<String>) -> Self {
        Self { version: Some(3), id: id.into(), timestamp: now(), ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    #[serde(flatten)]
    pub body: Body,
    #[serde(default)]
    pub id: EntryId,
    pub parent_id: Option<EntryId>,
    /// ISO 8601.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub timestamp: String,
    /// `side` for an entry that does not become the leaf.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub append_mode: Option<String>,
    /// The entry applies to every branch through this one, wherever it was appended.
    /// A compaction and its undo are anchored at the last entry that it covers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub anchor_id: Option<EntryId>,
    /// Set on a copy that shows only this much of the stored message.
    #[serde(skip)]
    excerpt: Option<Excerpt>,
    #[serde(skip)]
    outgoing: Memo,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Body {
    Message {
        message: Arc<Message>,
        #[serde(flatten)]
        extra: Extra,
    },
    /// Reaches the model; `display: false` hides it from people only.
    CustomMessage {
        custom_type: String,
        content: Content,
        #[serde(default)]
        display: bool,
        #[serde(flatten)]
        extra: Extra,
    },
    /// An extension's state, or a [`Marker`](crate::Marker). Never reaches the model.
    Custom {
        custom_type: String,
        #[serde(default, skip_serializing_if = "Value::is_null")]
        data: Value,
        #[serde(flatten)]
        extra: Extra,
    },
    Compaction(Box<Compaction>),
    BranchSummary {
        from_id: EntryId,
        summary: String,
        #[serde(flatten)]
        extra: Extra,
    },
    ModelChange {
        provider: String,
        model_id: String,
        #[serde(flatten)]
        extra: Extra,
    },
    ThinkingLevelChange {
        thinking_level: String,
        #[serde(flatten)]
        extra: Extra,
    },
    Label {
        target_id: EntryId,
        #[serde(skip_serializing_if = "Option::is_none")]
        label: Option<String>,
        #[serde(flatten)]
        extra: Extra,
    },
    SessionInfo {
        name: String,
        #[serde(flatten)]
        extra: Extra,
    },
    /// A boundary like a compaction's, with no summary.
    Reset {
        #[serde(skip_serializing_if = "Option::is_none")]
        first_kept_entry_id: Option<EntryId>,
        #[serde(flatten)]
        extra: Extra,
    },
    /// Moves the leaf; `None` empties the branch.
    Leaf {
        target_id: Option<EntryId>,
        #[serde(flatten)]
        extra: Extra,
    },
    /// Any other entry, with its `type`, as it came. It is a link in the tree and nothing more.
    #[serde(untagged)]
    Unknown(Extra),
}

impl Body {
    pub fn custom(custom_type: impl Into<String>, data: Value) -> Self {
        Self::Custom { custom_type: custom_type.into(), data, extra: Extra::new() }
    }

    pub fn custom_message(custom_type: impl Into<String>, text: String, display: bool) -> Self {
        Self::CustomMessage { custom_type: custom_type.into(), content: text.into(), display, extra: Extra::new() }
    }

    pub fn leaf(target_id: Option<EntryId>) -> Self {
        Self::Leaf { target_id, extra: Extra::new() }
    }
}

impl From<Message> for Body {
    fn from(message: Message) -> Self {
        Self::Message { message: Arc::new(message), extra: Extra::new() }
    }
}

impl Entry {
    /// A new entry with a random id and the present time, and no parent yet.
    pub fn new(body: impl Into<Body>) -> Self {
        Self::with_id(Self::random_id(), now(), body)
    }

    pub fn with_id(id: EntryId, timestamp: String, body: impl Into<Body>) -> Self {
        Self {
            body: body.into(),
            id,
            parent_id: None,
            timestamp,
            append_mode: None,
            anchor_id: None,
            excerpt: None,
            outgoing: Memo::default(),
        }
    }

    /// 48 bits: short enough for a model to cite. The store refuses the rare repeat.
    pub fn random_id() -> EntryId {
        format!("{:012x}", fastrand::u64(..1 << 48))
    }

    /// The id of a session's message. Summaries cite these, so they are short, and the same
    /// history gets the same ones.
    pub fn numbered_id(number: u32) -> EntryId {
        format!("m{number}")
    }

    /// The highest number among ids from [`Entry::numbered_id`], or zero.
    pub fn last_number(entries: &[Arc<Self>]) -> u32 {
        let number = |entry: &Arc<Self>| entry.id.strip_prefix('m')?.parse().ok();
        entries.iter().filter_map(number).filter(|&number| number < u32::MAX / 2).max().unwrap_or(0)
    }

    /// A new message, which gets its id when it is appended.
    pub fn unnumbered(message: Message) -> Self {
        Self::with_id(String::new(), now(), message)
    }

    /// Hangs the entry beside `parent`, so that it serves every branch through it.
    pub fn beside(mut self, parent: &EntryId) -> Self {
        self.parent_id = Some(parent.clone());
        self.anchor_id.get_or_insert_with(|| parent.clone());
        self.append_mode = Some("side".into());
        self
    }

    pub fn is_side(&self) -> bool {
        self.append_mode.as_deref() == Some("side")
    }

    /// The stored message of a `message` entry.
    pub fn message(&self) -> Option<&Arc<Message>> {
        match &self.body {
            Body::Message { message, .. } => Some(message),
            _ => None,
        }
    }

    pub fn compaction(&self) -> Option<&Compaction> {
        match &self.body {
            Body::Compaction(compaction) => Some(compaction),
            _ => None,
        }
    }

    /// A copy whose [`Entry::outgoing`] is only this part of the message.
    pub fn showing(&self, excerpt: Excerpt) -> Arc<Self> {
        Arc::new(Self { excerpt: Some(excerpt), ..self.clone() })
    }

    pub fn excerpt(&self) -> Option<&Excerpt> {
        self.excerpt.as_ref()
    }

    /// The entry as it is stored, where this is a copy that shows less.
    pub fn whole(self: &Arc<Self>) -> Arc<Self> {
        if self.excerpt.is_none() { self.clone() } else { Arc::new(Self { excerpt: None, ..Self::clone(self) }) }
    }

    /// Says that the timestamp is when Tersely first saw the message, which is older by an unknown time.
    pub fn mark_backfilled(&mut self) {
        if let Body::Message { extra, .. } = &mut self.body {
            extra.insert(BACKFILLED.into(), true.into());
        }
    }

    /// The day on which it was written, as `YYYY-MM-DD`, if that is known.
    pub fn written_on(&self) -> Option<&str> {
        let is_backfilled = matches!(&self.body, Body::Message { extra, .. } if extra.contains_key(BACKFILLED));
        self.timestamp.get(..10).filter(|day| !is_backfilled && day.parse::<jiff::civil::Date>().is_ok())
    }

    /// What this entry says to a model, if anything: a system, developer, user, assistant or
    /// tool message. Worked out once, so an entry's body must not change afterwards.
    pub fn outgoing(&self) -> Option<&Arc<Message>> {
        self.sized().map(|(message, _)| message)
    }

    /// The estimated size of [`Entry::outgoing`].
    pub fn tokens(&self) -> u32 {
        self.sized().map_or(0, |&(_, tokens)| tokens)
    }

    fn sized(&self) -> Option<&(Arc<Message>, u32)> {
        let size = || {
            let whole = outgoing(&self.body)?;
            let message = self.excerpt.as_ref().map_or(whole.clone(), |excerpt| Arc::new(excerpt.apply(&whole)));
            let tokens = tokens::of_message(&message);
            Some((message, tokens))
        };
        self.outgoing.0.get_or_init(size).as_ref()
    }
}

fn outgoing(body: &Body) -> Option<Arc<Message>> {
    let injected = |content: &Content| Message { content: content.clone(), ..Message::harness("") };
    let summary = |lead, text: &str| (!text.trim().is_empty()).then(|| framed(lead, text));
    let converted = match body {
        Body::CustomMessage { content, .. } => injected(content),
        Body::BranchSummary { summary: text, .. } => summary(BRANCH_LEAD, text)?,
        Body::Message { message, .. } if is_withheld(message) => return None,
        Body::Message { message, .. } => match message.role {
            Role::Custom => injected(&message.content),
            Role::BashExecution => shell_command(message),
            Role::BranchSummary => summary(BRANCH_LEAD, message.field("summary"))?,
            Role::CompactionSummary => summary(SUMMARY_LEAD, message.field("summary"))?,
            _ => return Some(message.clone()),
        },
        _ => return None,
    };
    Some(Arc::new(converted))
}

/// OpenClaw stores its own notices as replies of a model named `gateway-injected`.
fn is_withheld(message: &Message) -> bool {
    message.extra.get("excludeFromContext") == Some(&Value::Bool(true))
        || message.model.as_deref() == Some("gateway-injected")
        || (message.extra.contains_key("__openclaw") && is_for_gateway(message))
}

/// Whether a message that OpenClaw stored was only a signal to it: a chat command, or a silent reply.
fn is_for_gateway(message: &Message) -> bool {
    let [Block::Text { text, .. }] = message.content.as_slice() else { return false };
    let mut words = text.split_whitespace();
    let (first, arguments) = (words.next().unwrap_or_default(), words.take(2).count());
    match (message.role, first.to_ascii_lowercase().as_str()) {
        (Role::User, "/compact") => true,
        // Words after `/new` are the first message of the new session.
        (Role::User, "/new" | "/reset" | "/status" | "/stop" | "/help") | (Role::Assistant, "no_reply") => {
            arguments == 0
        }
        (Role::User, "/model" | "/think" | "/verbose" | "/reasoning" | "/elevated") => arguments <= 1,
        _ => false,
    }
}

fn shell_command(message: &Message) -> Message {
    let (command, output) = (message.field("command"), message.field("output"));
    let mut text = format!("{SHELL_LEAD}\n$ {command}\n{output}");
    if let Some(code) = message.extra.get("exitCode").and_then(Value::as_i64).filter(|&code| code != 0) {
        text += &format!("\n[exit code {code}]");
    }
    Message { written_by: Some(Origin::Tool), ..Message::user(text) }
}

fn now() -> String {
    format!("{:.3}", jiff::Timestamp::now())
}

/// A cache, so no part of an entry's value: clones start empty and all compare equal.
#[derive(Debug, Default)]
struct Memo(OnceLock<Option<(Arc<Message>, u32)>>);

impl Clone for Memo {
    fn clone(&self) -> Self {
        Self::default()
    }
}

impl PartialEq for Memo {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}
