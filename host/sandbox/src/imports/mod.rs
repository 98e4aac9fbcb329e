//! What a guest can ask of the host. All but this file's imports start by checking a grant.
//!
//! WASI is there so that stock toolchains link. It gives clocks, randomness and a captured standard
//! output, and no files, variables or sockets.

mod history;
mod http;
mod model;
mod workspace;

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use serde_json::Value;
use tokio::runtime::Handle;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::ResourceTable;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::bindings::types::Error;
use crate::bindings::{host, types};
use crate::error::CallFault;
use crate::log::Log;
use crate::memory::MemoryLimit;
use crate::{Effects, Grant, LogLevel, PluginSettings, Scope};

/// State, details and messages become entries, which every later read of the session carries.
const MAX_STORED_KB: usize = 1024;
/// Well inside what a JSON reader accepts, once the value is nested in an entry.
const MAX_STORED_DEPTH: usize = 100;
/// Streams and timers live in the host's memory, outside the guest's limit.
const MAX_WASI_HANDLES: usize = 10_000;

/// The host's side of one call.
pub(crate) struct Context {
    pub settings: Arc<PluginSettings>,
    pub effects: Effects,
    pub memory: MemoryLimit,
    pub trace: Trace,
    /// The id's entry is another file's, so no grant added there would help.
    pub is_namesake: bool,
    id: String,
    scope: Scope,
    caller: Handle,
    wasi: WasiCtx,
    handles: ResourceTable,
}

/// What is known of a call however it ends.
#[derive(Clone)]
pub(crate) struct Trace {
    pub log: Log,
    pub model_tokens: Arc<AtomicU64>,
}

impl Context {
    pub fn new(id: &str, settings: Arc<PluginSettings>, scope: Scope, effects: Effects) -> Self {
        let log = Log::new((settings.max_log_kb.get() as usize).saturating_mul(1024));
        let wasi = WasiCtx::builder().stdout(log.clone()).stderr(log.clone()).allow_tcp(false).allow_udp(false).build();
        let mut handles = ResourceTable::new();
        handles.set_max_capacity(MAX_WASI_HANDLES);
        Self {
            effects: Effects { workspace: scope.workspace.clone(), ..effects },
            memory: MemoryLimit::new(&settings),
            trace: Trace { log, model_tokens: Arc::default() },
            is_namesake: false,
            id: id.into(),
            caller: Handle::current(),
            settings,
            scope,
            wasi,
            handles,
        }
    }

    fn require(&self, grant: Grant) -> Result<(), Error> {
        if self.settings.allow.contains(&grant) { Ok(()) } else { Err(self.lacks(&grant)) }
    }

    fn lacks(&self, grant: &Grant) -> Error {
        let id = &self.id;
        let remedy = if self.is_namesake {
            format!("it is not the installed `{id}`, so install it with `--allow {grant}`, or use `tersely plugin dev`")
        } else {
            format!("add \"{grant}\" to `plugins.entries.{id}.allow`")
        };
        self.deny(format!("it has no `{grant}` grant; {remedy}"))
    }

    fn too_large(&self, what: &str) -> Error {
        let (id, limit) = (&self.id, self.settings.max_output_kb);
        self.deny(format!("{what} would pass {limit} KB; raise `plugins.entries.{id}.maxOutputKb`"))
    }

    /// Logged too, since the guest may keep the refusal to itself.
    fn deny(&self, reason: String) -> Error {
        self.trace.log.add(LogLevel::Warn, &reason);
        Error::Denied(reason)
    }

    /// Does the operation's own work on the caller's threads, where no guest can hold it up.
    fn delegate<T: Send + 'static, W: Future<Output = Result<T, String>> + Send + 'static>(
        &self,
        work: W,
    ) -> impl Future<Output = Result<T, Error>> + use<T, W> {
        let task = AbortOnDropHandle::new(self.caller.spawn(work));
        async { task.await.map_err(failed)?.map_err(Error::Failed) }
    }
}

fn failed(cause: impl ToString) -> Error {
    Error::Failed(cause.to_string())
}

pub(crate) fn storable(what: &str, bytes: usize) -> Result<(), CallFault> {
    if bytes > MAX_STORED_KB * 1024 {
        return Err(CallFault::Failed(format!("its {what} cannot be stored: the limit is {MAX_STORED_KB} KB")));
    }
    Ok(())
}

pub(crate) fn storable_json(what: &str, json: &str) -> Result<Value, CallFault> {
    fn depth(value: &Value) -> usize {
        let inner = match value {
            Value::Array(items) => items.iter().map(depth).max(),
            Value::Object(fields) => fields.values().map(depth).max(),
            _ => None,
        };
        inner.map_or(0, |inner| inner + 1)
    }

    storable(what, json.len())?;
    let refuse = |why| CallFault::Failed(format!("its {what} cannot be stored: {why}"));
    let value = serde_json::from_str(json).map_err(|error| refuse(format!("not JSON ({error})")))?;
    if depth(&value) > MAX_STORED_DEPTH {
        return Err(refuse(format!("nested more than {MAX_STORED_DEPTH} deep")));
    }
    Ok(value)
}

impl WasiView for Context {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.handles }
    }
}

impl types::Host for Context {}

impl host::Host for Context {
    fn log(&mut self, level: host::Level, message: String) {
        let level = match level {
            host::Level::Debug => LogLevel::Debug,
            host::Level::Info => LogLevel::Info,
            host::Level::Warn => LogLevel::Warn,
            host::Level::Error => LogLevel::Error,
        };
        self.trace.log.add(level, &message);
    }

    fn settings(&mut self) -> String {
        self.settings.config.to_string()
    }

    fn count_tokens(&mut self, text: String) -> u32 {
        tersely_transcript::tokens::of_text(&text)
    }

    fn get_state(&mut self) -> Option<String> {
        self.effects.state.as_ref().or(self.scope.state.as_ref()).map(Value::to_string)
    }

    fn set_state(&mut self, json: String) -> wasmtime::Result<()> {
        let state = storable_json("state", &json)?;
        self.effects.state = Some(state).filter(|state| Some(state) != self.scope.state.as_ref());
        Ok(())
    }
}
