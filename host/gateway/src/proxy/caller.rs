//! Who is calling the proxy: whose key the request goes on with, and which session it belongs to.

use http::HeaderMap;
use tersely_formats::harness::request::{Client, Headers, identify};
use tersely_formats::wire::{Api, Inbound};
use tersely_models::{KEY_HEADERS, Models, Route};

use super::{ProxyRequest, matching};
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result, SessionKey};

pub const SESSION_HEADER: &str = "x-tersely-session";
/// The provider that takes the request instead if it carries a subscription's token.
pub const PLAN_HEADER: &str = "x-tersely-plan";
/// The size at which the client would compact if it were left alone.
pub const THRESHOLD_HEADER: &str = "x-tersely-threshold";
const TOKEN_HEADER: &str = "x-tersely-token";
/// Those in which a client that is no known agent may give its own id for a conversation.
const CLIENT_SESSION_HEADERS: [&str; 2] = ["session-id", "session_id"];

pub(super) struct Caller<'a> {
    pub key: SessionKey,
    pub names_session: bool,
    pub client: Option<Client<'a>>,
    pub compacts_at: Option<u32>,
}

/// What pays for a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Payer {
    /// The caller showed the daemon's token in place of a key.
    Configured,
    /// The caller's own API key, or none.
    Caller,
    /// A token from a Claude or ChatGPT plan is for that vendor's own client, so it is only forwarded.
    Subscription,
}

impl Gateway {
    /// Whether a request shows the daemon's token, as its key or beside it.
    pub fn shows_token(&self, headers: &HeaderMap) -> bool {
        keys(headers).chain(text(headers, TOKEN_HEADER)).any(|shown| self.is_token(shown))
    }

    pub(super) fn payer(&self, headers: &HeaderMap) -> Payer {
        if keys(headers).any(|key| self.is_token(key)) || (keys(headers).count() == 0 && self.shows_token(headers)) {
            Payer::Configured
        } else if headers.contains_key("chatgpt-account-id") || keys(headers).any(|key| key.starts_with("sk-ant-oat")) {
            Payer::Subscription
        } else {
            Payer::Caller
        }
    }

    pub(super) fn caller<'a>(
        &self,
        request: &ProxyRequest,
        headers: Headers<'a>,
        inbound: &Inbound,
    ) -> Result<Caller<'a>> {
        let (given_name, client) = (headers(SESSION_HEADER), identify(headers, inbound));
        let name = match (given_name, &client) {
            (Some(name), _) => name.to_owned(),
            (None, Some(client)) => self.tag(client.conversation),
            (None, None) => self.name_by_opening(&request.headers, inbound)?,
        };
        let stated = headers(THRESHOLD_HEADER).and_then(|tokens| tokens.parse().ok()).filter(|&tokens| tokens > 0);
        Ok(Caller {
            key: SessionKey::of_proxy(&request.provider, &name)?,
            names_session: given_name.is_some(),
            compacts_at: stated.or(client.as_ref().and_then(|client| client.compacts_at)),
            client,
        })
    }

    /// An unknown client has a session for each opening message, under its own session id or else its key.
    fn name_by_opening(&self, headers: &HeaderMap, inbound: &Inbound) -> Result<String> {
        let own_id = CLIENT_SESSION_HEADERS.into_iter().find_map(|name| text(headers, name));
        let caller = own_id.or(inbound.client_session()).map_or_else(|| keys(headers).collect(), str::to_owned);
        let opening = inbound.decode(0).map_err(unreadable)?;
        let opening = opening.first().map(|message| matching::chain(None, message)).unwrap_or_default();
        Ok(format!("{}:{opening:.6}", self.tag(&caller)))
    }

    /// Stands for a caller's id or key in what is stored.
    pub(crate) fn tag(&self, secret: &str) -> String {
        matching::short(&self.salted(secret.as_bytes()))
    }

    /// The request's own model, with the credentials that Tersely's own calls may use.
    pub(super) async fn proxy_setting(
        &self,
        key: &SessionKey,
        request: &ProxyRequest,
        (api, inbound): (Api, &Inbound<'_>),
        models: &Models,
    ) -> Result<Setting> {
        let payer = self.payer(&request.headers);
        let route = Route::of(&request.path_and_query, &request.headers);
        let id = Some(inbound.model()).filter(|id| !id.is_empty()).or(route.deployment()).unwrap_or_default();
        let target = models.target(&format!("{}/{id}", request.provider))?.with_api(api).with_route(route);
        let target = match payer {
            Payer::Configured => target,
            Payer::Caller => target.with_credentials(request.headers.clone()),
            Payer::Subscription => target.with_credentials(HeaderMap::new()),
        };
        let mut setting = self.setting(key, Some(target.clone()), inbound.fixed_tokens(), inbound.max_output()).await?;
        setting.think_at(inbound.thinking_level());
        match (payer, setting.summarisers.pop()) {
            (Payer::Subscription, Some(own)) if setting.compaction.model.is_none() || !own.has_credentials() => {}
            // A cheaper model of the same provider needs no second key.
            (Payer::Caller, Some(own)) if own.provider() == request.provider && !own.has_credentials() => {
                setting.summarisers.push(own.with_credentials(request.headers.clone()).with_route_of(&target));
            }
            (Payer::Configured, Some(own)) if own.provider() == request.provider => {
                setting.summarisers.push(own.with_route_of(&target));
            }
            (_, own) => setting.summarisers.extend(own),
        }
        Ok(setting)
    }
}

impl ProxyRequest {
    /// Codex takes one base URL, but by default sends an API key to one host and a ChatGPT token to another.
    pub(super) fn redirect_to_plan(&mut self) {
        let Some(provider) = text(&self.headers, PLAN_HEADER) else { return };
        self.provider = provider.to_owned();
        if let Some(unversioned) = self.path_and_query.strip_prefix("/v1/") {
            self.path_and_query = format!("/{unversioned}");
        }
    }
}

impl SessionKey {
    /// The key of the proxy's session with this name.
    pub fn of_proxy(provider: &str, name: &str) -> Result<Self> {
        Self::parse(&format!("proxy:{provider}:{name}"))
    }
}

pub(super) fn unreadable(cause: tersely_formats::wire::WireError) -> GatewayError {
    GatewayError::invalid("a message cannot be read", cause.hint())
}

pub(super) fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim).filter(|text| !text.is_empty())
}

/// Each key that the request shows, without its scheme.
fn keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = KEY_HEADERS.iter().flat_map(|name| headers.get_all(*name));
    values.filter_map(|value| value.to_str().ok()?.split_whitespace().next_back())
}
