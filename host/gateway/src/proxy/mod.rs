//! The proxy: manages the context of a client that sends its whole history each time.
//!
//! It must never be the reason that a request fails. What it cannot read or store goes upstream
//! as it came.

mod matching;
mod splice;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::{HeaderMap, Method, header};
use tersely_formats::wire::{Api, Inbound, Refusal};
use tersely_models::ReplyTap;
use tersely_transcript::{EntryId, Message};

pub(crate) use matching::Matches;
use upstream::Upstream;
pub use upstream::{ProxyRequest, ProxyResponse};

use crate::branch::Branch;
use crate::context::Prepared;
use crate::exchange::{Exchanged, Sender, account_for};
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result, SessionKey};

const CREDENTIAL_HEADERS: [&str; 3] = ["authorization", "x-api-key", "api-key"];
/// Those of Claude Code and Codex.
const CLIENT_SESSION_HEADERS: [&str; 3] = ["x-claude-code-session-id", "session_id", "session-id"];
pub const SESSION_HEADER: &str = "x-tersely-session";

struct Forward<'a> {
    upstream: &'a Upstream<'a>,
    request: &'a Inbound<'a>,
    groups: Vec<Arc<[EntryId]>>,
    /// The provider's last refusal, for the client if recovery fails.
    refused: Option<ProxyResponse>,
}

impl Sender for Forward<'_> {
    /// None after a refusal.
    type Answer = Result<Option<ProxyResponse>>;

    async fn send(&mut self, prepared: &Prepared, without_thinking: bool) -> (Self::Answer, Option<Refusal>) {
        let rebuild = || self.request.rebuild(&splice::pieces(&prepared.view, &self.groups), without_thinking).into();
        let mut response = match self.upstream.send((prepared.view.rewritten || without_thinking).then(rebuild)).await {
            Ok(response) => response,
            Err(error) => return (Err(error), None),
        };
        match response.refusal().await {
            None => (Ok(Some(response)), None),
            refusal => {
                self.refused = Some(response);
                (Ok(None), refusal)
            }
        }
    }
}

impl Gateway {
    pub async fn proxy(self: &Arc<Self>, request: ProxyRequest) -> Result<ProxyResponse> {
        self.counters.proxied.fetch_add(1, Relaxed);
        let uses_configured_key = credentials(&request.headers).any(|shown| self.is_token(shown));
        let upstream = Upstream { models: self.models(), request: &request, uses_configured_key };
        let path = request.path_and_query.split('?').next().unwrap_or_default();
        let api = Api::of_path(path)
            .filter(|_| request.method == Method::POST && upstream.models.has_provider(&request.provider));
        let inbound =
            api.zip(request.decoded.as_ref()).and_then(|(api, body)| Some((api, Inbound::parse(api, body).ok()?)));

        if let Some((api, inbound)) =
            inbound.filter(|(_, inbound)| inbound.groups() > 0 && !inbound.uses_server_history())
        {
            match self.manage(api, &inbound, &upstream).await {
                Ok(answer) => return answer,
                Err(error) => tracing::warn!(kind = ?error.kind(), "a request was forwarded unmanaged"),
            }
        }
        self.counters.unmanaged.fetch_add(1, Relaxed);
        upstream.send(None).await
    }

    /// Whether a request to the proxy shows the daemon's token.
    pub fn shows_token(&self, headers: &HeaderMap) -> bool {
        let own = headers.get("x-tersely-token").and_then(|value| value.to_str().ok());
        credentials(headers).chain(own).any(|shown| self.is_token(shown))
    }

    /// The outer error means that nothing was sent; the inner result is the client's answer.
    async fn manage(
        self: &Arc<Self>,
        api: Api,
        request: &Inbound<'_>,
        upstream: &Upstream<'_>,
    ) -> Result<Result<ProxyResponse>> {
        let ProxyRequest { provider, headers, .. } = upstream.request;
        let key = self.proxy_key(provider, headers, request)?;
        let mut target = upstream.models.target(&format!("{provider}/{}", request.model()))?.with_api(api);
        if !upstream.uses_configured_key {
            target = target.with_credentials(headers.clone());
        }
        let mut setting = self.setting(&key, Some(target), request.fixed_tokens(), request.max_output()).await?;
        if setting.compaction.model.is_none() && is_subscription(headers) {
            setting.summarisers.clear();
        }

        let session = self.session_slot(&key)?;
        let mut locked = session.lock_or_create().await?;
        let is_start = locked.leaf.is_none();
        let matched = matching::match_history(&session, &mut locked, request).await?;
        drop(locked);
        let tip = matched.groups.last().and_then(|ids| ids.last()).cloned().unwrap_or_default();
        let branch = Branch::at(session.clone(), tip.clone());
        self.notify_added(&branch, &setting, &matched.added, is_start).await?;

        let mut forward = Forward { upstream, request, groups: matched.groups, refused: None };
        let (answer, sent) = match (self.exchange(&branch, &mut setting, &mut forward).await, forward.refused) {
            (Ok(Exchanged { answer: Ok(Some(answer)), prepared }), _) => (answer, prepared.view.tokens()),
            (Ok(Exchanged { answer: Err(error), .. }), _) => return Ok(Err(error)),
            // Only Tersely can say that a hook stood in the way.
            (Err(error @ GatewayError::Overflow { by_hook: true, .. }), _) => return Ok(Err(error)),
            (_, Some(refusal)) => return Ok(Ok(refusal)),
            (failed, None) => return Err(failed.err().unwrap_or(GatewayError::Aborted)),
        };
        let content_type = answer.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let (tap, gateway) = (ReplyTap::new(api, content_type.unwrap_or_default()), self.clone());
        Ok(Ok(answer.tapped(tap, move |reply| {
            let record = gateway.clone().record_reply(branch, tip, setting, sent, reply);
            // The client's next request brings the reply again if this fails.
            gateway.tasks.spawn(record);
        })))
    }

    async fn record_reply(
        self: Arc<Self>,
        branch: Branch,
        tip: EntryId,
        setting: Setting,
        sent: u32,
        mut reply: Message,
    ) -> Result<()> {
        let mut locked = branch.lock().await?;
        account_for(&mut locked.row, &setting, sent, &reply);
        locked.row.last_activity_at = Some(self.now());
        (reply.provider, reply.model) = (locked.row.model_provider.clone(), locked.row.model.clone());
        let added = matching::match_reply(&branch.session, &mut locked, tip, reply).await?;
        drop(locked);
        let Some(reply) = added.last() else { return Ok(()) };
        let branch = Branch::at(branch.session.clone(), reply.id.clone());
        branch.abortable(self.notify_added(&branch, &setting, &added, false)).await
    }

    /// A caller that names its session has one by that name. Any other has one for each opening
    /// message, under its client's own session id or else its credential.
    fn proxy_key(&self, provider: &str, headers: &HeaderMap, request: &Inbound) -> Result<SessionKey> {
        let header = |name: &str| headers.get(name)?.to_str().ok();
        if let Some(name) = header(SESSION_HEADER) {
            return SessionKey::parse(&format!("proxy:{provider}:{name}"));
        }
        let own_id = CLIENT_SESSION_HEADERS.into_iter().find_map(header).or(request.client_session());
        let caller = own_id.map_or_else(|| credentials(headers).collect(), str::to_owned);
        let opening = request.decode(0).map_err(|cause| GatewayError::invalid(cause.to_string(), ""))?;
        let opening = opening.first().map(|message| matching::chain(None, message)).unwrap_or_default();
        let caller = matching::short(&self.salted(caller.as_bytes()));
        SessionKey::parse(&format!("proxy:{provider}:{caller}:{opening:.6}"))
    }
}

fn credentials(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let values = CREDENTIAL_HEADERS.iter().filter_map(|name| headers.get(*name)?.to_str().ok());
    values.map(|value| value.trim().rsplit(' ').next().unwrap_or_default())
}

/// A token from a Claude or ChatGPT plan is for that vendor's own client, so it is only forwarded.
fn is_subscription(headers: &HeaderMap) -> bool {
    headers.contains_key("chatgpt-account-id") || credentials(headers).any(|token| token.starts_with("sk-ant-oat"))
}
