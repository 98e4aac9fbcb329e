//! Tells extensions what has happened: once, in the order stored, each call with the state that the last one left.
//!
//! News takes its place in the session's line under the same lock as the change that it is about. It is
//! then delivered by a task of its own, which holds that place from reading the state until storing it.

use std::sync::Arc;

use tersely_models::Target;
use tersely_sandbox::Registry;
use tersely_store::Pending;
use tersely_transcript::{Body, Entry};
use tokio::task::JoinHandle;

use super::bound::{BoundPlugins, PluginWrites};
use super::news::News;
use crate::error::{EngineError, Result};
use crate::request::{RequestSpec, ResolvedRequest};
use crate::runtime::{Lifetime, Tasks};
use crate::session::{Branch, Locked};
use crate::settings::CurrentSettings;

/// The request whose model an extension may use.
pub enum PluginRequest {
    Request(Arc<ResolvedRequest>),
    /// One is resolved only if there is an extension: for this model, or else the session's.
    Session(Option<Target>),
}

#[derive(Clone)]
pub(crate) struct Extensions {
    registry: Arc<Registry>,
    settings: CurrentSettings,
    tasks: Tasks,
    lifetime: Lifetime,
}

/// Resolves once the change is on disk and the extensions have heard of it. Both happen whether or not anyone waits.
pub(crate) enum Delivery {
    NotNeeded(Option<Pending<()>>),
    Running(JoinHandle<Result<()>>),
}

impl Delivery {
    pub async fn wait(self) -> Result<()> {
        match self {
            Self::NotNeeded(None) => Ok(()),
            Self::NotNeeded(Some(stored)) => Ok(stored.await?),
            Self::Running(task) => task.await.unwrap_or(Err(EngineError::Aborted)),
        }
    }
}

impl Extensions {
    pub fn new(registry: Arc<Registry>, settings: CurrentSettings, tasks: Tasks, lifetime: Lifetime) -> Self {
        Self { registry, settings, tasks, lifetime }
    }

    pub fn are_installed(&self) -> bool {
        !self.registry.extensions().is_empty()
    }

    /// If the write that is `stored` fails, no extension hears of it. An abort ends the delivery, and is no error.
    pub fn announce(
        &self,
        _under: &Locked,
        branch: &Branch,
        plugin_request: PluginRequest,
        news: News,
        stored: Option<Pending<()>>,
    ) -> Delivery {
        if !self.are_installed() {
            return Delivery::NotNeeded(stored);
        }
        let (ticket, extensions, branch) = (branch.delivery_ticket(), self.clone(), branch.clone());
        Delivery::Running(self.tasks.spawn(async move {
            Delivery::NotNeeded(stored).wait().await?;
            let delivered = branch.abortable(async {
                let _place = ticket.wait().await;
                extensions.deliver(&branch, plugin_request, news).await
            });
            match delivered.await {
                Ok(()) | Err(EngineError::Aborted) => {}
                Err(error) => tracing::warn!(key = %branch.key(), "extensions missed an event: {error}"),
            }
            Ok(())
        }))
    }

    async fn deliver(&self, branch: &Branch, plugin_request: PluginRequest, news: News) -> Result<()> {
        let (row, live) = branch.snapshot().await?;
        let events = news.into_events(&live);
        if events.is_empty() {
            return Ok(());
        }
        let request = match plugin_request {
            PluginRequest::Request(request) => request,
            PluginRequest::Session(model) => {
                let spec = RequestSpec { model, ..RequestSpec::default() };
                ResolvedRequest::lenient(self.settings.get(), branch.key(), &row, spec).await?
            }
        };
        let plugins = BoundPlugins::new(branch, &request, live.clone(), live.leaf.clone()).await?;
        let (session, extensions) = (request.session_info(branch.key(), &row.session_id), self.registry.extensions());
        let mut entries = Vec::new();
        for event in &events {
            for extension in &extensions {
                // One that fails is skipped; its report has the error.
                let Ok(messages) = plugins.bind(extension).on_event(&session, event).await else {
                    tracing::warn!(key = session.key, plugin = extension.id(), "an extension failed");
                    continue;
                };
                let bodies =
                    messages.into_iter().map(|said| Body::custom_message(extension.id(), said.text, said.display));
                entries.extend(bodies.map(Entry::new));
            }
        }
        let PluginWrites { states, files } = plugins.take_writes(&live, &[]);
        entries.extend(states);
        if !entries.is_empty() {
            branch.add(entries, Vec::new()).await?;
        }
        files.write(self.lifetime).await;
        Ok(())
    }
}
