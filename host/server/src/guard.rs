//! Who may ask. A web page can reach loopback too, so Host and Origin are checked on every request.

use std::net::{IpAddr, SocketAddr};

use axum::extract::{ConnectInfo, FromRequest, Request, State};
use axum::http::request::Parts;
use axum::http::uri::Authority;
use axum::http::{HeaderMap, Uri, header};
use axum::middleware::Next;
use axum::response::Response;
use tersely_engine::ErrorKind;
use tersely_gateway::Token;
use tersely_gateway::config::LiveConfig;

use crate::error::{ApiError, MAX_BODY_BYTES, Result};
use crate::extract::RawBody;

pub(crate) async fn admit(State(live_config): State<LiveConfig>, request: Request, next: Next) -> Result<Response> {
    let (headers, config) = (request.headers(), live_config.get());
    let is_listed = |name: &str| config.gateway.allowed_hosts.iter().any(|allowed| allowed.eq_ignore_ascii_case(name));
    let host = host(headers);
    // Only a name can be rebound to this address, and an address matters only if it is listened on.
    let is_ours = |host: &Authority| {
        is_loopback(host) || is_listed(host.host()) || (!config.gateway.bind.is_loopback() && address(host).is_some())
    };
    if !host.as_ref().is_some_and(is_ours) {
        return Err(ApiError::new(
            ErrorKind::Forbidden,
            "the Host header is not this daemon's",
            "add the name to `gateway.allowedHosts`",
        ));
    }
    if let Some(origin) = headers.get(header::ORIGIN) {
        let origin = Uri::try_from(origin.as_bytes()).ok().and_then(|uri| uri.into_parts().authority);
        if !origin.is_some_and(|origin| Some(&origin) == host.as_ref() || is_listed(origin.host())) {
            return Err(ApiError::new(
                ErrorKind::Forbidden,
                "pages from another origin may not call this daemon",
                "call it from a server",
            ));
        }
    }
    let length = headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if length.is_some_and(|length| length > MAX_BODY_BYTES as u64) {
        return Err(ApiError::too_large());
    }
    Ok(next.run(request).await)
}

pub(crate) async fn token(State(token): State<Token>, request: Request, next: Next) -> Result<Response> {
    if !token.is_shown(request.headers()) {
        return Err(unauthorized("Authorization: Bearer"));
    }
    // Read here, since a handler that answered without its body would cost the client its connection.
    let (head, body) = request.into_parts();
    let RawBody(body) = RawBody::from_request(Request::from_parts(head.clone(), body), &()).await?;
    Ok(next.run(Request::from_parts(head, body.into())).await)
}

/// Whether a request comes from this machine, and not through a reverse proxy on it.
pub(crate) fn is_local(request: &Parts) -> bool {
    let peer = request.extensions.get::<ConnectInfo<SocketAddr>>();
    peer.is_some_and(|peer| peer.ip().to_canonical().is_loopback())
        && host(&request.headers).is_some_and(|host| is_loopback(&host))
        && !["forwarded", "x-forwarded-for"].iter().any(|name| request.headers.contains_key(*name))
}

pub(crate) fn unauthorized(header: &str) -> ApiError {
    let hint = format!("send `{header} <token>`, with the text of the file `token` in the state folder");
    ApiError::new(ErrorKind::Unauthorized, "the token is missing or wrong", hint)
}

fn host(headers: &HeaderMap) -> Option<Authority> {
    headers.get(header::HOST)?.as_bytes().try_into().ok()
}

fn address(host: &Authority) -> Option<IpAddr> {
    host.host().trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(host: &Authority) -> bool {
    host.host().eq_ignore_ascii_case("localhost") || address(host).is_some_and(|address| address.is_loopback())
}
