//! Finds the address at the proxy that stands for a client's base URL.
//!
//! A request must end up where it would have gone without Tersely, since it carries a key for that host.
//! So a base URL has a route only if a configured provider has that address.

use std::fmt;
use std::net::SocketAddr;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use tersely_gateway::config::Config;
use tersely_gateway::{GatewayError, SessionKey};
use tersely_models::Models;

use crate::client::escape;

const VERSION: &str = "/v1";

pub struct Proxy {
    config: Config,
    models: Models,
    origin: String,
    session: Option<String>,
}

#[derive(Clone)]
pub struct Route {
    origin: String,
    provider: String,
    /// The provider for a subscription's token, if that is another.
    pub plan: Option<String>,
    /// The size at which the client would compact if it were left alone.
    pub threshold: Option<u32>,
    session: Option<String>,
    /// Whether the client expects the API's version in its base URL.
    pub is_versioned: bool,
}

impl Proxy {
    pub fn new(config: Config, address: SocketAddr, session: Option<String>) -> Result<Self> {
        let models = Models::new(config.models.clone()).map_err(GatewayError::from)?;
        Ok(Self { config, models, origin: format!("http://{address}"), session })
    }

    pub fn origin(&self) -> &str {
        &self.origin
    }

    /// For a client that has `base_url`, or else would call the provider `default`.
    pub fn route(&self, base_url: Option<&str>, default: &str) -> Option<Route> {
        let to = |provider: &str, is_versioned| Route {
            origin: self.origin.clone(),
            provider: provider.into(),
            plan: None,
            threshold: None,
            session: self.session.clone(),
            is_versioned,
        };
        // Anthropic's clients add the version themselves.
        let Some(url) = base_url else {
            return self.models.has_provider(default).then(|| to(default, default != "anthropic"));
        };
        let is_versioned = url.trim().trim_end_matches('/').ends_with(VERSION);
        let Some(segment) = self.segment_of(url) else {
            return Some(to(self.models.provider_at(url, default)?, is_versioned));
        };
        let (address, session) = segment.split_once('@').map_or((&*segment, None), |(rest, name)| (rest, Some(name)));
        let option = |name| address.split(';').skip(1).find_map(|option| option.strip_prefix(name));
        Some(Route {
            plan: option("plan=").map(str::to_owned),
            threshold: option("threshold=").and_then(|tokens| tokens.parse().ok()),
            session: self.session.clone().or(session.map(str::to_owned)),
            ..to(address.split(';').next()?, is_versioned)
        })
    }

    /// Whether Tersely compacts whichever model is asked for on this route.
    pub fn compacts(&self, route: &Route) -> bool {
        let providers: Vec<_> = std::iter::once(&route.provider).chain(&route.plan).collect();
        let Ok(key) = SessionKey::of_proxy(&route.provider, "") else { return false };
        let agent = self.config.agent(key.agent());
        let is_on_route = |model: &&String| providers.iter().any(|id| model.starts_with(&format!("{id}/")));
        agent.compaction.enabled
            && agent.models.keys().filter(is_on_route).all(|model| agent.compaction_for(Some(model)).enabled)
    }

    /// What follows `/proxy/`, if `url` leads to this proxy already.
    fn segment_of(&self, url: &str) -> Option<String> {
        let url = url.trim().replacen("://localhost:", "://127.0.0.1:", 1);
        let segment = url.strip_prefix(&self.origin)?.strip_prefix("/proxy/")?.split('/').next()?;
        Some(percent_decode_str(segment).decode_utf8_lossy().into_owned())
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/proxy/{}", self.origin, escape(&self.provider))?;
        self.plan.iter().try_for_each(|provider| write!(f, ";plan={}", escape(provider)))?;
        self.threshold.iter().try_for_each(|tokens| write!(f, ";threshold={tokens}"))?;
        self.session.iter().try_for_each(|name| write!(f, "@{}", escape(name)))?;
        f.write_str(if self.is_versioned { VERSION } else { "" })
    }
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
