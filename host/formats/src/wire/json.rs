//! JSON that borrows its strings, so that encoding a history copies its text only into the body.

use std::borrow::Cow;

use serde::de::DeserializeOwned;
use serde::{Serialize, Serializer};
use serde_json::Value;
use serde_json::value::RawValue;
use tersely_transcript::{Extra, ToolCall};

use super::fields::NOTE;

/// Parses JSON as JavaScript writes it: half of a surrogate pair, left where a string was cut,
/// becomes U+FFFD instead of an error.
pub fn parse_json<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_str(text).or_else(|_| serde_json::from_slice(&mend_json(text.as_bytes())))
}

/// `bytes` with each lone surrogate escape replaced by that of U+FFFD. JavaScript writes one
/// where it has cut a string inside an emoji, and a strict parser then refuses the whole document.
pub fn mend_json(bytes: &[u8]) -> Cow<'_, [u8]> {
    let unit = |at: usize| {
        let digits = bytes.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended = Cow::Borrowed(bytes);
    let mut next = 0;
    for at in memchr::memchr_iter(b'\\', bytes) {
        if at < next {
            continue;
        }
        next = at + 2;
        match unit(at) {
            Some(0xd800..=0xdbff) if matches!(unit(at + 6), Some(0xdc00..=0xdfff)) => next = at + 12,
            Some(0xd800..=0xdfff) => mended.to_mut()[at + 2..at + 6].copy_from_slice(b"fffd"),
            _ => {}
        }
    }
    mended
}

#[derive(Debug)]
pub(super) enum Json<'a> {
    Text(Cow<'a, str>),
    Value(Cow<'a, Value>),
    Raw(&'a RawValue),
    List(Vec<Json<'a>>),
    Object(Vec<(&'a str, Json<'a>)>),
}

macro_rules! object {
    ($($key:literal: $value:expr),* $(,)?) => { Json::Object(vec![$(($key, Json::from($value))),*]) };
}
pub(super) use object;

impl<'a> Json<'a> {
    /// An object with these fields, less Tersely's own.
    pub fn of_fields(fields: &'a Extra) -> Self {
        object! {}.overlay(Some(fields))
    }

    pub fn arguments(call: &'a ToolCall) -> Self {
        call.exact_arguments().map_or_else(|| (&call.arguments).into(), Self::Raw)
    }

    pub fn get_mut(&mut self, key: &str) -> Option<&mut Self> {
        let Self::Object(fields) = self else { return None };
        fields.iter_mut().find(|(name, _)| *name == key).map(|(_, value)| value)
    }

    pub fn set(&mut self, key: &'a str, value: impl Into<Self>) {
        if let Some(old) = self.get_mut(key) {
            *old = value.into();
        } else if let Self::Object(fields) = self {
            fields.push((key, value.into()));
        }
    }

    pub fn with(mut self, key: &'a str, value: impl Into<Self>) -> Self {
        self.set(key, value);
        self
    }

    pub fn maybe(self, key: &'a str, value: Option<impl Into<Self>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn without(mut self, key: &str) -> Self {
        if let Self::Object(fields) = &mut self {
            fields.retain(|(name, _)| *name != key);
        }
        self
    }

    /// Puts back, at any depth, the fields that a decoder left over.
    pub fn overlay(mut self, native: Option<&'a Extra>) -> Self {
        for (key, value) in native.into_iter().flatten().filter(|(key, _)| !key.starts_with(NOTE)) {
            match (self.get_mut(key), value) {
                (Some(inner @ Self::Object(_)), Value::Object(more)) => {
                    *inner = std::mem::replace(inner, object! {}).overlay(Some(more));
                }
                (Some(old), _) => *old = value.into(),
                (None, _) => {
                    if let Self::Object(fields) = &mut self {
                        fields.push((key, value.into()));
                    }
                }
            }
        }
        self
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("keys are strings and memory takes any write")
    }
}

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Text(text) => serializer.serialize_str(text),
            Self::Value(value) => value.serialize(serializer),
            Self::Raw(raw) => raw.serialize(serializer),
            Self::List(items) => serializer.collect_seq(items),
            Self::Object(fields) => serializer.collect_map(fields.iter().map(|(key, value)| (key, value))),
        }
    }
}

impl From<Json<'_>> for Value {
    fn from(json: Json) -> Self {
        match json {
            Json::Text(text) => text.into(),
            Json::Value(value) => value.into_owned(),
            Json::Raw(raw) => parse_json(raw.get()).unwrap_or_default(),
            Json::List(items) => items.into(),
            Json::Object(fields) => fields.into_iter().collect(),
        }
    }
}

macro_rules! convert {
    ($($from:ty => $make:expr),* $(,)?) => {
        $(impl<'a> From<$from> for Json<'a> {
            fn from(value: $from) -> Self {
                $make(value)
            }
        })*
    };
}

convert! {
    &'a str => |text| Json::Text(Cow::Borrowed(text)),
    String => |text| Json::Text(Cow::Owned(text)),
    Cow<'a, str> => Json::Text,
    &'a Value => |value| Json::Value(Cow::Borrowed(value)),
    Value => |value| Json::Value(Cow::Owned(value)),
    bool => |flag| Value::Bool(flag).into(),
    u32 => |number| Value::from(number).into(),
    Vec<Json<'a>> => Json::List,
}
