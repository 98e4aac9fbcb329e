//! The sandbox, with real components. `plugins/build --guests` builds them from source on first use.

mod cache;
mod exports;
mod imports;
mod limits;
mod loading;
mod registry;
mod support;
