//! Loads WebAssembly plugins and runs them under grants and limits.
