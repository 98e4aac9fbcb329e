//! Binds plugins to one operation on a branch, and collects what they wrote.

use std::sync::Arc;

use parking_lot::Mutex;
use tersely_models::Purpose;
use tersely_sandbox::{Bound, Effects, Plugin, Scope};
use tersely_transcript::{Attempt, AttemptOutcome, Body, Entry, EntryId, Live};

use crate::compact::SummaryModel;
use crate::error::Result;
use crate::recall::Recall;
use crate::request::ResolvedRequest;
use crate::runtime::Lifetime;
use crate::session::Branch;
use crate::workspace::Workspace;

/// The plugins of one operation. Each is bound once, so its later calls see its earlier state.
pub(crate) struct BoundPlugins {
    live: Arc<Live>,
    history: Arc<Recall>,
    model: Option<Arc<SummaryModel>>,
    workspace: Workspace,
    bound: Mutex<Vec<Arc<Bound>>>,
}

/// What plugins wrote during an operation. It takes effect only if the operation commits.
#[derive(Default)]
pub(crate) struct PluginWrites {
    pub states: Vec<Entry>,
    pub files: PluginFiles,
}

#[derive(Default)]
pub(crate) struct PluginFiles(Vec<Effects>);

impl BoundPlugins {
    /// `horizon` is the last entry that the plugins may read.
    pub async fn new(
        branch: &Branch,
        request: &ResolvedRequest,
        live: Arc<Live>,
        horizon: Option<EntryId>,
    ) -> Result<Self> {
        Ok(Self {
            live,
            history: Arc::new(Recall::new(branch.clone(), horizon)),
            model: SummaryModel::new(branch, request, &request.summary_models, Purpose::Plugin).await?,
            workspace: Workspace::of(request, branch.key()),
            bound: Mutex::default(),
        })
    }

    pub fn bind(&self, plugin: &Arc<Plugin>) -> Arc<Bound> {
        let mut bound = self.bound.lock();
        if let Some(earlier) = bound.iter().find(|earlier| earlier.plugin().source() == plugin.source()) {
            return earlier.clone();
        }
        let new = Arc::new(plugin.bind(Scope {
            state: self.live.state(&state_type(plugin.id())).cloned(),
            model: self.model.clone().map(|model| model as _),
            history: self.history.clone(),
            workspace: self.workspace.folder().into(),
        }));
        bound.push(new.clone());
        new
    }

    /// Keeps a draft from the branches that lack the pins and state which its authors were given.
    pub fn confine(&self, draft: &mut Entry) {
        let states: Vec<_> = self.bound.lock().iter().map(|bound| state_type(bound.plugin().id())).collect();
        if let (Body::Compaction(compaction), Some(anchor)) = (&mut draft.body, &draft.anchor_id)
            && let Some(provenance) = &mut compaction.provenance
        {
            provenance.requires = self.live.last_influence(anchor, &states);
        }
    }

    /// Takes what was written, except by a plugin whose answer was refused.
    ///
    /// A state that has changed on the branch since the plugin was given it is left out too: the
    /// plugin's events have moved it on, and their updates must not be lost.
    pub fn take_writes(&self, now: &Live, attempts: &[Attempt]) -> PluginWrites {
        let was_refused = |id: &str| {
            let last = attempts.iter().rfind(|attempt| attempt.provider == id);
            last.is_some_and(|attempt| attempt.outcome == AttemptOutcome::Failed)
        };
        let mut writes = PluginWrites::default();
        for bound in self.bound.lock().iter().filter(|bound| !was_refused(bound.plugin().id())) {
            let (mut effects, kind) = (bound.take_effects(), state_type(bound.plugin().id()));
            let given = self.live.state(&kind);
            if let Some(state) = effects.state.take().filter(|state| given != Some(state) && given == now.state(&kind))
            {
                writes.states.push(Entry::new(Body::custom(kind, state)));
            }
            writes.files.0.extend(Some(effects).filter(|effects| !effects.files.is_empty()));
        }
        writes
    }
}

impl PluginFiles {
    pub async fn write(self, lifetime: Lifetime) {
        if self.0.is_empty() || lifetime == Lifetime::Scratch {
            return;
        }
        let written = tokio::task::spawn_blocking(move || self.0.iter().try_for_each(Effects::write_files));
        if let Ok(Err(error)) = written.await {
            tracing::warn!(%error, "a plugin's file could not be written to the workspace");
        }
    }
}

/// Prefixed, so that no plugin's id can pass for Tersely's own entries.
fn state_type(plugin: &str) -> String {
    format!("plugin:{plugin}")
}
