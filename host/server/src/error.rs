use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use tersely_engine::{EngineError, ErrorKind};

/// For any request, and for a compressed one once decoded.
pub const MAX_BODY_BYTES: usize = 128 << 20;

pub(crate) type Result<T> = std::result::Result<T, ApiError>;

#[derive(Debug, Clone, Serialize, Deserialize, thiserror::Error, utoipa::ToSchema)]
#[error("{message}")]
pub struct ApiError {
    pub code: ErrorKind,
    /// What went wrong.
    pub message: String,
    /// What to do about it.
    pub hint: String,
}

/// The body of every error.
#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ErrorBody {
    pub error: ApiError,
}

impl ApiError {
    pub(crate) fn new(code: ErrorKind, message: impl ToString, hint: impl Into<String>) -> Self {
        Self { code, message: message.to_string(), hint: hint.into() }
    }

    pub(crate) fn invalid(message: impl ToString) -> Self {
        Self::new(ErrorKind::InvalidRequest, message, "docs/api.md gives each request's fields")
    }

    pub(crate) fn no_path() -> Self {
        Self::new(
            ErrorKind::NotFound,
            "there is no such path",
            "/openapi.json lists the endpoints, and a model's base URL is /proxy/<provider>/v1",
        )
    }

    pub(crate) fn too_large() -> Self {
        let message = format!("the body is larger than {} MiB", MAX_BODY_BYTES >> 20);
        Self::new(ErrorKind::TooLarge, message, "send it in several requests, or with fewer images")
    }

    fn status(&self) -> StatusCode {
        match self.code {
            ErrorKind::InvalidRequest | ErrorKind::UnknownToolCall | ErrorKind::ContextOverflow => {
                StatusCode::BAD_REQUEST
            }
            ErrorKind::Unauthorized => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict | ErrorKind::Busy | ErrorKind::Aborted | ErrorKind::NotConfigured => {
                StatusCode::CONFLICT
            }
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::RateLimited => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::Storage => StatusCode::INTERNAL_SERVER_ERROR,
            ErrorKind::ProviderError => StatusCode::BAD_GATEWAY,
            ErrorKind::ProviderTimeout => StatusCode::GATEWAY_TIMEOUT,
            ErrorKind::DiskFull => StatusCode::INSUFFICIENT_STORAGE,
        }
    }
}

impl From<EngineError> for ApiError {
    fn from(error: EngineError) -> Self {
        Self::new(error.kind(), &error, error.hint())
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status(), Json(ErrorBody { error: self })).into_response()
    }
}
