//! The proxy: manages the context of a client that sends its whole history each time.
//!
//! It must never be the reason that a request fails. What it cannot read or store goes upstream
//! as it came.

mod caller;
mod matching;
mod session;
mod splice;
mod threads;
mod upstream;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use http::Method;
use tersely_formats::harness::request::RequestPurpose;
use tersely_formats::wire::{Api, Inbound, Refusal};
use tersely_store::Row;
use tersely_transcript::{EntryId, Message};

use caller::Payer;
pub use caller::{PLAN_HEADER, SESSION_HEADER, THRESHOLD_HEADER};
pub(crate) use matching::Matches;
use session::{Entered, Standing};
use threads::Unanswered;
pub(crate) use threads::{Place, Threads};
use upstream::Upstream;
pub use upstream::{ProxyRequest, ProxyResponse};

use crate::branch::Branch;
use crate::context::Prepared;
use crate::exchange::{Exchanged, Sender, account_for};
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result};

struct Forward<'a> {
    upstream: &'a Upstream<'a>,
    api: Api,
    request: &'a Inbound<'a>,
    groups: Vec<Arc<[EntryId]>>,
    /// The provider's last refusal, for the client if recovery fails.
    refused: Option<ProxyResponse>,
}

impl Sender for Forward<'_> {
    /// None after a refusal.
    type Answer = Result<Option<ProxyResponse>>;

    async fn send(
        &mut self,
        prepared: &Prepared,
        _: &Setting,
        without_thinking: bool,
    ) -> (Self::Answer, Option<Refusal>) {
        let rebuild = || self.request.rebuild(&splice::pieces(&prepared.view, &self.groups), without_thinking).into();
        let mut response = match self.upstream.send((prepared.view.rewritten || without_thinking).then(rebuild)).await {
            Ok(response) => response,
            Err(error) => return (Err(error), None),
        };
        match response.refusal(self.api).await {
            None => (Ok(Some(response)), None),
            refusal => {
                self.refused = Some(response);
                (Ok(None), refusal)
            }
        }
    }
}

/// A request that the provider has begun to answer.
struct Sent {
    branch: Branch,
    tip: EntryId,
    setting: Setting,
    /// The estimate of its messages.
    tokens: u32,
    standing: Standing,
    unanswered: Option<Unanswered>,
}

impl Gateway {
    pub async fn proxy(self: &Arc<Self>, mut request: ProxyRequest) -> Result<ProxyResponse> {
        self.counters.proxied.fetch_add(1, Relaxed);
        let payer = self.payer(&request.headers);
        if payer == Payer::Subscription {
            request.redirect_to_plan();
        }
        let uses_configured_key = payer == Payer::Configured;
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
                Err(error) => tracing::warn!("a request was forwarded unmanaged: {error}; {}", error.hint()),
            }
        }
        self.counters.unmanaged.fetch_add(1, Relaxed);
        upstream.send(None).await
    }

    /// The outer error means that nothing was sent; the inner result is the client's answer.
    async fn manage(
        self: &Arc<Self>,
        api: Api,
        request: &Inbound<'_>,
        upstream: &Upstream<'_>,
    ) -> Result<Result<ProxyResponse>> {
        let headers = |name: &str| caller::text(&upstream.request.headers, name);
        let caller = self.caller(upstream.request, &headers, request)?;
        // It would only add a session to the list.
        if caller.client.as_ref().is_some_and(|client| client.purpose == RequestPurpose::Detached) {
            return Ok(upstream.send(None).await);
        }
        let mut setting = self.proxy_setting(&caller.key, upstream.request, (api, request), &upstream.models).await?;
        setting.compact_before(caller.compacts_at);

        let Entered { branch, matched, standing, unanswered } = self.enter(&caller, request, &mut setting).await?;
        let tip = matched.tip();
        if standing != Standing::Aside {
            let is_start = matched.added.first().is_some_and(|first| first.parent_id.is_none());
            self.notify_added(&branch, &setting, &matched.added, is_start).await?;
        }

        let mut forward = Forward { upstream, api, request, groups: matched.groups, refused: None };
        let (answer, tokens) = match (self.exchange(&branch, &mut setting, &mut forward).await, forward.refused) {
            (Ok(Exchanged { answer: Ok(Some(answer)), prepared }), _) => (answer, prepared.estimate()),
            (Ok(Exchanged { answer: Err(error), .. }), _) => return Ok(Err(error)),
            // Only Tersely can say that a hook stood in the way.
            (Err(error @ GatewayError::Overflow { by_hook: true, .. }), _) => return Ok(Err(error)),
            (_, Some(refusal)) => return Ok(Ok(refusal)),
            (failed, None) => return Err(failed.err().unwrap_or(GatewayError::Aborted)),
        };
        let (gateway, sent) = (self.clone(), Sent { branch, tip, setting, tokens, standing, unanswered });
        // The client's next request brings the reply again if this fails.
        Ok(Ok(answer.tapped(api, move |reply| drop(gateway.tasks.spawn(gateway.clone().record_reply(sent, reply))))))
    }

    async fn record_reply(self: Arc<Self>, sent: Sent, mut reply: Message) -> Result<()> {
        let Sent { branch, tip, setting, tokens, standing, unanswered } = sent;
        if let Some(request) = unanswered {
            self.threads.answer(request, &reply);
        }
        let mut locked = branch.lock().await?;
        if standing == Standing::Main {
            account_for(&mut locked.row, &setting, tokens, &reply);
            locked.row.last_activity_at = Some(self.now());
        } else {
            // Only the setting's own calibration learns from it.
            account_for(&mut Row::default(), &setting, tokens, &reply);
        }
        let model = setting.model.as_ref().map(|model| (model.provider().to_owned(), model.id().to_owned()));
        (reply.provider, reply.model) = model.unzip();
        let added = matching::match_reply(&branch.session, &mut locked, tip, reply, standing == Standing::Main).await?;
        drop(locked);
        let Some(reply) = added.last().filter(|_| standing != Standing::Aside) else { return Ok(()) };
        let branch = Branch::at(branch.session.clone(), reply.id.clone());
        branch.abortable(self.notify_added(&branch, &setting, &added, false)).await
    }
}
