//! What a plugin is: its exports, and what it says of itself.

use serde::{Deserialize, Serialize};

use crate::Grant;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Export {
    Provider,
    Hook,
    Extension,
}

impl Export {
    pub fn name(self) -> &'static str {
        match self {
            Self::Provider => "provider",
            Self::Hook => "hook",
            Self::Extension => "extension",
        }
    }

    pub fn list(exports: &[Self]) -> String {
        exports.iter().map(|export| export.name()).collect::<Vec<_>>().join(", ")
    }
}

/// What a plugin says of itself.
#[derive(Debug, Clone, PartialEq)]
pub struct Manifest {
    pub id: String,
    pub label: String,
    pub version: String,
    pub needs: Vec<Grant>,
}
