//! `/proxy/{provider}/…`. For a client that can set no header: `/proxy/{provider};threshold=N;plan=ID@{session}/…`.

use std::io::Read;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use tersely_gateway::Token;
use tersely_gateway::proxy::{PLAN_HEADER, Proxy, ProxyRequest, SESSION_HEADER, THRESHOLD_HEADER};

use crate::error::{ApiError, MAX_BODY_BYTES, Result};
use crate::extract::{Params, RawBody, heavy, is_large};
use crate::guard;

pub(crate) async fn forward(
    State(token): State<Token>,
    State(proxy): State<Proxy>,
    Params((provider, _)): Params<(String, String)>,
    mut request: Parts,
    unread: Request,
) -> Result<Response> {
    if !guard::is_local(&request) && !token.is_shown(&request.headers) {
        return Err(guard::unauthorized("x-tersely-token:"));
    }
    // Codex tries a WebSocket first, and falls back to HTTP on this status.
    if request.headers.get(header::UPGRADE).is_some_and(|to| to.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        return Ok(StatusCode::UPGRADE_REQUIRED.into_response());
    }
    let RawBody(body) = RawBody::from_request(unread, &()).await?;
    let provider = options_to_headers(&provider, &mut request.headers)?;
    let whole = request.uri.path_and_query().map_or("", |whole| whole.as_str());
    let request = ProxyRequest {
        provider: provider.into(),
        path_and_query: format!("/{}", whole.splitn(4, '/').nth(3).unwrap_or_default()),
        decoded: decode(&request.headers, &body)?,
        method: request.method,
        headers: request.headers,
        body,
    };
    let answer = if request.decoded.as_ref().is_some_and(|body| is_large(body.len())) {
        // A thread of its own, which lets go as soon as the client does.
        let (runtime, gone) = (tokio::runtime::Handle::current(), tokio_util::sync::CancellationToken::new());
        let _on_drop = gone.clone().drop_guard();
        let work = move || runtime.block_on(gone.run_until_cancelled(proxy.forward(request)));
        tokio::task::spawn_blocking(work).await.ok().flatten().ok_or(tersely_engine::EngineError::Aborted)??
    } else {
        proxy.forward(request).await?
    };
    Ok((answer.status, answer.headers, Body::from_stream(answer.body)).into_response())
}

/// Gives the provider's id. A header that the client has set stays.
fn options_to_headers<'a>(segment: &'a str, headers: &mut HeaderMap) -> Result<&'a str> {
    let (provider, session) = segment.split_once('@').unwrap_or((segment, ""));
    let (provider, options) = provider.split_once(';').unwrap_or((provider, ""));
    let option = |name| options.split(';').find_map(|option| option.strip_prefix(name)).unwrap_or_default();
    let given = [(SESSION_HEADER, session), (PLAN_HEADER, option("plan=")), (THRESHOLD_HEADER, option("threshold="))];
    for (name, value) in given.into_iter().filter(|(_, value)| !value.is_empty()) {
        headers.entry(name).or_insert(HeaderValue::from_bytes(value.as_bytes()).map_err(ApiError::invalid)?);
    }
    Ok(provider)
}

/// None if the encoding is unknown or broken; the provider then has its say.
fn decode(headers: &HeaderMap, body: &Bytes) -> Result<Option<Bytes>> {
    let encoding = headers.get(header::CONTENT_ENCODING).map(|value| value.as_bytes().to_ascii_lowercase());
    let decoder: Box<dyn Read> = match encoding.as_deref() {
        None | Some(b"identity") => return Ok(Some(body.clone())),
        Some(b"gzip") => Box::new(flate2::read::MultiGzDecoder::new(&body[..])),
        Some(b"deflate") => Box::new(flate2::read::ZlibDecoder::new(&body[..])),
        Some(b"zstd") => Box::new(zstd::Decoder::new(&body[..]).map_err(ApiError::invalid)?),
        Some(_) => return Ok(None),
    };
    let mut decoded = Vec::new();
    // A small body can decode to a large one.
    match heavy(usize::MAX, || decoder.take(MAX_BODY_BYTES as u64 + 1).read_to_end(&mut decoded)) {
        Ok(length) if length > MAX_BODY_BYTES => Err(ApiError::too_large()),
        read => Ok(read.ok().map(|_| decoded.into())),
    }
}
