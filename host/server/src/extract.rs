//! Extractors whose refusals are [`ApiError`]s that name the cause.

use axum::body::Bytes;
use axum::extract::{FromRequest, FromRequestParts, Path, Request};
use axum::http::StatusCode;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use tersely_engine::SessionKey;
use tersely_formats::files::mend_json;

use crate::error::{ApiError, Result};

/// Above this, a body is worked on off the runtime's threads, so that it stalls no other client.
const LARGE_BYTES: usize = 2 << 20;

/// Runs `work` in place, first handing this thread's other tasks on if the input is large.
pub(crate) fn heavy<T>(bytes: usize, work: impl FnOnce() -> T) -> T {
    if bytes > LARGE_BYTES { tokio::task::block_in_place(work) } else { work() }
}

pub(crate) fn is_large(bytes: usize) -> bool {
    bytes > LARGE_BYTES
}

pub(crate) struct RawBody(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for RawBody {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        Bytes::from_request(request, state).await.map(Self).map_err(|refused| match refused.status() {
            StatusCode::PAYLOAD_TOO_LARGE => ApiError::too_large(),
            _ => ApiError::invalid(refused.body_text()),
        })
    }
}

/// A JSON body, whatever its content type. An empty one stands for `{}`.
pub(crate) struct Body<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let RawBody(bytes) = RawBody::from_request(request, state).await?;
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        let json = if json.trim_ascii().is_empty() { b"{}" } else { json };
        let parsed = heavy(json.len(), || serde_json::from_slice(&mend_json(json)));
        parsed.map(Self).map_err(|cause| ApiError::invalid(format!("the body is not valid: {cause}")))
    }
}

pub(crate) struct Query<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query =
            axum::extract::Query::try_from_uri(&parts.uri).map_err(|cause| ApiError::invalid(cause.body_text()))?;
        Ok(Self(query.0))
    }
}

/// The path's parameters, by name.
pub(crate) struct Params<T>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Params<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path =
            Path::from_request_parts(parts, state).await.map_err(|cause| ApiError::invalid(cause.body_text()))?;
        Ok(Self(path.0))
    }
}

/// The `{key}` of the path.
pub(crate) struct Key(pub SessionKey);

#[derive(Deserialize, utoipa::IntoParams)]
#[into_params(parameter_in = Path)]
pub(crate) struct KeyParam {
    /// Such as `agent:main:main`; a key without `agent:` is the default agent's.
    key: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Key {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Params(KeyParam { key }) = Params::from_request_parts(parts, state).await?;
        Ok(Self(SessionKey::parse(&key)?))
    }
}
