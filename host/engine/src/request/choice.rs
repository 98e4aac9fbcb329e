//! Which model a session talks to, and how it thinks.

use tersely_formats::wire::{ThinkingLevel, Tool};
use tersely_models::{Models, Target};
use tersely_store::Row;
use tersely_transcript::{Live, tokens};

use crate::error::Result;
use crate::key::SessionKey;
use crate::settings::{AgentSettings, EngineSettings, ModelChoice};

impl EngineSettings {
    /// The model that was asked for, else the session's own choice, else its agent's.
    pub fn model_for(&self, key: &SessionKey, row: &Row, asked: Option<&str>) -> Result<Option<Target>> {
        let chosen = match (&row.preferences.provider_override, &row.preferences.model_override) {
            (Some(provider), Some(id)) => Some(format!("{provider}/{id}")),
            (_, name) => name.clone(),
        };
        let last = row.usage.model_provider.as_ref().zip(row.usage.model.as_ref());
        let dictated = last.filter(|_| key.history_owner().dictates_requests());
        let chosen = chosen.or(dictated.map(|(provider, id)| format!("{provider}/{id}")));
        let agents = self.agent(key.agent()).model.as_ref().map(ModelChoice::primary);
        Ok(asked.or(chosen.as_deref()).or(agents).map(|name| self.models.target(name)).transpose()?)
    }
}

pub fn fallback_models<'a>(models: &'a Models, agent: &'a AgentSettings) -> impl Iterator<Item = Target> + 'a {
    agent.model.iter().flat_map(ModelChoice::fallbacks).filter_map(|name| models.target(name).ok())
}

/// The level that a session thinks at: its own choice, else its transcript's, else its agent's.
pub fn thinking_level(row: &Row, live: &Live, agent: &AgentSettings) -> Option<ThinkingLevel> {
    let chosen = row.preferences.thinking_level.as_deref().or(live.thinking_level());
    chosen.and_then(|level| level.parse().ok()).or(agent.thinking_default)
}

/// The estimate of a request's system prompt and tools.
pub fn fixed_tokens(system: Option<&str>, tools: &[Tool]) -> u32 {
    let system = system.map_or(0, |text| tokens::of_text(text) + tokens::PER_MESSAGE + 1);
    tools.iter().map(Tool::tokens).fold(system, u32::saturating_add)
}
