//! Sends a client's request on, and passes the answer back untouched.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt};
use http::{HeaderMap, Method, StatusCode, header};
use tersely_formats::wire::{Refusal, classify};
use tersely_models::{Models, ReplyTap};
use tersely_transcript::Message;

use crate::Result;

/// As much of an error's body as is read to classify it.
const REFUSAL_BYTES: usize = 256 << 10;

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
    pub models: Arc<Models>,
    pub request: &'a ProxyRequest,
    /// The caller showed the daemon's token, which must not go any further.
    pub uses_configured_key: bool,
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
            .models
            .forward(provider, method.clone(), path_and_query, headers, body, self.uses_configured_key)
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
    pub(super) async fn refusal(&mut self) -> Option<Refusal> {
        if self.status.is_success() {
            return None;
        }
        let (mut start, mut chunks) = (Vec::new(), Vec::new());
        let mut rest = std::mem::replace(&mut self.body, stream::empty().boxed()).fuse();
        while start.len() < REFUSAL_BYTES
            && let Some(chunk) = rest.next().await
        {
            start.extend_from_slice(chunk.as_deref().unwrap_or_default());
            chunks.push(chunk);
        }
        self.body = stream::iter(chunks).chain(rest).boxed();
        Some(classify(Some(self.status.as_u16()), &String::from_utf8_lossy(&start)))
    }

    /// Has `on_reply` called with the model's reply, once all of it has passed through.
    pub(super) fn tapped(self, tap: ReplyTap, on_reply: impl FnOnce(Message) + Send + 'static) -> Self {
        Self { body: Tapped { body: self.body, tap: Some((tap, Box::new(on_reply))) }.boxed(), ..self }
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
        }
        Poll::Ready(chunk)
    }
}

/// On drop, since neither servers nor clients need read a body to its very end.
impl Drop for Tapped {
    fn drop(&mut self) {
        if let Some((tap, on_reply)) = self.tap.take()
            && let Some(reply) = tap.finish()
        {
            on_reply(reply);
        }
    }
}
