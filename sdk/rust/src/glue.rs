//! What [`export!`](crate::export) expands to: the SDK's traits as the generated ones.

use std::marker::PhantomData;

use crate::bindings::Extension::exports::tersely::plugin::extension;
use crate::bindings::Hook::exports::tersely::plugin::hook;
use crate::bindings::Provider::exports::tersely::plugin::provider;
pub use crate::bindings::base::exports::tersely::plugin::about::Manifest;
use crate::bindings::base::tersely::plugin::types::Error as Raw;
use crate::{CustomMessage, Decision, Error, Event, Level, Plan, Result, Session, Summary};

pub struct Exported<P>(PhantomData<P>);

impl<P: crate::Provider> provider::Guest for Exported<P> {
    fn summarize(plan: Plan) -> Result<Summary, Raw> {
        run(|| P::summarize(plan))
    }
}

impl<P: crate::Hook> hook::Guest for Exported<P> {
    fn session_before_compact(plan: Plan) -> Result<Decision, Raw> {
        run(|| P::session_before_compact(plan))
    }
}

impl<P: crate::Extension> extension::Guest for Exported<P> {
    fn on_event(session: Session, event: Event) -> Result<Vec<CustomMessage>, Raw> {
        run(|| P::on_event(session, event))
    }
}

fn run<T>(export: impl FnOnce() -> Result<T>) -> Result<T, Raw> {
    // The target has no standard error, so a panic's message would be lost.
    std::panic::set_hook(Box::new(|panic| crate::log(Level::Error, panic)));
    export().map_err(Error::into_raw)
}

#[allow(clippy::derivable_impls, reason = "the type is generated")]
impl Default for Manifest {
    fn default() -> Self {
        Self { id: String::new(), label: String::new(), version: String::new(), needs: Vec::new() }
    }
}

impl Manifest {
    pub fn id(self, id: &str) -> Self {
        Self { id: id.into(), ..self }
    }

    pub fn label(self, label: &str) -> Self {
        Self { label: label.into(), ..self }
    }

    pub fn version(self, version: &str) -> Self {
        Self { version: version.into(), ..self }
    }

    pub fn needs<const N: usize>(self, grants: [&str; N]) -> Self {
        Self { needs: grants.map(String::from).into(), ..self }
    }
}
