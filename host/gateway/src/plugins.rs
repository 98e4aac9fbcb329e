//! Binds plugins to one operation on a branch, and tells extensions what has happened.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tersely_formats::harness;
use tersely_compaction::{Brief, DIGEST, Failure, Provider, STAGES, SessionInfo, Summary};
use tersely_models::Purpose;
use tersely_sandbox::{Bound, Effects, Event, Plugin, Scope};
use tersely_transcript::{Attempt, AttemptOutcome, Body, Entry, EntryId, Live, Message, Origin, Role};

use crate::branch::Branch;
use crate::compact::{SummaryModel, session_info};
use crate::key::DEFAULT_AGENT;
use crate::recall::Recall;
use crate::setting::Setting;
use crate::{Gateway, GatewayError, Result};

/// The author of a summary that the caller wrote or edited.
const GIVEN: &str = "edited";

/// What plugins wrote during an operation. It is stored if the operation commits.
#[derive(Default)]
pub(crate) struct Changes {
    pub entries: Vec<Entry>,
    files: Vec<Effects>,
}

/// The plugins of one operation. Each is bound once, so its later calls see its earlier state.
pub(crate) struct Scopes {
    live: Live,
    history: Arc<Recall>,
    model: Option<Arc<SummaryModel>>,
    workspace: PathBuf,
    bound: Mutex<Vec<Arc<Bound>>>,
}

impl Scopes {
    pub fn bind(&self, plugin: &Arc<Plugin>) -> Arc<Bound> {
        let mut bound = self.bound.lock();
        if let Some(earlier) = bound.iter().find(|earlier| earlier.plugin().source() == plugin.source()) {
            return earlier.clone();
        }
        let new = Arc::new(plugin.bind(Scope {
            state: self.live.state(&state_type(plugin.id())).cloned(),
            model: self.model.clone().map(|model| model as _),
            history: self.history.clone(),
            workspace: self.workspace.clone(),
        }));
        bound.push(new.clone());
        new
    }

    /// An extension that fails is skipped; its report has the error.
    pub async fn tell(&self, extensions: &[Arc<Plugin>], session: &SessionInfo, event: &Event, changes: &mut Changes) {
        for extension in extensions {
            match self.bind(extension).on_event(session, event).await {
                Ok(messages) => {
                    changes.entries.extend(
                        messages
                            .into_iter()
                            .map(|m| Entry::new(Body::custom_message(extension.id(), m.text, m.display))),
                    );
                }
                Err(_) => tracing::warn!(key = session.key, plugin = extension.id(), "an extension failed"),
            }
        }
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

    /// Takes the state and files that were written, except by a plugin whose answer was refused.
    pub fn collect(&self, changes: &mut Changes, attempts: &[Attempt]) {
        let was_refused = |id: &str| {
            let last = attempts.iter().rfind(|attempt| attempt.provider == id);
            last.is_some_and(|attempt| attempt.outcome == AttemptOutcome::Failed)
        };
        for bound in self.bound.lock().iter().filter(|bound| !was_refused(bound.plugin().id())) {
            let (mut effects, kind) = (bound.take_effects(), state_type(bound.plugin().id()));
            if let Some(state) = effects.state.take().filter(|state| self.live.state(&kind) != Some(state)) {
                changes.entries.push(Entry::new(Body::custom(kind, state)));
            }
            changes.files.push(effects);
        }
    }
}

/// Prefixed, so that no plugin's id can pass for Tersely's own entries.
fn state_type(plugin: &str) -> String {
    format!("plugin:{plugin}")
}

/// A provider as the engine is given it.
pub(crate) enum Author<'a> {
    Plugin(Arc<Bound>),
    /// One that could not be loaded; the chain reports it and goes on.
    Missing(String, Failure),
    /// The caller's text, and the provider whose preview it is, if any.
    Given(String, Option<String>),
    /// Loaded only if it comes to that.
    Digest(&'a Gateway, &'a Scopes),
}

impl<'a> Author<'a> {
    /// None for the built-in summariser.
    pub async fn named(gateway: &Gateway, name: Option<String>, scopes: &Scopes) -> Option<Self> {
        let name = name?;
        match gateway.named_provider(&name).await {
            Ok(plugin) => Some(Self::Plugin(scopes.bind(&plugin?))),
            Err(error) => Some(Self::Missing(name, Failure::new(error.to_string()).with_hint(error.hint()))),
        }
    }
}

#[async_trait]
impl Provider for Author<'_> {
    fn id(&self) -> &str {
        match self {
            Self::Plugin(bound) => bound.plugin().id(),
            Self::Missing(name, _) => name,
            Self::Given(_, drafted_by) => drafted_by.as_deref().unwrap_or(GIVEN),
            Self::Digest(..) => DIGEST,
        }
    }

    async fn summarize(&self, brief: &Brief) -> std::result::Result<Summary, Failure> {
        match self {
            Self::Plugin(bound) => bound.summarize(brief).await,
            Self::Missing(_, failure) => Err(failure.clone()),
            Self::Given(text, _) => Ok(Summary { text: text.clone(), details: None }),
            Self::Digest(gateway, scopes) => {
                let plugin = gateway.plugins.provider(DIGEST).await.map_err(Into::<Failure>::into)?;
                scopes.bind(&plugin).summarize(brief).await
            }
        }
    }
}

impl Gateway {
    /// A configured provider's name, with a file's path taken from the state folder.
    pub(crate) fn provider_name(&self, configured: &str) -> String {
        match Path::new(configured) {
            path if path.extension().is_some() => self.home.resolve(path).display().to_string(),
            _ => configured.into(),
        }
    }

    /// Fails unless the default agent's provider, if one is set, can be used.
    pub async fn check_provider(&self) -> Result<()> {
        let agent = self.config().agent(DEFAULT_AGENT).clone();
        let Some(name) = &agent.compaction.provider else { return Ok(()) };
        let has_model = agent.model.is_some() || agent.compaction.model.is_some();
        self.check_named(&self.provider_name(name), has_model).await
    }

    /// A provider that was asked for by name is an error if it is not there, and not a fallback.
    pub(crate) async fn check_named(&self, name: &str, has_model: bool) -> Result<()> {
        if self.named_provider(name).await?.is_some() || has_model { Ok(()) } else { Err(GatewayError::NoModel) }
    }

    /// None for the built-in summariser.
    pub(crate) async fn named_provider(&self, name: &str) -> Result<Option<Arc<Plugin>>> {
        if name.eq_ignore_ascii_case(STAGES) { Ok(None) } else { Ok(Some(self.plugins.provider(name).await?)) }
    }

    /// `horizon` is the last entry that the plugins may read.
    pub(crate) fn scopes(
        &self,
        branch: &Branch,
        setting: &Setting,
        live: Live,
        horizon: Option<EntryId>,
        model: Option<Arc<SummaryModel>>,
    ) -> Scopes {
        Scopes {
            live,
            history: Arc::new(Recall::new(branch.clone(), horizon)),
            model,
            workspace: self.workspace(&branch.session.key, &setting.agent),
            bound: Mutex::default(),
        }
    }

    /// Tells the extensions what these new messages mean: a start, a prompt or the end of a turn.
    pub(crate) async fn notify_added(
        &self,
        branch: &Branch,
        setting: &Setting,
        added: &[Arc<Entry>],
        is_start: bool,
    ) -> Result<()> {
        if self.plugins.extensions().is_empty() {
            return Ok(());
        }
        let is = |entry: &Entry, test: fn(&Message) -> bool| entry.message().is_some_and(|message| test(message));
        let is_prompt = |entry: &Arc<Entry>| is(entry, |message| harness::origin(message) == Origin::Person);
        let is_answer = |entry: &Arc<Entry>| is(entry, |m| m.role == Role::Assistant && m.calls().next().is_none());
        let answer = added.iter().rposition(is_answer);

        let mut events: Vec<_> = is_start.then_some(Event::SessionStart).into_iter().collect();
        if let Some(answer) = answer {
            let live = branch.live().await?;
            let end = live.tail.iter().rposition(|entry| entry.id == added[answer].id).map_or(0, |at| at + 1);
            let start = live.tail[..end].iter().rposition(is_prompt).unwrap_or(0);
            events.push(Event::TurnEnd(live.tail[start..end].to_vec()));
        }
        let unanswered = &added[answer.map_or(0, |at| at + 1)..];
        if unanswered.iter().any(is_prompt) {
            events.push(Event::BeforePromptBuild(unanswered.to_vec()));
        }
        self.notify(branch, setting, &events).await
    }

    pub(crate) async fn notify(&self, branch: &Branch, setting: &Setting, events: &[Event]) -> Result<()> {
        let extensions = self.plugins.extensions();
        if extensions.is_empty() || events.is_empty() {
            return Ok(());
        }
        let (live, row) = (branch.live().await?, branch.row().await?);
        let model = SummaryModel::new(branch, setting, &setting.summarisers, Purpose::Plugin).await?;
        let scopes = self.scopes(branch, setting, Live::clone(&live), live.leaf.clone(), model);
        let (session, mut changes) = (session_info(&branch.session.key, &row.session_id, setting), Changes::default());
        for event in events {
            scopes.tell(&extensions, &session, event, &mut changes).await;
        }
        scopes.collect(&mut changes, &[]);
        if !changes.entries.is_empty() {
            branch.commit(std::mem::take(&mut changes.entries), |_| ()).await?;
        }
        self.write_files(changes).await;
        Ok(())
    }

    pub(crate) async fn write_files(&self, changes: Changes) {
        if changes.files.is_empty() || matches!(self.role, crate::Role::Scratch) {
            return;
        }
        let written = tokio::task::spawn_blocking(move || changes.files.iter().try_for_each(Effects::write_files));
        if let Ok(Err(error)) = written.await {
            tracing::warn!(%error, "a plugin's file could not be written to the workspace");
        }
    }
}
