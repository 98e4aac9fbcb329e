//! A model's call to a tool.
//!
//! A [`Value`] holds an integer beyond 64 bits as the nearest float. That serves for reading and hashing
//! the arguments, but whatever writes them out takes such a number from the text as it came.

use std::borrow::Cow;

use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

use crate::Extra;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    #[serde(default, alias = "input")]
    pub arguments: Value,
    /// The arguments as the model spelt them, where writing `arguments` out would differ.
    pub arguments_text: Option<String>,
    #[serde(flatten)]
    pub extra: Extra,
}

impl ToolCall {
    pub fn new(id: impl Into<String>, name: impl Into<String>, arguments: Value) -> Self {
        Self { id: id.into(), name: name.into(), arguments, ..Self::default() }
    }

    /// From arguments sent as a string. Text that is not JSON becomes `{"input": text}`.
    pub fn from_text(id: impl Into<String>, name: impl Into<String>, text: &str) -> Self {
        let arguments = match serde_json::from_str(text) {
            Ok(value) => value,
            Err(_) if text.trim().is_empty() => serde_json::json!({}),
            Err(_) => serde_json::json!({ "input": text }),
        };
        let mut call = Self::new(id, name, arguments);
        if call.arguments_json() != text {
            call.arguments_text = Some(text.to_owned());
        }
        call
    }

    pub fn arguments_json(&self) -> Cow<'_, str> {
        match &self.arguments_text {
            Some(text) => Cow::Borrowed(text),
            None => Cow::Owned(self.arguments.to_string()),
        }
    }

    /// The arguments as they were spelt, if they hold an integer that `arguments` has had to round.
    pub fn exact_arguments(&self) -> Option<&RawValue> {
        let text = self.arguments_text.as_deref().filter(|text| has_large_integer(text))?;
        let is_same = serde_json::from_str::<Value>(text).is_ok_and(|rounded| rounded == self.arguments);
        serde_json::from_str(text).ok().filter(|_| is_same)
    }

    /// The arguments as JSON on one line, with every integer exact.
    pub fn raw_arguments(&self) -> Box<RawValue> {
        // JSON has line breaks only between its tokens.
        let exact = self.exact_arguments().map(|exact| RawValue::from_string(exact.get().replace(['\n', '\r'], "")));
        exact.unwrap_or_else(|| to_raw_value(&self.arguments)).expect("both are valid JSON")
    }

    /// Changes strings among the arguments, and nothing else, so that every integer stays exact.
    pub(crate) fn edit_strings(&mut self, edit: impl FnOnce(&mut Value)) {
        let exact = self.exact_arguments().map(|exact| exact.get().to_owned());
        edit(&mut self.arguments);
        self.arguments_text = exact.map(|exact| {
            let rounded = self.arguments.to_string();
            let (mut text, mut copied) = (String::new(), 0);
            // A key that was given twice puts the two out of step.
            let is_same = |(number, original): &(&str, &str)| number.parse::<f64>() == original.parse();
            for (number, original) in numbers(&rounded).zip(numbers(&exact)).filter(is_same) {
                let start = number.as_ptr().addr() - rounded.as_ptr().addr();
                text.extend([&rounded[copied..start], original]);
                copied = start + number.len();
            }
            text + &rounded[copied..]
        });
    }

    /// Every string among the arguments, at any depth.
    pub fn strings(&self) -> Vec<&str> {
        fn collect<'a>(value: &'a Value, found: &mut Vec<&'a str>) {
            match value {
                Value::String(text) => found.push(text),
                Value::Array(items) => items.iter().for_each(|item| collect(item, found)),
                Value::Object(fields) => fields.values().for_each(|item| collect(item, found)),
                _ => {}
            }
        }
        let mut found = Vec::new();
        collect(&self.arguments, &mut found);
        found
    }
}

impl Serialize for ToolCall {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_map(None)?;
        fields.serialize_entry("id", &self.id)?;
        fields.serialize_entry("name", &self.name)?;
        match self.exact_arguments() {
            Some(_) => fields.serialize_entry("arguments", &self.raw_arguments())?,
            None => fields.serialize_entry("arguments", &self.arguments)?,
        }
        if let Some(text) = &self.arguments_text {
            fields.serialize_entry("argumentsText", text)?;
        }
        self.extra.iter().try_for_each(|(key, value)| fields.serialize_entry(key, value))?;
        fields.end()
    }
}

/// Whether JSON text has, outside its strings, an integer that fits neither `i64` nor `u64`.
pub fn has_large_integer(json: &str) -> bool {
    // Such a number has at least 19 digits, so it covers one of these places. Most text is ruled out here.
    let bytes = json.as_bytes();
    let is_in_long_run = |at: usize| {
        let is_digit = |byte: &&u8| byte.is_ascii_digit();
        bytes[at].is_ascii_digit()
            && bytes[..at].iter().rev().take_while(is_digit).count() + bytes[at..].iter().take_while(is_digit).count()
                >= 19
    };
    (0..bytes.len()).step_by(19).any(is_in_long_run) && numbers(json).any(is_large_integer)
}

fn is_large_integer(number: &str) -> bool {
    let is_integer = number.trim_start_matches('-').bytes().all(|byte| byte.is_ascii_digit());
    is_integer && number.parse::<u64>().is_err() && number.parse::<i64>().is_err()
}

/// Each number in JSON text, as a slice of it.
fn numbers(json: &str) -> impl Iterator<Item = &str> {
    let (mut in_string, mut is_escaped) = (false, false);
    let is_no_part_of_a_number = move |character: char| {
        let was_in_string = in_string;
        in_string ^= character == '"' && !is_escaped;
        is_escaped = character == '\\' && !is_escaped;
        was_in_string || !matches!(character, '0'..='9' | '-' | '+' | '.' | 'e' | 'E')
    };
    json.split(is_no_part_of_a_number).filter(|piece| piece.ends_with(|last: char| last.is_ascii_digit()))
}
