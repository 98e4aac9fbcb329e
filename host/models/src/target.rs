//! A model, with the API and the credentials to call it by.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, LazyLock};

use http::header::{HeaderMap, HeaderValue, USER_AGENT};
use reqwest::Url;
use tersely_formats::wire::Api;

use crate::provider::{KEY_HEADERS, Provider, credential_headers};
use crate::{ModelError, ModelSettings, Route};

/// Why Tersely calls a model for itself. A gateway on the way can bill or route by it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Summary,
    Flush,
    Plugin,
}

impl Purpose {
    fn name(self) -> &'static str {
        match self {
            Self::Summary => "summary",
            Self::Flush => "flush",
            Self::Plugin => "plugin",
        }
    }
}

/// Tells apart whose key a model is called with.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Credential {
    Configured,
    /// A hash that means nothing outside this process.
    Caller(u64),
}

#[derive(Clone)]
pub struct Target {
    pub(crate) provider: Arc<Provider>,
    name: Arc<str>,
    api: Api,
    caller_credentials: Option<HeaderMap>,
    credential: Credential,
    route: Route,
    purpose: Option<Purpose>,
}

impl Target {
    pub(crate) fn new(provider: Arc<Provider>, id: &str) -> Self {
        let name = format!("{}/{id}", provider.id).into();
        let target = Self {
            api: provider.api(),
            provider,
            name,
            caller_credentials: None,
            credential: Credential::Configured,
            route: Route::default(),
            purpose: None,
        };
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
        self.caller_credentials.is_some() || self.provider.has_credentials()
    }

    pub fn with_api(self, api: Api) -> Self {
        Self { api, ..self }
    }

    pub fn with_route(self, route: Route) -> Self {
        Self { route, ..self }
    }

    /// Goes the way that another model of the same provider is reached.
    pub fn with_route_of(self, other: &Self) -> Self {
        // A path serves one API.
        let api = if other.route.path_and_query.is_some() { other.api } else { self.api };
        let route = if self.id() == other.id() { other.route.clone() } else { other.route.to_model(self.id()) };
        Self { api, route, ..self }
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
        static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::new);
        let credential = Credential::Caller(HASHER.hash_one(credentials.values().collect::<Vec<_>>()));
        Self { caller_credentials: Some(credentials), credential, ..self }
    }

    /// Calls with whatever another model of the same provider is called with.
    pub fn with_credentials_of(self, other: &Self) -> Self {
        Self { caller_credentials: other.caller_credentials.clone(), credential: other.credential, ..self }
    }

    /// Sends no key, though what is learnt still belongs to the caller's.
    pub fn withholding_credentials(self) -> Self {
        Self { caller_credentials: Some(HeaderMap::new()), ..self }
    }

    pub(crate) fn credential(&self) -> Credential {
        self.credential
    }

    pub(crate) fn credentials(&self) -> Result<HeaderMap, ModelError> {
        self.caller_credentials.clone().map_or_else(|| self.provider.credentials(self.api, &self.url()), Ok)
    }

    pub(crate) fn has_key(&self) -> bool {
        self.credentials().is_ok_and(|headers| KEY_HEADERS.iter().any(|name| headers.contains_key(*name)))
    }

    pub(crate) fn url(&self) -> Url {
        let address = &self.provider.address;
        let routed = self.route.path_and_query.as_ref().and_then(|path| address.resolve(self.api, path));
        routed.unwrap_or_else(|| address.endpoint(self.api, self.id()))
    }

    /// Those of every request that Tersely itself makes about this model.
    pub(crate) fn headers(&self) -> Result<HeaderMap, ModelError> {
        let mut headers = self.route.headers.clone();
        headers.insert(USER_AGENT, HeaderValue::from_static(concat!("tersely/", env!("CARGO_PKG_VERSION"))));
        if let Some(purpose) = self.purpose {
            headers.insert("x-tersely-purpose", HeaderValue::from_static(purpose.name()));
        }
        if self.api == Api::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        headers.extend(self.credentials()?);
        Ok(headers)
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
