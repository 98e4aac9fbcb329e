//! Those who can write a summary, as the chain of fallbacks is given them.

use std::sync::Arc;

use async_trait::async_trait;
use tersely_compaction::{Brief, DIGEST, Failure, Provider, STAGES, Summary};
use tersely_sandbox::{Bound, Plugin, Registry};

use crate::error::{EngineError, Result};
use crate::plugins::BoundPlugins;

/// The author of a summary that the caller wrote or edited.
const GIVEN: &str = "edited";

pub(crate) enum Author<'a> {
    Plugin(Arc<Bound>),
    /// One that could not be loaded; the chain reports it and goes on.
    Missing(String, Failure),
    /// The caller's text, and the provider whose preview it is, if any.
    Given(String, Option<String>),
    /// Loaded only if it comes to that.
    Digest(&'a Registry, &'a BoundPlugins),
}

impl<'a> Author<'a> {
    /// None for the built-in summariser.
    pub async fn named(registry: &Registry, name: Option<String>, plugins: &BoundPlugins) -> Option<Self> {
        let name = name?;
        match find_provider(registry, &name).await {
            Ok(plugin) => Some(Self::Plugin(plugins.bind(&plugin?))),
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
            Self::Digest(registry, plugins) => {
                let plugin = registry.provider(DIGEST).await.map_err(Into::<Failure>::into)?;
                plugins.bind(&plugin).summarize(brief).await
            }
        }
    }
}

/// None for the built-in summariser.
pub async fn find_provider(registry: &Registry, name: &str) -> Result<Option<Arc<Plugin>>> {
    if name.eq_ignore_ascii_case(STAGES) { Ok(None) } else { Ok(Some(registry.provider(name).await?)) }
}

/// A provider that was asked for by name is an error if it cannot be used, and not a fallback.
pub async fn check_provider(registry: &Registry, name: &str, has_model: bool) -> Result<()> {
    if find_provider(registry, name).await?.is_some() || has_model { Ok(()) } else { Err(EngineError::NoModel) }
}
