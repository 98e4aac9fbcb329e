//! HTTP to the hosts that a plugin was granted. A redirect is an answer, since it could lead anywhere.

use std::sync::LazyLock;

use reqwest::{Client, Method, Url, redirect};

use super::{Context, failed};
use crate::Grant;
use crate::bindings::http::{Host, Request, Response};
use crate::bindings::types::Error;

/// With these a guest could reach another site at the same address, or pass one request off as two.
const HOSTS_OWN_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

static CLIENT: LazyLock<reqwest::Result<Client>> = LazyLock::new(|| {
    // It fails only if a provider is installed already.
    #[allow(deprecated, reason = "the other provider needs more than a C compiler to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder().redirect(redirect::Policy::none()).user_agent("tersely").build()
});

impl Host for Context {
    async fn fetch(&mut self, request: Request) -> Result<Response, Error> {
        let url = Url::parse(&request.url).map_err(|error| failed(format!("bad URL: {error}")))?;
        if !matches!(url.scheme(), "http" | "https") {
            return Err(failed("the URL must start with http:// or https://"));
        }
        if !self.settings.allow.iter().any(|grant| grant.reaches(&url)) {
            return Err(self.lacks(&Grant::for_url(&url)));
        }
        let method = Method::from_bytes(request.method.to_uppercase().as_bytes()).map_err(failed)?;
        let mut outgoing = CLIENT.as_ref().map_err(failed)?.request(method, url).body(request.body);
        for (name, value) in request.headers {
            if !HOSTS_OWN_HEADERS.iter().any(|own| name.eq_ignore_ascii_case(own)) {
                outgoing = outgoing.header(name, value);
            }
        }

        let mut answer = outgoing.send().await.map_err(broken)?;
        let mut body = Vec::new();
        while let Some(chunk) = answer.chunk().await.map_err(broken)? {
            if body.len() + chunk.len() > self.settings.output_bytes() {
                return Err(self.too_large("the response"));
            }
            body.extend_from_slice(&chunk);
        }
        let headers = answer.headers().iter();
        let headers = headers.map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()));
        Ok(Response { status: answer.status().as_u16(), headers: headers.collect(), body })
    }
}

/// With its causes, and without the URL, which may hold a key.
fn broken(error: reqwest::Error) -> Error {
    Error::Failed(format!("{:#}", wasmtime::Error::new(error.without_url())))
}
