//! Forwards a request with a context that fits.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use http::Method;
use tersely_engine::context::{Pipeline, Prepared};
use tersely_engine::exchange::{Exchanged, Sender, exchange};
use tersely_engine::mirror::MirroredRequest;
use tersely_engine::request::{Payer, ResolvedRequest};
use tersely_engine::settings::CurrentSettings;
use tersely_engine::{Engine, EngineError, Result};
use tersely_formats::harness::request::RequestPurpose;
use tersely_formats::wire::{Api, Inbound, Refusal};

use super::caller::{Caller, payer};
use super::session::Admission;
use super::threads::Threads;
use super::upstream::{ProxyRequest, ProxyResponse, Upstream};
use crate::token::{Token, header_text};

#[derive(Clone)]
pub struct Proxy(Arc<Parts>);

struct Parts {
    entrance: Admission,
    pipeline: Pipeline,
    settings: CurrentSettings,
    requests: AtomicU64,
    unmanaged: AtomicU64,
}

impl Proxy {
    pub(crate) fn new(engine: &Engine, settings: CurrentSettings, token: Token, threads: Arc<Threads>) -> Self {
        let entrance = Admission { sessions: engine.sessions.clone(), mirror: engine.mirror.clone(), token, threads };
        Self(Arc::new(Parts {
            entrance,
            pipeline: engine.pipeline.clone(),
            settings,
            requests: 0.into(),
            unmanaged: 0.into(),
        }))
    }

    pub(crate) fn requests(&self) -> u64 {
        self.0.requests.load(Relaxed)
    }

    /// Those that were forwarded without managing their context.
    pub(crate) fn unmanaged_requests(&self) -> u64 {
        self.0.unmanaged.load(Relaxed)
    }

    pub async fn forward(&self, mut request: ProxyRequest) -> Result<ProxyResponse> {
        self.0.requests.fetch_add(1, Relaxed);
        let (payer, settings) = (payer(&self.0.entrance.token, &request.headers), self.0.settings.get());
        if payer == Payer::Subscription {
            request.redirect_to_plan();
        }
        let upstream = Upstream { settings, request: &request, payer };
        let path = request.path_and_query.split('?').next().unwrap_or_default();
        let is_known = request.method == Method::POST && upstream.settings.models.has_provider(&request.provider);
        let api = Api::of_path(path).filter(|_| is_known);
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
        self.0.unmanaged.fetch_add(1, Relaxed);
        upstream.send(None).await
    }

    /// The outer error means that nothing was sent; the inner result is the client's answer.
    async fn manage(&self, api: Api, inbound: &Inbound<'_>, upstream: &Upstream<'_>) -> Result<Result<ProxyResponse>> {
        let headers = |name: &str| header_text(&upstream.request.headers, name);
        let caller = Caller::of(&self.0.entrance.token, upstream.request, &headers, inbound)?;
        // It would only add a session to the list.
        if caller.client.as_ref().is_some_and(|client| client.purpose == RequestPurpose::Detached) {
            return Ok(upstream.send(None).await);
        }
        let spec = caller.spec(&upstream.settings.models, upstream.request, upstream.payer, api, inbound)?;
        let request = ResolvedRequest::new(upstream.settings.clone(), &caller.key, spec).await?;
        let (mirrored, unanswered) = self.0.entrance.enter(&caller, inbound, &request).await?;

        let mut forward = Forward { upstream, api, inbound, mirrored: &mirrored, refused: None };
        let exchanged = exchange(&self.0.pipeline, mirrored.branch(), request, &mut forward).await;
        let (answer, request, estimate) = match (exchanged, forward.refused) {
            (Ok(Exchanged { answer: Ok(Some(answer)), request, estimate }), _) => (answer, request, estimate),
            (Ok(Exchanged { answer: Err(error), .. }), _) => return Ok(Err(error)),
            // Only Tersely can say that a hook stood in the way.
            (Err(error @ EngineError::Overflow { by_hook: true, .. }), _) => return Ok(Err(error)),
            (_, Some(refusal)) => return Ok(Ok(refusal)),
            (failed, None) => return Err(failed.err().unwrap_or(EngineError::Aborted)),
        };
        let parts = self.0.clone();
        Ok(Ok(answer.tapped(api, move |reply| {
            if let Some(unanswered) = unanswered {
                parts.entrance.threads.answer(unanswered, &reply);
            }
            parts.entrance.mirror.record_reply(mirrored, request, estimate, reply);
        })))
    }
}

struct Forward<'a> {
    upstream: &'a Upstream<'a>,
    api: Api,
    inbound: &'a Inbound<'a>,
    mirrored: &'a MirroredRequest,
    /// The provider's last refusal, for the client if recovery fails.
    refused: Option<ProxyResponse>,
}

impl Sender for Forward<'_> {
    /// None after a refusal.
    type Answer = Result<Option<ProxyResponse>>;

    async fn send(
        &mut self,
        prepared: &Prepared,
        _: &ResolvedRequest,
        without_thinking: bool,
    ) -> (Self::Answer, Option<Refusal>) {
        let rebuild = || self.inbound.rebuild(&self.mirrored.pieces(&prepared.view), without_thinking).into();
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
