//! For a supervisor that has no token.

/// Answer `ok` for as long as the daemon serves requests.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = OK, body = String, content_type = "text/plain")))]
pub(super) async fn health() -> &'static str {
    "ok\n"
}
