//! The `models` section of the configuration.

use std::collections::BTreeMap;
use std::fmt;

use serde::Deserialize;
use serde_json::Value;
use tersely_formats::wire::Api;

/// Id, address, API, and the variable that holds the key.
const PREDEFINED: [(&str, &str, Api, Option<&str>); 4] = [
    ("openai", "https://api.openai.com/v1", Api::OpenAiResponses, Some("OPENAI_API_KEY")),
    ("anthropic", "https://api.anthropic.com", Api::AnthropicMessages, Some("ANTHROPIC_API_KEY")),
    // Where Codex sends a ChatGPT plan's token.
    ("chatgpt", "https://chatgpt.com/backend-api/codex", Api::OpenAiResponses, None),
    ("ollama", "http://127.0.0.1:11434/v1", Api::OpenAiCompletions, None),
];

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ModelsSettings {
    pub mode: Mode,
    pub providers: BTreeMap<String, ProviderSettings>,
}

/// Whether the configured providers add to the predefined ones or take their place.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mode {
    #[default]
    Merge,
    Replace,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct ProviderSettings {
    pub base_url: Option<String>,
    pub api_key: Option<Secret>,
    pub api: Option<Api>,
    pub auth: Option<Auth>,
    /// Sends the key as a bearer token, also where the API has a header of its own for it.
    pub auth_header: bool,
    pub headers: BTreeMap<String, Secret>,
    pub max_tokens: Option<u32>,
    /// How long the provider may stay silent.
    pub timeout_seconds: Option<u64>,
    pub models: Vec<ModelSettings>,
}

/// What `apiKey` holds. Tokens are sent as bearer tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Auth {
    ApiKey,
    Token,
    Oauth,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct ModelSettings {
    pub id: String,
    /// Accepted, like `cost`, so that OpenClaw's settings load. Neither is used.
    pub name: Option<String>,
    pub cost: Option<Value>,
    pub api: Option<Api>,
    /// If false, no thinking level is sent.
    pub reasoning: Option<bool>,
    /// If this lacks "image", a note is sent in the place of each image or file.
    pub input: Option<Vec<String>>,
    pub context_window: Option<u32>,
    /// Caps the window, however that is found.
    pub context_tokens: Option<u32>,
    pub max_tokens: Option<u32>,
}

/// Text that may be a key, in which `${NAME}` stands for an environment variable.
#[derive(Clone, PartialEq, Eq, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// The text with its variables filled in, or the name of one that is not set.
    pub(crate) fn resolve(&self, env: &dyn Fn(&str) -> Option<String>) -> Result<String, String> {
        let (mut resolved, mut rest) = (String::new(), self.0.as_str());
        while let Some((before, (name, after))) =
            rest.split_once("${").and_then(|(before, opened)| Some((before, opened.split_once('}')?)))
        {
            let value = env(name).filter(|value| !value.trim().is_empty()).ok_or(name)?;
            resolved.extend([before, value.trim()]);
            rest = after;
        }
        Ok((resolved + rest).trim().to_owned())
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("<hidden>")
    }
}

impl ModelsSettings {
    /// A predefined provider that is given another address takes no key from the environment unasked.
    pub(crate) fn with_predefined(mut self) -> BTreeMap<String, ProviderSettings> {
        for (id, base_url, api, variable) in PREDEFINED {
            if self.mode == Mode::Replace && !self.providers.contains_key(id) {
                continue;
            }
            let provider = self.providers.entry(id.to_owned()).or_default();
            provider.api.get_or_insert(api);
            let host = |url: &str| url.split('/').nth(2).map(str::to_ascii_lowercase);
            if host(provider.base_url.get_or_insert_with(|| base_url.to_owned())) == host(base_url) {
                provider.api_key = provider.api_key.take().or(variable.map(|name| Secret(format!("${{{name}}}"))));
            }
        }
        self.providers
    }
}
