//! Plans a compaction, has it summarised and safeguards the result.

mod contract;

pub use contract::*;
