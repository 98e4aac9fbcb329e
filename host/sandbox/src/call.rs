//! One call into a fresh instance, under every limit.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Instance;
use wasmtime::{ResourceLimiter, Store, Trap, UpdateDeadline};

use crate::code::Code;
use crate::error::CallFault;
use crate::imports::Context;
use crate::{Effects, PluginSettings};

/// Tables hold function pointers, outside the guest's memory.
const MAX_TABLE_ELEMENTS: usize = 1_000_000;

/// An exported function with its arguments.
pub(crate) trait Function: Send + 'static {
    const NAME: &str;
    type Answer: Send + 'static;

    /// A [`CallFault`] among the errors is passed on as it is; any other is a crash.
    fn call(
        self,
        code: &Code,
        store: &mut Store<Context>,
        instance: &Instance,
    ) -> impl Future<Output = wasmtime::Result<Self::Answer>> + Send;
}

/// Dropping the future stops the guest, and whatever it is waiting for.
pub(crate) async fn call<F: Function>(
    code: Arc<Code>,
    context: Context,
    function: F,
) -> Result<(F::Answer, Effects), CallFault> {
    let settings = context.settings.clone();
    let cpu = Duration::from_millis(settings.cpu_ms.get().into());
    let guest = code.runtime.spawn(cpu, async move {
        let output_bytes = context.settings.output_bytes();
        let mut store = Store::new(&code.runtime.engine, context);
        store.limiter(|context| &mut context.memory);
        store.set_hostcall_fuel(output_bytes);
        store.set_epoch_deadline(1);
        // Tokio's own yield lets timers and sockets in before the guest goes on.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        let instance = code.pre.instantiate_async(&mut store).await?;
        let answer = function.call(&code, &mut store, &instance).await?;
        Ok((answer, store.into_data().effects))
    });
    match tokio::time::timeout(settings.timeout(), guest).await {
        Ok(Ok(Some(result))) => result.map_err(|error| fault(error, &settings)),
        Ok(Ok(None)) => Err(CallFault::limit(cpu.as_millis(), "ms of CPU time", "cpuMs")),
        Ok(Err(panic)) => Err(CallFault::Trapped(panic.to_string())),
        Err(_) => Err(CallFault::limit(settings.timeout().as_millis(), "ms of wall time", "timeoutMs")),
    }
}

fn fault(error: wasmtime::Error, settings: &PluginSettings) -> CallFault {
    let error = match error.downcast() {
        Ok(fault) => return fault,
        Err(other) => other,
    };
    let cause = error.root_cause().to_string();
    match error.downcast_ref() {
        Some(Trap::UnreachableCodeReached) => {
            CallFault::Trapped("it trapped, as on a panic or an uncaught exception".into())
        }
        Some(Trap::StackOverflow) => CallFault::Trapped("it overflowed its stack".into()),
        // Wasmtime has no public type for this one.
        None if cause.contains("fuel allocated for hostcalls") => {
            CallFault::limit(settings.max_output_kb.get(), "KB of output", "maxOutputKb")
        }
        _ => CallFault::Trapped(cause),
    }
}

/// Counts all of an instance's memories together.
pub(crate) struct MemoryLimit {
    limit_mb: u32,
    bytes: usize,
    table_elements: usize,
}

impl MemoryLimit {
    pub fn new(settings: &PluginSettings) -> Self {
        Self { limit_mb: settings.memory_mb.get(), bytes: 0, table_elements: 0 }
    }
}

// These fail the call. If they only refused, the guest would abort and the cause would be lost.
impl ResourceLimiter for MemoryLimit {
    fn memory_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.bytes = self.bytes.saturating_add(desired - current);
        if self.bytes.div_ceil(1 << 20) > self.limit_mb as usize {
            return Err(CallFault::limit(self.limit_mb, "MB of memory", "memoryMb").into());
        }
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, _: Option<usize>) -> wasmtime::Result<bool> {
        self.table_elements = self.table_elements.saturating_add(desired - current);
        wasmtime::ensure!(self.table_elements <= MAX_TABLE_ELEMENTS, "its tables passed {MAX_TABLE_ELEMENTS} elements");
        Ok(true)
    }

    // Each memory reserves gigabytes of addresses, however small it is.
    fn memories(&self) -> usize {
        8
    }
}
