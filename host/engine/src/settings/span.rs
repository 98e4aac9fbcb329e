use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::error::Result;

/// A length of time in milliseconds, written as `"90s"`, `"5m"`, `"24h"` or `"30d"`.
/// A bare number is days; zero and `false` mean none.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Span(pub i64);

impl Span {
    pub const DAY: Self = Self(86_400_000);

    /// Never, if it is none.
    pub fn has_passed(self, since: i64, now: i64) -> bool {
        self.0 > 0 && now.saturating_sub(since) > self.0
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let days = |days: f64| (days * Self::DAY.0 as f64) as i64;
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
