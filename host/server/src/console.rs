//! Serves the console's files. They hold no data, so they need no token.

use crate::state::Daemon;
use axum::Router;
use axum::http::{HeaderName, Uri, header};
use axum::response::IntoResponse;
use axum::routing::get;
use include_dir::{Dir, include_dir};

use crate::error::{ApiError, Result};

static FILES: Dir = include_dir!("$CARGO_MANIFEST_DIR/console");

/// Only these files run, only this daemon is called, and no string can be made into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; \
    connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 4] = [
    (header::CONTENT_SECURITY_POLICY, POLICY),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "same-origin"),
    // An upgraded daemon must not meet the modules of the last one.
    (header::CACHE_CONTROL, "no-cache"),
];

const TYPES: [(&str, &str); 4] = [
    (".html", "text/html; charset=utf-8"),
    (".js", "text/javascript; charset=utf-8"),
    (".css", "text/css; charset=utf-8"),
    (".svg", "image/svg+xml"),
];

pub(crate) fn routes() -> Router<Daemon> {
    Router::new().route("/", get(file)).route("/console/{*path}", get(file))
}

async fn file(uri: Uri) -> Result<impl IntoResponse> {
    let path = uri.path().strip_prefix("/console/").unwrap_or("index.html");
    let content_type = TYPES.iter().find(|(ending, _)| path.ends_with(ending));
    let (file, &(_, content_type)) = FILES.get_file(path).zip(content_type).ok_or_else(ApiError::no_path)?;
    Ok((HEADERS, [(header::CONTENT_TYPE, content_type)], file.contents()))
}
