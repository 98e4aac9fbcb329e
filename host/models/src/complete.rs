//! Calls a model, and tries again while that can help and the caller has seen nothing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use http::header::{CONTENT_TYPE, HeaderMap, RETRY_AFTER};
use jiff::Timestamp;
use reqwest::Response;
use tersely_formats::wire::{Delta, ErrorClass, Refusal, ReplyError, Request, classify};
use tersely_transcript::{Block, Message, Trim};
use tokio::time::timeout;

use crate::experience::{Experience, Subject};
use crate::limits::max_output;
use crate::reply::{ReplyReader, read_up_to};
use crate::{ModelError, Models, Target};

const MAX_RETRIES: u32 = 3;
/// How often a refused request is respelt in the model's dialect.
const MAX_CORRECTIONS: u32 = 4;
const FIRST_BACKOFF: Duration = Duration::from_millis(250);
/// A provider that asks for a longer wait fails at once, so that a fallback model can answer.
const MAX_WAIT: Duration = Duration::from_secs(60);
/// How long a body may go on after its last event. Reading it to its end frees the connection for reuse.
const LINGER: Duration = Duration::from_millis(50);
const MAX_ERROR_BYTES: usize = 64 << 10;
/// Anything shorter is a placeholder, and masking it would garble the message.
const MIN_KEY_LENGTH: usize = 6;

struct Failure {
    error: ModelError,
    retry_after: Option<Duration>,
    /// The provider's own word on whether to try again.
    should_retry: Option<bool>,
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self { error, retry_after: None, should_retry: None }
    }
}

impl Models {
    /// Streams a reply. `request.model` and `request.provider` are set from `target`.
    /// Dropping the future closes the connection.
    pub async fn complete(
        &self,
        target: &Target,
        mut request: Request,
        on_delta: &mut (dyn FnMut(Delta) + Send),
    ) -> Result<Message, ModelError> {
        let experience = self.experiences.of(target);
        fit(&mut request, target, &experience);
        let mut dialect = experience.dialect.lock().clone();
        let (mut retries, mut corrections, mut lowered) = (0, 0, false);
        loop {
            dialect.apply(&mut request, target);
            let mut delivered = false;
            let mut deliver = |delta| {
                delivered = true;
                on_delta(delta);
            };
            let Failure { error, retry_after, should_retry } = match attempt(target, &request, &mut deliver).await {
                Ok(reply) => {
                    // Only an answer shows that the refusals were understood.
                    if corrections > 0 {
                        *experience.dialect.lock() = dialect;
                    }
                    return Ok(Message { provider: Some(request.provider), model: Some(request.model), ..reply });
                }
                Err(failure) if delivered => return Err(failure.error),
                Err(failure) => failure,
            };
            match error.refusal() {
                Some(refusal) if refusal.class == ErrorClass::OutputLimit && !lowered => {
                    let cap = refusal.output_cap().filter(|&cap| request.max_tokens.is_none_or(|asked| cap < asked));
                    let Some(lower) = cap.or(request.max_tokens.map(|asked| asked.div_ceil(2))) else {
                        return Err(error);
                    };
                    (request.max_tokens, lowered) = (Some(lower), true);
                    if let Some(cap) = cap {
                        experience.lessons.lock().learn(target.credential(), Subject::Output, cap, Instant::now());
                    }
                }
                Some(refusal) if corrections < MAX_CORRECTIONS && dialect.correct(refusal, &request, target) => {
                    corrections += 1;
                }
                _ => {
                    let backoff = (FIRST_BACKOFF * 2_u32.pow(retries)).mul_f64(1.0 - fastrand::f64() / 4.0);
                    let wait = retry_after.or_else(|| error.refusal()?.retry_after).unwrap_or(backoff);
                    if retries == MAX_RETRIES
                        || wait > MAX_WAIT
                        || !should_retry.unwrap_or_else(|| is_transient(&error))
                    {
                        return Err(error);
                    }
                    retries += 1;
                    tracing::debug!(model = target.name(), retries, ?wait, "calling the model again");
                    tokio::time::sleep(wait).await;
                }
            }
        }
    }
}

/// Leaves out of the request what this model is known not to take.
fn fit(request: &mut Request, target: &Target, experience: &Experience) {
    (request.provider, request.model) = (target.provider().to_owned(), target.id().to_owned());
    request.max_tokens = request.max_tokens.map(|asked| asked.min(max_output(target, experience).unwrap_or(asked)));
    let Some(model) = target.settings() else { return };
    if model.input.as_ref().is_some_and(|input| !input.iter().any(|kind| kind == "image")) {
        for message in request.messages.iter_mut().filter(|message| message.content.iter().any(Block::is_media)) {
            Trim::DropMedia.apply(Arc::make_mut(message), "");
        }
    }
}

fn is_transient(error: &ModelError) -> bool {
    match error {
        ModelError::Unreachable { .. } | ModelError::CutStream { .. } => true,
        ModelError::Refused { refusal, status, .. } if !refusal.is_final() => match refusal.class {
            ErrorClass::RateLimit => true,
            ErrorClass::Other => matches!(status, None | Some(408 | 409 | 500..)),
            _ => false,
        },
        _ => false,
    }
}

async fn attempt(
    target: &Target,
    request: &Request,
    on_delta: &mut (dyn FnMut(Delta) + Send),
) -> Result<Message, Failure> {
    let (provider, api, credentials) = (&target.provider, target.api(), target.credentials()?);
    let model = || target.name().to_owned();
    let timed_out = |_| ModelError::TimedOut { model: model(), seconds: provider.timeout().as_secs() };
    let refused =
        |refusal, status| ModelError::Refused { refusal: masked(refusal, &credentials), status, model: model() };
    let failed = |error| match error {
        ReplyError::Refused(refusal) => refused(refusal, None),
        ReplyError::Cut => ModelError::CutStream { model: model() },
        ReplyError::Malformed(cause) => ModelError::BadReply { model: model(), cause },
    };

    let call = provider.client()?.post(target.url()).headers(target.headers()?);
    let call = call.header(CONTENT_TYPE, "application/json").body(api.encode_request(request));
    let sent = timeout(provider.timeout(), call.send()).await.map_err(timed_out)?;
    let mut response = sent.map_err(|error| provider.unreachable(error))?;
    if !response.status().is_success() {
        let (status, retry_after) = (Some(response.status().as_u16()), retry_after(&response));
        let should_retry = header(&response, "x-should-retry").and_then(|word| word.parse().ok());
        let body = timeout(provider.timeout(), read_up_to(response, MAX_ERROR_BYTES)).await.unwrap_or_default();
        let error = refused(classify(status, &String::from_utf8_lossy(&body)), status);
        return Err(Failure { error, retry_after, should_retry });
    }

    let mut reader = ReplyReader::new(api, header(&response, CONTENT_TYPE.as_str()).unwrap_or_default());
    while !reader.is_done() {
        match timeout(provider.timeout(), response.chunk()).await.map_err(timed_out)? {
            Ok(Some(bytes)) => reader.push(&bytes, on_delta).map_err(failed)?,
            Err(_) if !reader.is_stream() => return Err(failed(ReplyError::Cut).into()),
            // A stream shows by its events whether it is whole.
            Ok(None) | Err(_) => break,
        }
    }
    timeout(LINGER, read_up_to(response, MAX_ERROR_BYTES)).await.ok();
    let streamed = reader.is_stream();
    let reply = reader.finish().map_err(failed)?;
    if !streamed && !reply.text().is_empty() {
        on_delta(Delta::Text(reply.text().into_owned()));
    }
    Ok(reply)
}

fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

fn retry_after(response: &Response) -> Option<Duration> {
    let seconds = |name| Duration::try_from_secs_f64(header(response, name)?.trim().parse().ok()?).ok();
    let until_date = || {
        let date =
            jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(header(response, RETRY_AFTER.as_str())?).ok()?;
        Some(date.duration_since(Timestamp::now()).try_into().unwrap_or_default())
    };
    seconds("retry-after-ms").map(|ms| ms / 1000).or(seconds(RETRY_AFTER.as_str())).or_else(until_date)
}

/// Providers quote a key that they reject.
fn masked(mut refusal: Refusal, credentials: &HeaderMap) -> Refusal {
    let keys = credentials.values().filter_map(|value| value.to_str().ok()?.rsplit(' ').next());
    for key in keys.filter(|key| key.len() >= MIN_KEY_LENGTH) {
        refusal.message = refusal.message.replace(key, "<key>");
    }
    refusal
}
