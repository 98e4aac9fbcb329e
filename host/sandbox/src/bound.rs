//! A plugin in one operation: its calls, each of which sees what the earlier ones wrote.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tersely_compaction::{Brief, Decision, Failure, Hook, Provider, SessionInfo, Summary};

use crate::call::Function;
use crate::exports::{BeforeCompact, OnEvent, Summarize};
use crate::{CustomMessage, Effects, Event, Plugin, Scope};

/// One plugin in one operation. A later call sees what an earlier one wrote, unless that one failed.
pub struct Bound {
    plugin: Arc<Plugin>,
    written: Mutex<(Scope, Effects)>,
}

impl Plugin {
    pub fn bind(self: &Arc<Self>, mut scope: Scope) -> Bound {
        scope.state.take_if(|_| self.is_namesake());
        Bound { plugin: self.clone(), written: Mutex::new((scope, Effects::default())) }
    }
}

impl Bound {
    pub fn plugin(&self) -> &Arc<Plugin> {
        &self.plugin
    }

    pub async fn on_event(&self, session: &SessionInfo, event: &Event) -> Result<Vec<CustomMessage>, Failure> {
        self.call(OnEvent(session.clone(), event.clone())).await
    }

    /// What the calls that succeeded have written since this was last asked.
    pub fn take_effects(&self) -> Effects {
        let (scope, effects) = &mut *self.written.lock();
        if let Some(state) = &effects.state {
            scope.state = Some(state.clone());
        }
        effects.state.take_if(|_| self.plugin.is_namesake());
        std::mem::take(effects)
    }

    async fn call<F: Function>(&self, function: F) -> Result<F::Answer, Failure> {
        let (scope, effects) = self.written.lock().clone();
        let (answer, effects) = self.plugin.call(scope, effects, function).await?;
        self.written.lock().1 = effects;
        Ok(answer)
    }
}

#[async_trait]
impl Provider for Bound {
    fn id(&self) -> &str {
        self.plugin.id()
    }

    async fn summarize(&self, brief: &Brief) -> Result<Summary, Failure> {
        self.call(Summarize(brief.clone())).await
    }
}

#[async_trait]
impl Hook for Bound {
    fn id(&self) -> &str {
        self.plugin.id()
    }

    async fn before_compact(&self, brief: &Brief) -> Result<Decision, Failure> {
        self.call(BeforeCompact(brief.clone())).await
    }
}
