//! Guests, settings and stand-ins that the tests share.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use serde_json::{Value, json};
use tersely_compaction::{Brief, Completion, Failure, Model, ModelFailure, Prompt, Provider};
use tersely_sandbox::{Plugin, PluginError, PluginsSettings, Sandbox, Scope, Source};
use tersely_transcript::{Entry, Message};
use tokio::sync::{OnceCell, mpsc, oneshot};

pub fn guest(name: &str) -> PathBuf {
    static GUESTS: LazyLock<PathBuf> = LazyLock::new(|| {
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        assert!(Command::new(root.join("plugins/build")).arg("--guests").status().unwrap().success());
        root.join("target/guests")
    });
    GUESTS.join(name).with_extension("wasm")
}

/// A guest with some text in it replaced by other text of the same length.
pub fn patched(name: &str, replacements: &[(&str, &str)]) -> Vec<u8> {
    let mut bytes = std::fs::read(guest(name)).unwrap();
    for (from, to) in replacements {
        let places: Vec<_> = (0..bytes.len()).filter(|&at| bytes[at..].starts_with(from.as_bytes())).collect();
        assert!(!places.is_empty(), "{name} has no `{from}`");
        places.into_iter().for_each(|at| bytes[at..at + from.len()].copy_from_slice(to.as_bytes()));
    }
    bytes
}

/// Kept between runs, so that most tests compile nothing.
pub fn shared_cache() -> PathBuf {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("sandbox");
    std::fs::create_dir_all(&dir).unwrap();
    dir
}

pub async fn load_bytes(bytes: &[u8]) -> Result<Arc<Plugin>, PluginError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).unwrap();
    Sandbox::new(shared_cache()).load(Source::File(file.path().into()), &PluginsSettings::default()).await
}

/// The test guest under these settings.
pub async fn unruly(settings: Value) -> Arc<Plugin> {
    static LOADED: OnceCell<Arc<Plugin>> = OnceCell::const_new();
    let plugin = LOADED.get_or_init(|| async { load_bytes(&patched("unruly", &[])).await.unwrap() }).await;
    plugin.with_settings(serde_json::from_value(settings).unwrap())
}

/// What the test guest says as a provider that performs `acts`, with the other settings given.
pub async fn act(acts: Value, mut settings: Value, scope: Scope) -> Result<String, Failure> {
    settings["config"] = json!({ "provider": acts });
    Ok(unruly(settings).await.bind(scope).summarize(&brief()).await?.text)
}

pub fn entry(id: &str, message: Message) -> Arc<Entry> {
    Arc::new(Entry::with_id(id.into(), "2026-05-01T10:00:00Z".into(), message))
}

pub fn brief() -> Brief {
    Brief { entries: vec![entry("e1", Message::user("Fix the login page."))], token_budget: 500, ..Brief::default() }
}

#[track_caller]
pub fn assert_has(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in: {text}"));
}

pub type Asked = (Prompt, oneshot::Sender<String>);

/// A model that the test answers for.
struct Puppet(mpsc::UnboundedSender<Asked>);

#[async_trait]
impl Model for Puppet {
    fn window(&self) -> u32 {
        8192
    }

    fn max_output(&self) -> u32 {
        64
    }

    async fn complete(&self, prompt: Prompt) -> Result<Completion, ModelFailure> {
        let (reply, answer) = oneshot::channel();
        self.0.send((prompt, reply)).unwrap();
        let text = answer.await.map_err(|_| ModelFailure::Other(Failure::new("the model is down")))?;
        Ok(Completion { text, input_tokens: 30, output_tokens: 20, cut_off: false })
    }
}

pub fn with_model() -> (Scope, mpsc::UnboundedReceiver<Asked>) {
    let (sender, asked) = mpsc::unbounded_channel();
    (Scope { model: Some(Arc::new(Puppet(sender))), ..Scope::default() }, asked)
}
