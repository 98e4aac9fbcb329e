//! One call into a fresh instance, under every limit.

use std::sync::Arc;
use std::time::Duration;

use wasmtime::component::Instance;
use wasmtime::{Store, Trap, UpdateDeadline};

use crate::code::Code;
use crate::error::CallFault;
use crate::imports::Context;
use crate::{Effects, PluginSettings};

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
