//! Sends a client's request on, and passes the answer back untouched.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::{HeaderMap, Method, StatusCode, header};
use tersely_engine::Result;
use tersely_engine::request::Payer;
use tersely_engine::settings::EngineSettings;
use tersely_formats::wire::{Api, Refusal, classify};
use tersely_models::ReplyTap;
use tersely_transcript::Message;
use tokio::time::{Instant, timeout_at};

use crate::tuning::{ERROR_WAIT, OUTPUT_WAIT, PEEK_BYTES};

pub struct ProxyRequest {
    pub provider: String,
    pub method: Method,
    /// The provider's own, such as `/v1/messages?beta=true`.
    pub path_and_query: String,
    pub headers: HeaderMap,
    /// As it came.
    pub body: Bytes,
    /// Without its content encoding; none if that could not be undone.
    pub decoded: Option<Bytes>,
}

pub struct ProxyResponse {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: BoxStream<'static, reqwest::Result<Bytes>>,
}

pub(super) struct Upstream<'a> {
    pub settings: Arc<EngineSettings>,
    pub request: &'a ProxyRequest,
    /// If it is the configured key, the caller showed the daemon's token, which must not go any further.
    pub payer: Payer,
}

impl Upstream<'_> {
    /// Sends the request with this body, or as it came.
    pub async fn send(&self, rebuilt: Option<Bytes>) -> Result<ProxyResponse> {
        let ProxyRequest { provider, method, path_and_query, headers, body, .. } = self.request;
        let mut headers = headers.clone();
        if rebuilt.is_some() {
            headers.remove(header::CONTENT_ENCODING);
        }
        let body = rebuilt.unwrap_or_else(|| body.clone());
        let mut answer = self
            .settings
            .models
            .forward(provider, method.clone(), path_and_query, headers, body, self.payer == Payer::Configured)
            .await?;
        Ok(ProxyResponse {
            status: answer.status(),
            headers: std::mem::take(answer.headers_mut()),
            body: answer.bytes_stream().boxed(),
        })
    }
}

impl ProxyResponse {
    /// Why the provider refused, if it did. The body stays whole for the client.
    pub(super) async fn refusal(&mut self, api: Api) -> Option<Refusal> {
        if !self.status.is_success() {
            let start = self.peek(ERROR_WAIT, |_| false).await;
            return Some(classify(Some(self.status.as_u16()), &String::from_utf8_lossy(&start)));
        }
        // Responses reports an overflow inside the stream, after an event or two that say nothing.
        let mut tap = self.tap(api);
        if api == Api::OpenAiResponses && tap.is_stream() {
            let has_output = |start: &[u8]| memchr::memmem::find(start, b"response.output_").is_some();
            let start = self.peek(OUTPUT_WAIT, has_output).await;
            if !has_output(&start) {
                tap.push(&start);
            }
        }
        tap.refusal()
    }

    /// Has `on_reply` called with the model's reply, once all of it has come.
    pub(super) fn tapped(self, api: Api, on_reply: impl FnOnce(Message) + Send + 'static) -> Self {
        let tap = Some((self.tap(api), Box::new(on_reply) as OnReply));
        Self { body: Tapped { body: self.body, tap }.boxed(), ..self }
    }

    fn tap(&self, api: Api) -> ReplyTap {
        let content_type = self.headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok());
        ReplyTap::new(api, content_type.unwrap_or_default())
    }

    /// The start of the body, which is left to be read again.
    async fn peek(&mut self, wait: Duration, is_enough: impl Fn(&[u8]) -> bool) -> Vec<u8> {
        let (mut start, mut chunks, deadline) = (Vec::new(), Vec::new(), Instant::now() + wait);
        let mut rest = std::mem::replace(&mut self.body, stream::empty().boxed()).fuse();
        while start.len() < PEEK_BYTES
            && !is_enough(&start)
            && let Ok(Some(chunk)) = timeout_at(deadline, rest.next()).await
        {
            start.extend_from_slice(chunk.as_deref().unwrap_or_default());
            chunks.push(chunk);
        }
        self.body = stream::iter(chunks).chain(rest).boxed();
        start
    }
}

type OnReply = Box<dyn FnOnce(Message) + Send>;

struct Tapped {
    body: BoxStream<'static, reqwest::Result<Bytes>>,
    tap: Option<(ReplyTap, OnReply)>,
}

impl Stream for Tapped {
    type Item = reqwest::Result<Bytes>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Option<Self::Item>> {
        let chunk = ready!(self.body.poll_next_unpin(context));
        if let (Some(Ok(bytes)), Some((tap, _))) = (&chunk, &mut self.tap) {
            tap.push(bytes);
            if tap.is_done() {
                self.finish();
            }
        }
        Poll::Ready(chunk)
    }
}

impl Tapped {
    fn finish(&mut self) {
        if let Some((tap, on_reply)) = self.tap.take()
            && let Some(reply) = tap.finish()
        {
            on_reply(reply);
        }
    }
}

/// Neither servers nor clients need read a body to its very end.
impl Drop for Tapped {
    fn drop(&mut self) {
        self.finish();
    }
}
