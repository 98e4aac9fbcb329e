//! Hands the token to a browser without putting it in an address.
//!
//! Whoever has the token asks for a code, and opens the console with that in the fragment, which no
//! server is sent. The page trades it for the token. A code works once, and not for long.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::{Extension, Json};
use serde::{Deserialize, Serialize};
use tersely_engine::ErrorKind;
use tersely_gateway::Home;
use tokio::sync::Mutex;
use utoipa::ToSchema;

use crate::error::{ApiError, Result};
use crate::extract::Body;

const LIFETIME: Duration = Duration::from_secs(120);

/// The unused codes, and when each was made.
#[derive(Clone, Default)]
pub(crate) struct Codes(Arc<Mutex<HashMap<String, Instant>>>);

#[derive(Serialize, Deserialize, ToSchema)]
pub struct SignInCode {
    /// Works once, within two minutes.
    pub code: String,
}

#[derive(Serialize, ToSchema)]
pub(super) struct SignedIn {
    token: String,
}

/// Make a code that signs a browser in, at `/#code=CODE`.
#[utoipa::path(post, path = "/v1/sign-in/codes", responses((status = OK, body = SignInCode)))]
pub(super) async fn make_code(Extension(Codes(codes)): Extension<Codes>) -> Json<SignInCode> {
    let (code, mut codes) = (uuid::Uuid::new_v4().simple().to_string(), codes.lock().await);
    codes.retain(|_, made| made.elapsed() < LIFETIME);
    codes.insert(code.clone(), Instant::now());
    Json(SignInCode { code })
}

/// Trade a code for the token.
#[utoipa::path(post, path = "/v1/sign-in", security(()), request_body = SignInCode, responses((status = OK, body = SignedIn)))]
pub(super) async fn sign_in(
    State(home): State<Home>,
    Extension(Codes(codes)): Extension<Codes>,
    Body(SignInCode { code }): Body<SignInCode>,
) -> Result<Json<SignedIn>> {
    if codes.lock().await.remove(&code).is_none_or(|made| made.elapsed() >= LIFETIME) {
        let problem = "this sign-in link has been used, or has expired";
        return Err(ApiError::new(ErrorKind::Unauthorized, problem, "run `tersely console` for a new one"));
    }
    Ok(Json(SignedIn { token: home.token()? }))
}
