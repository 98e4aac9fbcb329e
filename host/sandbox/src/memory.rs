//! Bounds what one instance may allocate.

use wasmtime::ResourceLimiter;

use crate::PluginSettings;
use crate::error::CallFault;

/// Tables hold function pointers, outside the guest's memory.
const MAX_TABLE_ELEMENTS: usize = 1_000_000;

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
