//! The session API. Each handler's annotation is its entry in the OpenAPI document.

mod compaction;
mod context;
mod daemon;
mod sessions;
mod turns;

use serde::{Deserialize, Serialize};
use tersely_formats::wire::Api;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

use crate::Shared;

pub(crate) fn routes() -> OpenApiRouter<Shared> {
    OpenApiRouter::new()
        .routes(routes!(sessions::list))
        .routes(routes!(sessions::describe))
        .routes(routes!(sessions::append))
        .routes(routes!(sessions::entry))
        .routes(routes!(sessions::history))
        .routes(routes!(sessions::reset))
        .routes(routes!(sessions::search))
        .routes(routes!(context::prepare))
        .routes(routes!(compaction::compact))
        .routes(routes!(compaction::undo))
        .routes(routes!(compaction::pin))
        .routes(routes!(turns::take))
        .routes(routes!(turns::abort))
        .routes(routes!(daemon::status))
        .routes(routes!(daemon::plugins))
        .routes(routes!(daemon::reload))
        .routes(routes!(daemon::events))
}

/// Whose spelling of messages a request uses.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    /// Chat Completions.
    #[default]
    OpenAi,
    Anthropic,
    /// OpenAI Responses input items.
    Responses,
}

impl From<Format> for Api {
    fn from(format: Format) -> Self {
        match format {
            Format::OpenAi => Self::OpenAiCompletions,
            Format::Anthropic => Self::AnthropicMessages,
            Format::Responses => Self::OpenAiResponses,
        }
    }
}
