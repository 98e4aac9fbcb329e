//! Who is calling the proxy: whose key the request goes on with, and which session it belongs to.

use http::HeaderMap;
use tersely_engine::mirror::{message_id, unreadable_message};
use tersely_engine::request::{Demand, Payer, RequestSpec};
use tersely_engine::{Result, SessionKey};
use tersely_formats::harness::request::{Client, Headers, identify};
use tersely_formats::wire::{Api, Inbound};
use tersely_models::{Models, Route};

use super::upstream::ProxyRequest;
use crate::token::{Token, header_text, shown_keys};

pub const SESSION_HEADER: &str = "x-tersely-session";
/// The provider that takes the request instead if it carries a subscription's token.
pub const PLAN_HEADER: &str = "x-tersely-plan";
/// The size at which the client would compact if it were left alone.
pub const THRESHOLD_HEADER: &str = "x-tersely-threshold";
/// Those in which a client that is no known agent may give its own id for a conversation.
const CLIENT_SESSION_HEADERS: [&str; 2] = ["session-id", "session_id"];

pub(super) struct Caller<'a> {
    pub key: SessionKey,
    pub names_session: bool,
    pub client: Option<Client<'a>>,
    pub compacts_at: Option<u32>,
}

pub(super) fn payer(token: &Token, headers: &HeaderMap) -> Payer {
    let keys = || shown_keys(headers);
    if keys().any(|key| token.matches(key)) || (keys().count() == 0 && token.is_shown(headers)) {
        Payer::Configured
    } else if headers.contains_key("chatgpt-account-id") || keys().any(|key| key.starts_with("sk-ant-oat")) {
        Payer::Subscription
    } else {
        Payer::Caller
    }
}

impl<'a> Caller<'a> {
    pub fn of(token: &Token, request: &ProxyRequest, headers: Headers<'a>, inbound: &Inbound) -> Result<Self> {
        let (given_name, client) = (headers(SESSION_HEADER), identify(headers, inbound));
        let name = match (given_name, &client) {
            (Some(name), _) => name.to_owned(),
            (None, Some(client)) => token.tag(client.conversation),
            (None, None) => name_by_opening(token, &request.headers, inbound)?,
        };
        let stated = headers(THRESHOLD_HEADER).and_then(|tokens| tokens.parse().ok()).filter(|&tokens| tokens > 0);
        Ok(Self {
            key: SessionKey::of_proxy(&request.provider, &name)?,
            names_session: given_name.is_some(),
            compacts_at: stated.or(client.as_ref().and_then(|client| client.compacts_at)),
            client,
        })
    }

    /// The request's own model, with the credentials that Tersely's own calls may use.
    pub fn spec(
        &self,
        models: &Models,
        request: &ProxyRequest,
        payer: Payer,
        api: Api,
        inbound: &Inbound,
    ) -> Result<RequestSpec> {
        let route = Route::of(&request.path_and_query, &request.headers);
        let id = Some(inbound.model()).filter(|id| !id.is_empty()).or(route.deployment()).unwrap_or_default();
        let model = models.target(&format!("{}/{id}", request.provider))?.with_api(api).with_route(route);
        let model = match payer {
            Payer::Configured => model,
            Payer::Caller => model.with_credentials(request.headers.clone()),
            Payer::Subscription => model.with_credentials(request.headers.clone()).withholding_credentials(),
        };
        let demand = Demand {
            max_output: inbound.max_output(),
            thinking: inbound.thinking_level(),
            client_threshold: self.compacts_at,
        };
        Ok(RequestSpec { model: Some(model), payer, demand, fixed: inbound.fixed_tokens(), ..RequestSpec::default() })
    }
}

/// An unknown client has a session for each opening message, under its own session id or else its key.
fn name_by_opening(token: &Token, headers: &HeaderMap, inbound: &Inbound) -> Result<String> {
    let own_id = CLIENT_SESSION_HEADERS.into_iter().find_map(|name| header_text(headers, name));
    let caller = own_id.or(inbound.client_session()).map_or_else(|| shown_keys(headers).collect(), str::to_owned);
    let opening = inbound.decode(0).map_err(unreadable_message)?;
    let opening = opening.first().map(|message| message_id(None, message)).unwrap_or_default();
    Ok(format!("{}:{opening:.6}", token.tag(&caller)))
}

impl ProxyRequest {
    /// Codex takes one base URL, but by default sends an API key to one host and a ChatGPT token to another.
    pub(super) fn redirect_to_plan(&mut self) {
        let Some(provider) = header_text(&self.headers, PLAN_HEADER) else { return };
        self.provider = provider.to_owned();
        if let Some(unversioned) = self.path_and_query.strip_prefix("/v1/") {
            self.path_and_query = format!("/{unversioned}");
        }
    }
}
