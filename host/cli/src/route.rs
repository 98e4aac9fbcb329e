//! Finds the address at the proxy that stands for a client's base URL.
//!
//! A request must end up where it would have gone without Tersely, since it carries a key for that host.
//! So a base URL has a route only if a configured provider has that address. A client that has none
//! gets the provider of its API's name, wherever the user has pointed that.

use std::fmt;
use std::net::SocketAddr;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use tersely_engine::{EngineError, SessionKey};
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tersely_models::Models;

use crate::client::escape;

const VERSION: &str = "/v1";
/// The hosts that skip an HTTP proxy. Programs differ in which of the two they prefer.
pub const NO_PROXY: [&str; 2] = ["no_proxy", "NO_PROXY"];

pub struct Proxy {
    config: Config,
    models: Models,
    pub address: SocketAddr,
    session: Option<String>,
}

#[derive(Clone)]
pub struct Route {
    pub address: SocketAddr,
    pub provider: String,
    /// The provider for a subscription's token, if that is another.
    pub plan: Option<String>,
    /// The size at which the client would compact if it were left alone.
    pub threshold: Option<u32>,
    pub session: Option<String>,
    /// Whether the client expects the API's version in its base URL.
    pub is_versioned: bool,
}

impl Proxy {
    pub fn new(config: Config, address: SocketAddr, session: Option<String>) -> Result<Self> {
        let models = Models::new(config.models.clone()).map_err(EngineError::from)?;
        Ok(Self { config, models, address, session })
    }

    pub fn has_provider(&self, id: &str) -> bool {
        self.models.has_provider(id)
    }

    /// For a client that has `base_url`, or else would call the provider `default`.
    pub fn route(&self, base_url: Option<&str>, default: &str) -> Option<Route> {
        let to = |provider: &str, is_versioned| Route {
            address: self.address,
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
        match Route::parse(url).filter(|route| route.address == self.address) {
            Some(route) => Some(Route { session: self.session.clone().or(route.session), ..route }),
            None => Some(to(self.models.provider_at(url, default)?, ends_with_version(url))),
        }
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

    /// Where a route leads, for people. A URL's path is left out, as it can hold a key.
    pub fn destination(&self, route: &Route) -> String {
        let host = configured_url(&self.config, route).and_then(|url| Some(url.split('/').nth(2)?.to_owned()));
        format!("the provider `{}`{}", route.provider, host.map(|host| format!(" at {host}")).unwrap_or_default())
    }

    /// The hosts in a client's two [`NO_PROXY`] lists, and the daemon's. Plain HTTP to the daemon
    /// must not go out through a company's proxy, keys and all.
    pub fn no_proxy(&self, value: impl Fn(&str) -> Option<String>) -> String {
        let (own, daemon) = (NO_PROXY.map(|name| value(name).unwrap_or_default()), self.address.ip().to_string());
        let mut list = Vec::new();
        for host in own.iter().flat_map(|own| hosts(own)).chain([&*daemon]) {
            if !list.contains(&host) {
                list.push(host);
            }
        }
        // To many programs it means every host only when it stands alone.
        if list.contains(&"*") { "*".into() } else { list.join(",") }
    }
}

impl Route {
    /// None unless the URL has the shape of an address at a proxy of Tersely's.
    pub fn parse(url: &str) -> Option<Self> {
        let url = url.trim().replacen("://localhost:", "://127.0.0.1:", 1);
        let (address, path) = url.strip_prefix("http://")?.split_once("/proxy/")?;
        let segment = percent_decode_str(path.split('/').next()?).decode_utf8_lossy();
        let (target, session) = segment.split_once('@').map_or((&*segment, None), |(rest, name)| (rest, Some(name)));
        let option = |name| target.split(';').skip(1).find_map(|option| option.strip_prefix(name));
        Some(Self {
            address: address.parse().ok()?,
            provider: target.split(';').next()?.into(),
            plan: option("plan=").map(str::to_owned),
            threshold: option("threshold=").and_then(|tokens| tokens.parse().ok()),
            session: session.map(str::to_owned),
            is_versioned: ends_with_version(&url),
        })
    }
}

impl fmt::Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "http://{}/proxy/{}", self.address, escape(&self.provider))?;
        self.plan.iter().try_for_each(|provider| write!(f, ";plan={}", escape(provider)))?;
        self.threshold.iter().try_for_each(|tokens| write!(f, ";threshold={tokens}"))?;
        self.session.iter().try_for_each(|name| write!(f, "@{}", escape(name)))?;
        f.write_str(if self.is_versioned { VERSION } else { "" })
    }
}

/// The base URL that the user has given a route's provider, in the form that the route's client expects.
pub fn configured_url(config: &Config, route: &Route) -> Option<String> {
    let url = config.models.providers.get(&route.provider)?.base_url.as_deref()?.trim_end_matches('/');
    Some(format!("{}{}", url.trim_end_matches(VERSION), if route.is_versioned { VERSION } else { "" }))
}

pub fn add_provider_hint(home: &Home, api: &str) -> String {
    format!(
        "add it to `models.providers` in {}:\n  \
         {{ models: {{ providers: {{ mine: {{ baseUrl: \"THAT ADDRESS\", api: \"{api}\" }} }} }} }}",
        home.config().display()
    )
}

pub fn has_http_proxy() -> bool {
    let is_set = |name: &str| variable(name).or_else(|| variable(&name.to_uppercase())).is_some();
    ["http_proxy", "https_proxy", "all_proxy"].into_iter().any(is_set)
}

/// The entries of a [`NO_PROXY`] list.
pub fn hosts(list: &str) -> impl Iterator<Item = &str> {
    list.split([',', ' ']).filter(|host| !host.is_empty())
}

fn ends_with_version(url: &str) -> bool {
    url.trim().trim_end_matches('/').ends_with(VERSION)
}

/// An environment variable, unless it is blank.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}
