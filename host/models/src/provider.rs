//! One provider: its address, its credentials and its connections.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use reqwest::{Client, Url};
use tersely_formats::wire::Api;

use crate::address::{Address, has_api_version};
use crate::{Auth, ModelError, ProviderSettings};

pub const X_API_KEY: &str = "x-api-key";
const AZURE_KEY: &str = "api-key";
/// The headers in which clients send a key.
pub const KEY_HEADERS: [&str; 4] = ["authorization", X_API_KEY, AZURE_KEY, "x-goog-api-key"];

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A local server can take minutes to read a long prompt.
const DEFAULT_TIMEOUT_SECONDS: u64 = 300;

/// Those with a key, and those that say whose account it is.
pub fn credential_headers() -> impl Iterator<Item = &'static str> {
    KEY_HEADERS.into_iter().chain(["openai-organization", "openai-project"])
}

#[derive(Debug)]
pub struct Provider {
    pub id: String,
    pub settings: ProviderSettings,
    pub address: Address,
    /// The configured credentials, or the variable that they need and lack.
    credentials: Result<Credentials, String>,
    client: OnceLock<Result<Client, ModelError>>,
}

#[derive(Debug, Default)]
struct Credentials {
    /// The key, bare and as a bearer token.
    key: Option<(HeaderValue, HeaderValue)>,
    headers: HeaderMap,
}

impl Provider {
    pub fn new(
        id: String,
        settings: ProviderSettings,
        env: &dyn Fn(&str) -> Option<String>,
    ) -> Result<Self, ModelError> {
        let bad = |key: &str, problem| ModelError::BadSetting { provider: id.clone(), key: key.to_owned(), problem };
        if id.is_empty() || id.contains('/') {
            return Err(bad("baseUrl", "belongs to a provider whose id is empty or holds a slash"));
        }
        let base_url = settings.base_url.as_deref().ok_or_else(|| bad("baseUrl", "is missing"))?;
        let address = Address::parse(base_url).map_err(|problem| bad("baseUrl", problem))?;
        if let Some(key) = zero_setting(&settings) {
            return Err(bad(&key, "must be above 0"));
        }

        let hidden = |key: &str, text: &str| {
            let mut value =
                HeaderValue::from_str(text).map_err(|_| bad(key, "holds a character that no header can"))?;
            value.set_sensitive(true);
            Ok(value)
        };
        let (mut credentials, mut missing) = (Credentials::default(), None);
        match settings.api_key.as_ref().map(|key| key.resolve(env)) {
            Some(Ok(key)) if !key.is_empty() => {
                credentials.key = Some((hidden("apiKey", &key)?, hidden("apiKey", &format!("Bearer {key}"))?));
            }
            Some(Err(variable)) => missing = Some(variable),
            _ => {}
        }
        for (name, value) in &settings.headers {
            let name = HeaderName::try_from(name).map_err(|_| bad("headers", "has a name that no header can"))?;
            match value.resolve(env) {
                Ok(value) => drop(credentials.headers.insert(name, hidden("headers", &value)?)),
                Err(variable) => missing = Some(variable),
            }
        }
        let credentials = missing.map_or(Ok(credentials), Err);
        Ok(Self { id, settings, address, credentials, client: OnceLock::new() })
    }

    pub fn api(&self) -> Api {
        self.settings.api.unwrap_or(Api::OpenAiCompletions)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.settings.timeout_seconds.unwrap_or(DEFAULT_TIMEOUT_SECONDS))
    }

    pub fn has_credentials(&self) -> bool {
        self.credentials.is_ok()
    }

    /// The configured key and headers, as `api` takes them at `url`.
    pub fn credentials(&self, api: Api, url: &Url) -> Result<HeaderMap, ModelError> {
        let missing =
            |variable: &String| ModelError::MissingKey { provider: self.id.clone(), variable: variable.clone() };
        let credentials = self.credentials.as_ref().map_err(missing)?;
        let is_token = self.settings.auth_header || matches!(self.settings.auth, Some(Auth::Token | Auth::Oauth));
        let mut headers = HeaderMap::new();
        match &credentials.key {
            Some((bare, _)) if api == Api::AnthropicMessages && !is_token => headers.insert(X_API_KEY, bare.clone()),
            Some((bare, _)) if has_api_version(url) && !is_token => headers.insert(AZURE_KEY, bare.clone()),
            Some((_, bearer)) => headers.insert(AUTHORIZATION, bearer.clone()),
            None => None,
        };
        headers.extend(credentials.headers.clone());
        Ok(headers)
    }

    /// Built on first use, since loading root certificates takes longer than all the rest of a start.
    pub fn client(&self) -> Result<&Client, ModelError> {
        let build = || {
            // This fails only if it is installed already.
            #[allow(deprecated, reason = "ring has no post-quantum key exchange, but is far quicker to build")]
            rustls::crypto::ring::default_provider().install_default().ok();
            let mut builder =
                Client::builder().redirect(reqwest::redirect::Policy::none()).connect_timeout(CONNECT_TIMEOUT);
            if self.address.is_loopback() {
                builder = builder.no_proxy();
            }
            if !self.address.uses_tls() {
                builder = builder.tls_certs_only([]);
            }
            builder.build().map_err(|error| self.unreachable(error))
        };
        self.client.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    /// Names the root cause. The URL is left out, as a client's query may hold a key.
    pub fn unreachable(&self, error: reqwest::Error) -> ModelError {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let cause = causes.last().map(ToString::to_string).unwrap_or_default();
        ModelError::Unreachable { provider: self.id.clone(), address: self.address.origin(), cause }
    }
}

fn zero_setting(settings: &ProviderSettings) -> Option<String> {
    let own = [("timeoutSeconds", settings.timeout_seconds == Some(0)), ("maxTokens", settings.max_tokens == Some(0))];
    let own = own.into_iter().find(|&(_, is_zero)| is_zero).map(|(key, _)| key.to_owned());
    own.or_else(|| {
        settings.models.iter().enumerate().find_map(|(at, model)| {
            let sizes = [
                ("contextWindow", model.context_window),
                ("contextTokens", model.context_tokens),
                ("maxTokens", model.max_tokens),
            ];
            sizes.into_iter().find(|&(_, size)| size == Some(0)).map(|(key, _)| format!("models[{at}].{key}"))
        })
    })
}
