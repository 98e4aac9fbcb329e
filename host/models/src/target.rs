//! A model, with the API and the credentials to call it by.

use std::fmt;
use std::sync::Arc;

use http::HeaderMap;
use tersely_formats::wire::Api;

use crate::provider::{Provider, credential_headers};
use crate::{ModelError, ModelSettings};

/// Why Tersely calls a model for itself. A gateway on the way can bill or route by it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Summary,
    Flush,
    Plugin,
}

impl Purpose {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            Self::Flush => "flush",
            Self::Plugin => "plugin",
        }
    }
}

#[derive(Clone)]
pub struct Target {
    pub(crate) provider: Arc<Provider>,
    name: Arc<str>,
    api: Api,
    caller_credentials: Option<HeaderMap>,
    pub(crate) purpose: Option<Purpose>,
}

impl Target {
    pub(crate) fn new(provider: Arc<Provider>, id: &str) -> Self {
        let name = format!("{}/{id}", provider.id).into();
        let target = Self { api: provider.api(), provider, name, caller_credentials: None, purpose: None };
        Self { api: target.settings().and_then(|model| model.api).unwrap_or(target.api), ..target }
    }

    /// `provider/id`.
    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn provider(&self) -> &str {
        &self.provider.id
    }

    pub fn id(&self) -> &str {
        &self.name[self.provider.id.len() + 1..]
    }

    pub fn api(&self) -> Api {
        self.api
    }

    /// Whether nothing that a call needs is missing. A server with no key configured needs none.
    pub fn has_credentials(&self) -> bool {
        self.credentials().is_ok()
    }

    pub fn with_api(self, api: Api) -> Self {
        Self { api, ..self }
    }

    pub fn with_purpose(self, purpose: Purpose) -> Self {
        Self { purpose: Some(purpose), ..self }
    }

    /// Calls with the key in a proxy client's headers, and with none of the configured credentials.
    pub fn with_credentials(self, mut headers: HeaderMap) -> Self {
        let mut credentials = HeaderMap::new();
        for name in credential_headers() {
            if let Some(mut value) = headers.remove(name) {
                value.set_sensitive(true);
                credentials.insert(name, value);
            }
        }
        Self { caller_credentials: Some(credentials), ..self }
    }

    pub(crate) fn credentials(&self) -> Result<HeaderMap, ModelError> {
        self.caller_credentials.clone().map_or_else(|| self.provider.credentials(self.api), Ok)
    }

    pub(crate) fn settings(&self) -> Option<&ModelSettings> {
        self.provider.settings.models.iter().find(|model| model.id == self.id())
    }
}

impl fmt::Debug for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.api.name())
    }
}
