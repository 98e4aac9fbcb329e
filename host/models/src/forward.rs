//! Passes a proxy client's request on to its provider.

use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderMap, Method};
use tersely_formats::wire::Api;

use crate::provider::credential_headers;
use crate::{ModelError, Models};

const HOP_BY_HOP: [&str; 9] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];
/// These describe the client's own request. Without `accept-encoding`, the reply is one that a tap can read.
const NOT_FORWARDED: [&str; 4] = ["host", "content-length", "expect", "accept-encoding"];
const OWN_PREFIX: &str = "x-tersely-";

impl Models {
    /// Sends the request once, and returns any answer, less its hop-by-hop headers.
    ///
    /// `path_and_query` is the provider's own, such as `/v1/messages?beta=true`. The configured key and
    /// headers are sent only with `use_configured_key`, and then in the place of the client's credentials.
    pub async fn forward(
        &self,
        provider: &str,
        method: Method,
        path_and_query: &str,
        mut headers: HeaderMap,
        body: Bytes,
        use_configured_key: bool,
    ) -> Result<reqwest::Response, ModelError> {
        let provider = self.provider(provider)?;
        let url = provider.address.resolve(provider.api(), path_and_query);
        let url = url.ok_or_else(|| ModelError::BadPath { provider: provider.id.clone() })?;
        remove_hop_by_hop(&mut headers);
        remove(&mut headers, |name| NOT_FORWARDED.contains(&name) || name.starts_with(OWN_PREFIX));
        if use_configured_key {
            remove(&mut headers, |name| credential_headers().any(|own| own == name));
            let mut configured = provider.credentials(Api::of_path(url.path()).unwrap_or(provider.api()), &url)?;
            // A list of features: the client's add to the configured ones.
            if let Some(betas) = configured.remove("anthropic-beta") {
                headers.append("anthropic-beta", betas);
            }
            headers.extend(configured);
        }
        let request = provider.client()?.request(method, url).headers(headers).body(body);
        let mut response = request.send().await.map_err(|error| provider.unreachable(error))?;
        remove_hop_by_hop(response.headers_mut());
        Ok(response)
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let listed = headers.get_all(CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<String> =
        listed.flat_map(|names| names.split(',')).map(|name| name.trim().to_lowercase()).collect();
    remove(headers, |name| HOP_BY_HOP.contains(&name) || listed.iter().any(|listed| listed == name));
}

fn remove(headers: &mut HeaderMap, unwanted: impl Fn(&str) -> bool) {
    let names: Vec<_> = headers.keys().filter(|name| unwanted(name.as_str())).cloned().collect();
    for name in names {
        headers.remove(name);
    }
}
