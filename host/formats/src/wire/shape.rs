//! Refuses a message whose words are in a field that its API does not have, as it would be read as empty.

use serde_json::Value;
use tersely_transcript::Extra;

use super::Api;
use super::fields::Flaw;

/// Fields that tell of a message, and are not what it says.
const LABELS: [&str; 10] =
    ["role", "type", "id", "name", "status", "phase", "model", "timestamp", "output_config", "cache_control"];
/// And so are those with any of these in their names.
const LABEL_PARTS: [&str; 8] = ["_id", "Id", "_at", "_name", "_reason", "metadata", "error", "cache"];
/// Where else a Chat Completions reply can have its substance.
const CHAT_FIELDS: [&str; 9] = [
    "tool_calls",
    "function_call",
    "refusal",
    "audio",
    "annotations",
    "reasoning",
    "reasoning_content",
    "reasoning_details",
    "thinking",
];

pub(super) fn check(api: Api, item: &Value) -> Result<(), Flaw> {
    let Some(fields) = item.as_object() else { return Ok(()) };
    let content_key = match (api, item["type"].as_str()) {
        (Api::OpenAiResponses, Some("function_call_output")) => "output",
        // Any other item is a call, or is kept whole.
        (Api::OpenAiResponses, Some(kind)) if kind != "message" => return Ok(()),
        _ => "content",
    };
    let says_something = |key: &str| match &item[key] {
        Value::Null => false,
        Value::String(text) => !text.trim_start().is_empty(),
        Value::Array(parts) => !parts.is_empty(),
        _ => true,
    };
    if says_something(content_key) || (api == Api::OpenAiCompletions && CHAT_FIELDS.into_iter().any(says_something)) {
        return Ok(());
    }
    match unread_field(fields) {
        Some(key) => {
            Err(format!("`{content_key}` is empty, and the text under `{key:.24}` is not read in this format").into())
        }
        None => Ok(()),
    }
}

/// The first of a message's fields that holds text and is no label.
pub(crate) fn unread_field(fields: &Extra) -> Option<&str> {
    let is_label = |key: &str| LABELS.contains(&key) || LABEL_PARTS.iter().any(|part| key.contains(part));
    fields.iter().find(|(key, value)| !is_label(key) && holds_text(value)).map(|(key, _)| key.as_str())
}

fn holds_text(value: &Value) -> bool {
    match value {
        Value::String(text) => !text.trim_start().is_empty(),
        Value::Array(items) => items.iter().any(holds_text),
        Value::Object(fields) => fields.values().any(holds_text),
        _ => false,
    }
}
