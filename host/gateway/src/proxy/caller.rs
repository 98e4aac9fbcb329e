//! Who is calling the proxy: whose key the request goes on with, and which session it belongs to.

use http::HeaderMap;
use tersely_formats::wire::{Api, Inbound};
use tersely_models::{KEY_HEADERS, Models};

use super::{ProxyRequest, matching};
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result, SessionKey};

pub const SESSION_HEADER: &str = "x-tersely-session";
const TOKEN_HEADER: &str = "x-tersely-token";
/// Those of Claude Code, and of Codex and pi.
const CLIENT_SESSION_HEADERS: [&str; 3] = ["x-claude-code-session-id", "session-id", "session_id"];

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

    /// A caller that names its session has one by that name. Any other has one for each opening
    /// message, under its client's own session id or else its key.
    pub(super) fn proxy_key(&self, request: &ProxyRequest, inbound: &Inbound) -> Result<SessionKey> {
        let ProxyRequest { provider, headers, .. } = request;
        if let Some(name) = text(headers, SESSION_HEADER) {
            return SessionKey::of_proxy(provider, name);
        }
        let own_id = CLIENT_SESSION_HEADERS.into_iter().find_map(|name| text(headers, name));
        let caller = own_id.or(inbound.client_session()).map_or_else(|| keys(headers).collect(), str::to_owned);
        let caller = matching::short(&self.salted(caller.as_bytes()));
        let opening = inbound.decode(0).map_err(unreadable)?;
        let opening = opening.first().map(|message| matching::chain(None, message)).unwrap_or_default();
        SessionKey::of_proxy(provider, &format!("{caller}:{opening:.6}"))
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
        let target = models.target(&format!("{}/{}", request.provider, inbound.model()))?.with_api(api);
        let target = match payer {
            Payer::Configured => target,
            Payer::Caller => target.with_credentials(request.headers.clone()),
            Payer::Subscription => target.with_credentials(HeaderMap::new()),
        };
        let mut setting = self.setting(key, Some(target), inbound.fixed_tokens(), inbound.max_output()).await?;
        match (payer, setting.summarisers.pop()) {
            (Payer::Subscription, Some(own)) if setting.compaction.model.is_none() || !own.has_credentials() => {}
            // A cheaper model of the same provider needs no second key.
            (Payer::Caller, Some(own)) if own.provider() == request.provider && !own.has_credentials() => {
                setting.summarisers.push(own.with_credentials(request.headers.clone()));
            }
            (_, own) => setting.summarisers.extend(own),
        }
        Ok(setting)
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

fn text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim).filter(|text| !text.is_empty())
}

/// Each key that the request shows, without its scheme.
fn keys(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = KEY_HEADERS.iter().flat_map(|name| headers.get_all(*name));
    values.filter_map(|value| value.to_str().ok()?.split_whitespace().next_back())
}
