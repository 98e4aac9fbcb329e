//! Turns a provider's `baseUrl` and a path into a URL that is always under it.
//!
//! People write the base with or without `/v1`, and clients ask with or without it. Azure's dated API has
//! its version in the query instead, and a deployment in the path.

use std::net::IpAddr;

use reqwest::Url;
use tersely_formats::wire::Api;

pub const API_VERSION: &str = "api-version";
pub const DEPLOYMENTS: &str = "/deployments/";

/// Whether the URL names a version of Azure's API.
pub fn has_api_version(url: &Url) -> bool {
    url.query_pairs().any(|(name, _)| name == API_VERSION)
}

#[derive(Debug)]
pub struct Address {
    base: Url,
}

impl Address {
    pub fn parse(base_url: &str) -> Result<Self, &'static str> {
        let base = Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let base = base.ok_or("must be a URL that starts with http:// or https://")?;
        let has_other_query = base.query_pairs().any(|(name, _)| name != API_VERSION);
        if !base.username().is_empty() || base.password().is_some() || has_other_query {
            return Err(
                "must hold no password, and no query but `api-version`; credentials go in `apiKey` or `headers`",
            );
        }
        Ok(Self { base })
    }

    pub fn host(&self) -> &str {
        self.base.host_str().unwrap_or_default()
    }

    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    pub fn uses_tls(&self) -> bool {
        self.base.scheme() == "https"
    }

    pub fn is_loopback(&self) -> bool {
        let ip = self.host().trim_matches(['[', ']']).parse::<IpAddr>();
        self.host() == "localhost" || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    }

    /// But for a closing `/v1`, and for how loopback is spelt.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let spelt = |address: &Self| address.beside_api("").as_str().replacen("://localhost:", "://127.0.0.1:", 1);
        spelt(self) == spelt(other)
    }

    /// Where a model is called.
    pub fn endpoint(&self, api: Api, model: &str) -> Url {
        // Azure's dated API has Chat Completions under a deployment, and Responses beside the deployments.
        let (root, deployment) = self.prefix().split_once(DEPLOYMENTS).unwrap_or((self.prefix(), model));
        let is_dated_azure = has_api_version(&self.base) && (root.is_empty() || root.ends_with("/openai"));
        let root = if root.is_empty() { "/openai" } else { root };
        match api {
            Api::OpenAiCompletions if is_dated_azure => {
                self.at(&format!("{root}{DEPLOYMENTS}{deployment}"), api.path())
            }
            Api::OpenAiResponses if is_dated_azure => self.at(root, api.path()),
            _ => self.versioned(api, api.path()),
        }
    }

    /// The URL of a path of the API, such as `/models`, under the API's version.
    pub fn versioned(&self, api: Api, path: &str) -> Url {
        let is_version = |segment: &str| matches!(segment.as_bytes(), [b'v', b'0'..=b'9', ..]);
        // Anthropic's clients add the version to any base. OpenAI's expect it there, as in `/v1beta/openai`.
        let is_versioned = self.prefix().split('/').any(is_version) || has_api_version(&self.base);
        if api != Api::AnthropicMessages && is_versioned {
            self.at(self.prefix(), path)
        } else {
            self.beside_api(&format!("/v1{path}"))
        }
    }

    /// The URL of a path that the server has beside `/v1`, such as `/props`.
    pub fn beside_api(&self, path: &str) -> Url {
        self.at(self.prefix().strip_suffix("/v1").unwrap_or(self.prefix()), path)
    }

    /// The URL for a client's path, unless the path could climb out of the base.
    pub fn resolve(&self, api: Api, path_and_query: &str) -> Option<Url> {
        let (path, query) = path_and_query.split_once('?').map_or((path_and_query, None), |(p, q)| (p, Some(q)));
        let path = format!("/{}", path.trim_start_matches('/'));
        // Servers differ in what they decode before they resolve dots.
        let decoded = path.to_ascii_lowercase().replace("%2e", ".").replace("%2f", "/").replace("%5c", "/");
        if decoded.split(['/', '\\', ';']).any(|segment| segment.trim() == "..") || path.contains(char::is_control) {
            return None;
        }
        let under = |prefix: &str| path.strip_prefix(prefix).filter(|rest| rest.is_empty() || rest.starts_with('/'));
        let lacks_version = Api::ALL.map(Api::path).into_iter().chain(["/models"]).any(|own| under(own).is_some());
        let mut url = match (under("/v1"), under(self.prefix())) {
            (Some(rest), _) => self.versioned(Api::of_path(&path).unwrap_or(api), rest),
            (_, Some(rest)) => self.at(self.prefix(), rest),
            _ if lacks_version || path.starts_with(DEPLOYMENTS) => self.at(self.prefix(), &path),
            _ => self.beside_api(&path),
        };
        url.set_query(query);
        if has_api_version(&self.base) && !has_api_version(&url) {
            url.query_pairs_mut().extend_pairs(self.base.query_pairs());
        }
        Some(url)
    }

    fn prefix(&self) -> &str {
        self.base.path().trim_end_matches('/')
    }

    fn at(&self, prefix: &str, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{prefix}{path}"));
        url
    }
}
