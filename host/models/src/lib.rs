//! Calls model providers and finds a model's window.
