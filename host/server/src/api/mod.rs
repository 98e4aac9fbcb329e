//! The session API. Each handler's annotation is its entry in the OpenAPI document.

mod compaction;
mod context;
mod cron;
mod daemon;
mod format;
mod health;
mod inspect;
mod lineage;
mod metrics;
mod sessions;
mod sign_in;
mod transfer;
mod turns;
mod upkeep;

use crate::state::Daemon;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub(crate) use sign_in::Codes;
pub use sign_in::SignInCode;

/// The few that need no token.
pub(crate) fn open_routes() -> OpenApiRouter<Daemon> {
    OpenApiRouter::new().routes(routes!(health::health)).routes(routes!(sign_in::sign_in))
}

pub(crate) fn routes() -> OpenApiRouter<Daemon> {
    OpenApiRouter::new()
        .routes(routes!(sessions::list))
        .routes(routes!(sessions::describe, sessions::patch, upkeep::delete))
        .routes(routes!(sessions::route))
        .routes(routes!(sessions::system_event))
        .routes(routes!(sessions::append))
        .routes(routes!(sessions::entry))
        .routes(routes!(sessions::history))
        .routes(routes!(sessions::reset))
        .routes(routes!(sessions::search))
        .routes(routes!(context::prepare))
        .routes(routes!(compaction::compact))
        .routes(routes!(compaction::undo))
        .routes(routes!(compaction::pin))
        .routes(routes!(inspect::window))
        .routes(routes!(inspect::timeline))
        .routes(routes!(inspect::losses))
        .routes(routes!(lineage::fork))
        .routes(routes!(lineage::move_leaf))
        .routes(routes!(lineage::branches))
        .routes(routes!(lineage::checkpoints))
        .routes(routes!(lineage::restore))
        .routes(routes!(lineage::branch_from))
        .routes(routes!(cron::start_run, cron::runs))
        .routes(routes!(cron::end_run))
        .routes(routes!(upkeep::delete_agent))
        .routes(routes!(upkeep::cleanup))
        .routes(routes!(turns::take))
        .routes(routes!(turns::abort))
        .routes(routes!(transfer::upload))
        .routes(routes!(transfer::import))
        .routes(routes!(transfer::export))
        .routes(routes!(transfer::backup))
        .routes(routes!(transfer::progress))
        .routes(routes!(transfer::summarize))
        .routes(routes!(daemon::status))
        .routes(routes!(daemon::plugins))
        .routes(routes!(daemon::reload))
        .routes(routes!(daemon::events))
        .routes(routes!(metrics::metrics))
        .routes(routes!(sign_in::make_code))
}
