//! The contract's values, with shorthands for building and reading them.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
pub use crate::bindings::Extension::exports::tersely::plugin::extension::{Compacted, CustomMessage, Event};
pub use crate::bindings::Hook::exports::tersely::plugin::hook::{Advice, Decision, Replacement};
pub use crate::bindings::base::tersely::plugin::types::{
    Entry, IdentifierPolicy, Origin, Plan, Reason, Role, Session, Summary, ToolCall,
};

impl ToolCall {
    /// The arguments as any serde type, such as `serde_json::Value`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T> {
        Ok(serde_json::from_str(&self.arguments)?)
    }
}

impl Summary {
    /// Adds data that is stored with the compaction and never sent to a model.
    pub fn with_details(self, details: &impl Serialize) -> Result<Self> {
        Ok(Self { details: Some(serde_json::to_string(details)?), ..self })
    }
}

impl From<String> for Summary {
    fn from(text: String) -> Self {
        Self { text, details: None }
    }
}

impl From<&str> for Summary {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl Decision {
    /// Lets the compaction go on as planned.
    pub fn proceed() -> Self {
        Self::Proceed(Advice { instructions: None, pins: Vec::new() })
    }

    /// Goes on, with more instructions for the provider.
    pub fn instruct(instructions: impl Into<String>) -> Self {
        Self::Proceed(Advice { instructions: Some(instructions.into()), pins: Vec::new() })
    }

    /// Goes on, and has every later summary quote these entries.
    pub fn pin(entry_ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Proceed(Advice { instructions: None, pins: entry_ids.into_iter().map(Into::into).collect() })
    }

    /// No compaction now. A request that then cannot fit fails.
    pub fn cancel(reason: impl Into<String>) -> Self {
        Self::Cancel(reason.into())
    }

    /// Uses this summary at the plan's cut, and asks no provider.
    pub fn supply(summary: impl Into<Summary>) -> Self {
        Self::Supply(Replacement { summary: summary.into(), first_kept_entry_id: None })
    }
}

impl CustomMessage {
    /// For the model and for people.
    pub fn shown(text: impl Into<String>) -> Self {
        Self { text: text.into(), display: true }
    }

    /// For the model alone.
    pub fn hidden(text: impl Into<String>) -> Self {
        Self { text: text.into(), display: false }
    }
}
