//! Reads lists of OpenAI or Anthropic messages: bare, one to a line, or inside a document.

use std::collections::BTreeSet;

use serde_json::{Value, json};
use tersely_transcript::{Block, Extra, Message, Transcript};

use super::records::Record;
use super::thread::Thread;
use super::{Format, ReadError, Warnings};
use crate::wire::{Api, WireError};

/// Where request bodies and the logs of agent benchmarks hold the list.
const LIST_FIELDS: [&str; 4] = ["messages", "input", "history", "traj"];
/// What SWE-agent adds to a message. The model saw none of it.
const LOG_FIELDS: [&str; 6] = ["thought", "action", "agent", "message_type", "is_demo", "thinking_blocks"];
/// How the types of the providers' own blocks end. Those are kept as they are, with no warning.
const OWN_BLOCKS: &[&str] = &[
    "_tool_use",
    "_tool_result",
    "_call",
    "_reference",
    "search_result",
    "compaction",
    "refusal",
    "document",
    "_update",
    "_tools",
    "tool_addition",
    "tool_removal",
    "tool_search_output",
    "agent_message",
];

pub(super) fn read(records: &[Record], warnings: &mut Warnings) -> Result<(Format, Transcript), ReadError> {
    let mut items: Vec<(usize, Value)> =
        records.iter().filter_map(|record| Some((record.line, record.parse(warnings)?))).collect();
    let mut document = Value::Null;
    if !items.iter().any(|(_, item)| is_message(item)) {
        (document, items) = open_document(items)?;
    }
    items.iter_mut().filter_map(|(_, item)| item.as_object_mut()).for_each(tidy);

    let (format, api) = api_of(&document, &items);
    let system = [&document["system"], &document["instructions"]].into_iter().find(|text| !text.is_null());
    let system = system.map(|system| api.decode_messages(&json!([{ "role": "system", "content": system }])));
    let messages = decode(api, items, warnings);
    if messages.is_empty() {
        let cause = std::mem::take(warnings).into_list().into_iter().next();
        return Err(ReadError::NoMessages(cause.map_or("the list is empty".into(), |cause| cause.to_string())));
    }
    let mut thread = Thread::default();
    let system = system.transpose().inspect_err(|error| warnings.add(None, format_args!("left out: {error}")));
    let mut unknown = BTreeSet::new();
    for mut message in system.into_iter().flatten().flatten().chain(messages) {
        if message.content.iter().any(is_unknown) {
            unknown.extend(message.content.iter_mut().filter(|block| is_unknown(block)).map(rescue));
        }
        thread.add("", message);
    }
    unknown.into_iter().for_each(|warning| warnings.add(None, warning));
    Ok((format, thread.finish()))
}

/// The messages among `items`, which come with their lines. One that cannot be read is reported.
pub(super) fn decode(api: Api, items: Vec<(usize, Value)>, warnings: &mut Warnings) -> Vec<Message> {
    let (lines, list): (Vec<usize>, Vec<Value>) = items.into_iter().unzip();
    let list = Value::Array(list);
    api.decode_messages(&list).unwrap_or_else(|_| {
        let mut sound = Vec::new();
        for (at, line) in lines.into_iter().enumerate() {
            match api.decode_messages(&json!([list[at]])) {
                Ok(_) => sound.push(list[at].clone()),
                Err(WireError::Message { cause, .. }) if line > 0 => warnings.left_out(line, cause),
                Err(WireError::Message { cause, .. }) => {
                    warnings.add(None, format_args!("message {} left out: {cause}", at + 1));
                }
                Err(error) => warnings.add(None, error),
            }
        }
        api.decode_messages(&sound.into()).unwrap_or_default()
    })
}

fn is_unknown(block: &Block) -> bool {
    let Block::Opaque(fields) = block else { return false };
    let is_own = block.opaque_type().is_some_and(|kind| OWN_BLOCKS.iter().any(|end| kind.ends_with(end)));
    fields.get("text").is_some_and(Value::is_string) || !(is_own || block.is_media())
}

/// Takes a block of an unknown type as text, if it has any, and says what became of it.
fn rescue(block: &mut Block) -> String {
    let kind = block.opaque_type().unwrap_or_default().to_owned();
    let outcome = if let Block::Opaque(fields) = block
        && let Some(Value::String(text)) = fields.get("text")
    {
        *block = Block::text(text.clone());
        "are read as text"
    } else {
        "are kept as they are"
    };
    format!("blocks of the unknown type {kind:?} {outcome}")
}

fn is_message(item: &Value) -> bool {
    item["role"].is_string() || item["call_id"].is_string()
}

/// The only document among `values`, and the list that it held, on no known line.
fn open_document(values: Vec<(usize, Value)>) -> Result<(Value, Vec<(usize, Value)>), ReadError> {
    if values.is_empty() {
        return Ok(Default::default());
    }
    let holds_list = |list: &Value| list.as_array().is_some_and(|list| list.is_empty() || list.iter().any(is_message));
    let with_field =
        |(_, value): (_, Value)| Some((*LIST_FIELDS.iter().find(|field| holds_list(&value[field]))?, value));
    let mut documents: Vec<_> = values.into_iter().filter_map(with_field).collect();
    let (field, mut document) = documents.pop().ok_or(ReadError::UnknownFormat)?;
    if !documents.is_empty() {
        return Err(ReadError::SeveralConversations(documents.len() + 1));
    }
    let items = document[field].as_array_mut().into_iter().flat_map(std::mem::take).map(|item| (0, item)).collect();
    Ok((document, items))
}

fn tidy(message: &mut Extra) {
    if !message.contains_key("role") {
        return;
    }
    if let Some(ids) = message.shift_remove("tool_call_ids") {
        message.entry("tool_call_id").or_insert(ids[0].clone());
    }
    message.retain(|field, _| !LOG_FIELDS.contains(&field.as_str()));
}

/// Plain text is the same in all three, so the first thing that only one of them has decides.
fn api_of(document: &Value, items: &[(usize, Value)]) -> (Format, Api) {
    const CHAT: (Format, Api) = (Format::OpenAi, Api::OpenAiCompletions);
    const RESPONSES: (Format, Api) = (Format::OpenAiResponses, Api::OpenAiResponses);
    const ANTHROPIC: (Format, Api) = (Format::Anthropic, Api::AnthropicMessages);
    let of_block = |block: &Value| match block["type"].as_str()? {
        "image_url" => Some(CHAT),
        "input_text" | "output_text" | "input_image" | "input_file" => Some(RESPONSES),
        "tool_use" | "tool_result" | "thinking" | "redacted_thinking" | "server_tool_use" => Some(ANTHROPIC),
        _ => block["source"].is_object().then_some(ANTHROPIC),
    };
    let of_item = |(_, item): &(_, Value)| match item {
        _ if item["tool_calls"].is_array() || item["role"] == "tool" => Some(CHAT),
        _ if item["role"].is_null() && item["type"].is_string() => Some(RESPONSES),
        _ => item["content"].as_array()?.iter().find_map(of_block),
    };
    items.iter().find_map(of_item).unwrap_or(match document {
        _ if document["input"].is_array() => RESPONSES,
        _ if !document["system"].is_null() => ANTHROPIC,
        _ => CHAT,
    })
}
