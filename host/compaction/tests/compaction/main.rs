//! The engine with scripted providers, hooks and models. Real ones are tested end to end.

mod chain;
mod ladder;
mod properties;
mod record;
mod settings;
mod stages;
mod standing;
mod support;
mod work;
