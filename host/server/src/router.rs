//! Puts the routes together, and serves them.

use std::net::SocketAddr;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::any;
use axum::serve::ListenerExt;
use axum::{Extension, Router, middleware};
use tokio::net::TcpListener;

use crate::error::{ApiError, MAX_BODY_BYTES};
use crate::state::Daemon;
use crate::{api, console, guard, mcp, openapi, proxy};

/// How long open responses may take to finish once a shutdown has begun.
const DRAIN: Duration = Duration::from_secs(5);

/// Every route, behind its guards.
pub fn router(daemon: Daemon) -> Router {
    let (api, documented) = api::routes().split_for_parts();
    let (open, documented_open) = api::open_routes().split_for_parts();
    Router::new()
        .merge(api.route_layer(middleware::from_fn_with_state(daemon.clone(), guard::token)))
        .merge(open)
        .layer(Extension(api::Codes::default()))
        .merge(console::routes())
        .route("/openapi.json", openapi::serve([documented, documented_open]))
        .route("/mcp", any(mcp::for_any_caller).layer(middleware::from_fn_with_state(daemon.clone(), guard::token)))
        .route("/mcp/{key}", any(mcp::for_session))
        .route("/proxy/{provider}/{*path}", any(proxy::forward))
        .fallback(async || ApiError::no_path())
        .layer(middleware::from_fn_with_state(daemon.clone(), guard::admit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(daemon)
}

/// Serves until the engine is told to stop, and then shuts it down.
pub async fn serve(daemon: Daemon, listener: TcpListener) -> std::io::Result<()> {
    // Without this, a streamed reply waits on delayed acknowledgements.
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let service = router(daemon.clone()).into_make_service_with_connect_info::<SocketAddr>();
    let engine = &daemon.gateway().engine;
    let served = tokio::select! {
        served = axum::serve(listener, service).with_graceful_shutdown(engine.tasks.stopping()) => served,
        () = async { engine.tasks.stopping().await; tokio::time::sleep(DRAIN).await } => Ok(()),
    };
    engine.shutdown().await;
    served
}
