//! The gateway over HTTP: the session API under `/v1`, the proxy under `/proxy`, and the console at `/`.
//!
//! Handlers only translate. What the product does is the gateway's business.

mod api;
mod console;
mod error;
mod extract;
mod guard;
mod mcp;
mod openapi;
mod proxy;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::DefaultBodyLimit;
use axum::routing::any;
use axum::serve::ListenerExt;
use axum::{Extension, Router, middleware};
use tersely_gateway::Gateway;
use tokio::net::TcpListener;

pub use api::SignInCode;
pub use error::{ApiError, ErrorBody};

/// For any request, and for a compressed one once decoded.
pub const MAX_BODY_BYTES: usize = 128 << 20;
/// How long open responses may take to finish once a shutdown has begun.
const DRAIN: Duration = Duration::from_secs(5);

type Shared = Arc<Gateway>;

/// Every route, behind its guards.
pub fn router(gateway: Arc<Gateway>) -> Router {
    let (api, documented) = api::routes().split_for_parts();
    let (open, documented_open) = api::open_routes().split_for_parts();
    Router::new()
        .merge(api.route_layer(middleware::from_fn_with_state(gateway.clone(), guard::token)))
        .merge(open)
        .layer(Extension(api::Codes::default()))
        .merge(console::routes())
        .route("/openapi.json", openapi::serve([documented, documented_open]))
        .route("/mcp", any(mcp::for_any_caller).layer(middleware::from_fn_with_state(gateway.clone(), guard::token)))
        .route("/mcp/{key}", any(mcp::for_session))
        .route("/proxy/{provider}/{*path}", any(proxy::forward))
        .fallback(async || ApiError::no_path())
        .layer(middleware::from_fn_with_state(gateway.clone(), guard::admit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(gateway)
}

/// Serves until the gateway is told to stop, and then shuts it down.
pub async fn serve(gateway: Arc<Gateway>, listener: TcpListener) -> std::io::Result<()> {
    // Without this, a streamed reply waits on delayed acknowledgements.
    let listener = listener.tap_io(|stream| _ = stream.set_nodelay(true));
    let service = router(gateway.clone()).into_make_service_with_connect_info::<SocketAddr>();
    let served = tokio::select! {
        served = axum::serve(listener, service).with_graceful_shutdown(gateway.stopping()) => served,
        () = async { gateway.stopping().await; tokio::time::sleep(DRAIN).await } => Ok(()),
    };
    gateway.shutdown().await;
    served
}
