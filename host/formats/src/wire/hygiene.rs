//! The repairs that all three encoders share: what may go to whom, and under which call id.
//!
//! Each decision depends only on the messages before it, so a longer history encodes as the
//! shorter one and then more, and a provider's prompt cache stays warm.

use std::borrow::Cow;
use std::collections::{HashMap, HashSet};

use serde::de::IgnoredAny;
use serde_json::Value;
use tersely_transcript::{Block, Extra, Message, Role, ToolCall, fence};

use super::{Api, Request};

pub(super) const AFTER_RESULTS: &str = "[The tool results were received]";
const LEFT_OUT: &str = "[Content that only another provider can read was left out here]";
/// Mistral takes ids of exactly this many letters and digits, and so does everyone else.
const MADE_ID_LENGTH: usize = 9;
const MAX_NAME_LENGTH: usize = 64;

#[derive(Debug, Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// A whole history, for a model that is not known.
    Context,
    /// A whole history, for this call.
    Request(&'a Request),
    /// Part of a client's own request, whose other messages refer to the same call ids.
    Edit,
}

/// A block as it can be sent.
pub(super) enum Part<'a> {
    Text(Cow<'a, str>, Option<&'a Extra>),
    Image { mime_type: &'a str, data: &'a str, native: Option<&'a Extra> },
    ImageUrl(&'a str),
    Thinking { text: &'a str, signature: Option<&'a str>, extra: &'a Extra },
    Call(&'a ToolCall, Option<&'a Extra>),
    Opaque(&'a Extra),
}

pub(super) struct Hygiene<'a> {
    api: Api,
    pub purpose: Purpose<'a>,
    pub for_mistral: bool,
    used_ids: HashSet<Cow<'a, str>>,
    /// For each stored id, what its latest call was sent as.
    sent_ids: HashMap<&'a str, Cow<'a, str>>,
}

impl<'a> Hygiene<'a> {
    pub fn new(api: Api, purpose: Purpose<'a>) -> Self {
        let for_mistral = matches!(purpose, Purpose::Request(request) if is_mistral(&request.model));
        Self { api, purpose, for_mistral, used_ids: HashSet::new(), sent_ids: HashMap::new() }
    }

    pub fn is_request(&self) -> bool {
        matches!(self.purpose, Purpose::Request(_))
    }

    pub fn is_edit(&self) -> bool {
        matches!(self.purpose, Purpose::Edit)
    }

    /// Whether the message is going back where it came from.
    pub fn is_own(&self, message: &Message) -> bool {
        let agrees = |stored: &Option<String>, wanted| stored.as_ref().is_none_or(|stored| stored == wanted);
        message.api.as_deref() == Some(self.api.name())
            && match self.purpose {
                Purpose::Request(to) => agrees(&message.provider, &to.provider) && agrees(&message.model, &to.model),
                Purpose::Context | Purpose::Edit => true,
            }
    }

    /// The fields of `message`, or of one of its blocks, that only their own API understands.
    pub fn native(&self, message: &Message, extra: &'a Extra) -> Option<&'a Extra> {
        extra.get(self.api.name()).filter(|_| self.is_own(message))?.as_object()
    }

    pub fn has_note(&self, message: &'a Message, note: &str) -> bool {
        self.native(message, &message.extra).is_some_and(|native| native.contains_key(note))
    }

    /// The role to send. Another provider's compaction is a summary, and must not become an instruction.
    pub fn role(&self, message: &Message) -> Role {
        match message.role {
            Role::Developer if is_compaction(message) && !self.is_own(message) => Role::User,
            role @ (Role::System | Role::Developer | Role::Assistant | Role::ToolResult) => role,
            _ => Role::User,
        }
    }

    /// The blocks that this API can take. A message that said something still does, unless it only
    /// changed another API's settings.
    pub fn parts(&self, message: &'a Message) -> Vec<Part<'a>> {
        let own = self.is_own(message);
        let part = |block: &'a Block| match block {
            Block::Text { text, extra } => Some(Part::Text(text.into(), self.native(message, extra))),
            Block::Image { data, mime_type, extra } => {
                Some(Part::Image { mime_type, data, native: self.native(message, extra) })
            }
            Block::Thinking { thinking, signature, extra } => {
                let signature = signature.as_deref().filter(|signature| !signature.is_empty());
                own.then_some(Part::Thinking { text: thinking, signature, extra })
            }
            Block::ToolCall(call) => Some(Part::Call(call, self.native(message, &call.extra))),
            Block::Opaque(fields) if own => Some(Part::Opaque(fields)),
            Block::Opaque(fields) => translate(fields).or_else(|| block.is_media().then(left_out)),
        };
        let mut parts: Vec<_> = message.content.iter().filter_map(part).collect();
        // Thinking that nothing follows is refused.
        while parts.pop_if(|last| matches!(last, Part::Thinking { .. })).is_some() {}
        let is_settings = message.is_instruction() && !is_compaction(message);
        if parts.is_empty() && !is_settings && message.content.iter().any(|block| matches!(block, Block::Opaque(_))) {
            parts.push(left_out());
        }
        parts
    }

    /// An id that the API accepts and that no earlier call has.
    pub fn call_id(&mut self, message: &Message, call: &'a ToolCall) -> Cow<'a, str> {
        let mut id = Cow::Borrowed(call.id.as_str());
        if self.is_edit() {
            return id;
        }
        let own = self.is_own(message);
        // OpenAI itself takes an id again in a later turn, so a caller gets its own messages back unchanged.
        let may_repeat = own && self.api == Api::OpenAiCompletions && !self.is_request();
        if !self.accepts(&id, own) || (!self.used_ids.insert(id.clone()) && !may_repeat) {
            loop {
                id = made_id(self.used_ids.len(), &id).into();
                if self.used_ids.insert(id.clone()) {
                    break;
                }
            }
        }
        self.sent_ids.insert(&call.id, id.clone());
        id
    }

    pub fn result_id(&self, result: &'a Message) -> Cow<'a, str> {
        let id = result.tool_call_id.as_deref().unwrap_or_default();
        self.sent_ids.get(id).cloned().unwrap_or(id.into())
    }

    /// A model can invent a tool name that its own provider then refuses in the history.
    pub fn call_name(&self, call: &'a ToolCall) -> Cow<'a, str> {
        let name = call.name.as_str();
        if !self.is_request() || is_plain(name, MAX_NAME_LENGTH) {
            return name.into();
        }
        let plain: String =
            name.chars().take(MAX_NAME_LENGTH).map(|c| if is_plain_char(c) { c } else { '_' }).collect();
        if plain.is_empty() { "unnamed".into() } else { plain.into() }
    }

    /// Local servers parse the arguments in a history, and fail on those that a length stop cut short.
    pub fn arguments(&self, call: &'a ToolCall) -> Cow<'a, str> {
        match &call.arguments_text {
            Some(text) if !self.is_request() || serde_json::from_str::<IgnoredAny>(text).is_ok() => text.into(),
            _ if call.arguments.is_null() => "{}".into(),
            _ => call.arguments.to_string().into(),
        }
    }

    fn accepts(&self, id: &str, own: bool) -> bool {
        match self.api {
            _ if self.for_mistral => id.len() == MADE_ID_LENGTH && id.bytes().all(|byte| byte.is_ascii_alphanumeric()),
            Api::OpenAiCompletions if own => !id.is_empty(),
            Api::OpenAiCompletions => is_plain(id, 40),
            Api::AnthropicMessages | Api::OpenAiResponses => is_plain(id, 64),
        }
    }
}

pub(super) fn is_mistral(model: &str) -> bool {
    ["stral", "ixtral"].iter().any(|name| model.to_lowercase().contains(name))
}

/// Whether the message holds a provider's own compaction of the history before it.
pub(super) fn is_compaction(message: &Message) -> bool {
    message.content.iter().any(|block| block.opaque_type().is_some_and(is_compaction_type))
}

pub(super) fn is_compaction_type(kind: &str) -> bool {
    matches!(kind, "compaction" | "compaction_summary")
}

/// An instruction, for a place in the conversation where only the user and the model may speak.
pub(super) fn as_reminder(instruction: &Message) -> Part<'static> {
    Part::Text(fence("system-reminder", &instruction.text()).into(), None)
}

pub(super) fn data_url(mime_type: &str, data: &str) -> String {
    format!("data:{mime_type};base64,{data}")
}

/// The free text given to a custom tool.
pub(super) fn custom_input(call: &ToolCall) -> &str {
    call.arguments["input"].as_str().unwrap_or_default()
}

fn left_out() -> Part<'static> {
    Part::Text(LEFT_OUT.into(), None)
}

/// What any API can say of another's block: an image's address, or readable text.
fn translate(block: &Extra) -> Option<Part<'_>> {
    let at = |key: &str, inner: &str| block.get(key).map(|value| value.get(inner).unwrap_or(value))?.as_str();
    let text = match block.get("type")?.as_str()? {
        "image_url" | "input_image" => return at("image_url", "url").map(Part::ImageUrl),
        "image" => return at("source", "url").map(Part::ImageUrl),
        "document" if at("source", "type") == Some("text") => at("source", "data")?.into(),
        "agent_message" => Block::Opaque(block.clone()).attached_text()?.into(),
        "compaction" => fence("summary", block.get("content")?.as_str()?).into(),
        _ => Cow::Borrowed(block.get("text").or(block.get("refusal")).and_then(Value::as_str)?),
    };
    (!text.trim().is_empty()).then_some(Part::Text(text, None))
}

fn is_plain(name: &str, max_length: usize) -> bool {
    (1..=max_length).contains(&name.len()) && name.chars().all(is_plain_char)
}

fn is_plain_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

/// FNV-1a, which unlike the standard hasher gives the same ids after an upgrade.
fn made_id(position: usize, old: &str) -> String {
    let bytes = old.bytes().chain((position as u64).to_le_bytes());
    let hash =
        bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    format!("{hash:016x}")[..MADE_ID_LENGTH].to_owned()
}
