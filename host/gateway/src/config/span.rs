use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

const DAY_MS: f64 = 86_400_000.0;

/// A length of time in milliseconds, written as `"90s"`, `"5m"`, `"24h"` or `"30d"`.
/// A bare number is days; zero and `false` mean none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span(pub i64);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let days = |days: f64| (days * DAY_MS) as i64;
        let parse = |text: &str| {
            let span: jiff::Span = text.parse().ok()?;
            let duration = span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok()?;
            duration.as_millis().try_into().ok()
        };
        let millis = match Value::deserialize(from)? {
            Value::Bool(false) => Some(0),
            Value::Number(number) => number.as_f64().map(days),
            Value::String(text) => text.parse().ok().map(days).or_else(|| parse(&text.trim().to_lowercase())),
            _ => None,
        };
        let expected = || D::Error::custom("expected a length of time such as \"5m\", \"24h\" or \"30d\"");
        millis.filter(|&millis| millis >= 0).map(Self).ok_or_else(expected)
    }
}
