//! Write Tersely plugins in Rust: implement [`Provider`], [`Hook`] or [`Extension`], then call [`export!`].
//!
//! ```
//! use tersely_sdk::{Origin, Plan, Provider, Result, Summary};
//!
//! struct Requests;
//!
//! impl Provider for Requests {
//!     fn summarize(plan: Plan) -> Result<Summary> {
//!         let asked = plan.entries.iter().filter(|entry| entry.origin == Origin::Person);
//!         Ok(asked.map(|entry| format!("- {}\n", entry.text)).collect::<String>().into())
//!     }
//! }
//!
//! tersely_sdk::export!(Requests: Provider);
//! ```
//!
//! Each call gets a fresh instance, so nothing lasts between calls except [`set_state`].
//! Outside WebAssembly the imports have stand-ins, so `cargo test` runs a plugin's logic: see `testing`.

#[doc(hidden)]
pub mod bindings;
mod error;
#[doc(hidden)]
pub mod glue;
mod imports;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod traits;
mod types;

pub use error::{Error, Result};
pub use imports::*;
pub use traits::{Extension, Hook, Provider};
pub use types::*;

/// Makes a type the plugin, exporting the traits named and no others.
///
/// `id`, `label`, `version` and `needs` may follow. The first three default to the crate's name,
/// description and version.
///
/// ```
/// # use tersely_sdk::*;
/// # struct Notes;
/// # impl Provider for Notes { fn summarize(_: Plan) -> Result<Summary> { Ok("".into()) } }
/// # impl Hook for Notes { fn session_before_compact(_: Plan) -> Result<Decision> { Ok(Decision::proceed()) } }
/// tersely_sdk::export!(Notes: Provider + Hook, label = "Meeting notes", needs = ["model"]);
/// ```
#[macro_export]
macro_rules! export {
    ($plugin:ident : $first:ident $(+ $more:ident)* $(, $key:ident = $value:expr)* $(,)?) => {
        const _: () = {
            struct __About;

            impl $crate::bindings::base::exports::tersely::plugin::about::Guest for __About {
                fn describe() -> $crate::glue::Manifest {
                    $crate::glue::Manifest::default()
                        .id(&env!("CARGO_PKG_NAME").to_lowercase().replace('_', "-"))
                        .label(env!("CARGO_PKG_DESCRIPTION"))
                        .version(env!("CARGO_PKG_VERSION"))
                        $(.$key($value))*
                }
            }

            type __Exported = $crate::glue::Exported<$plugin>;

            // A native linker refuses the exports' names.
            #[cfg(target_family = "wasm")]
            const _: () = {
                $crate::bindings::base::export!(__About with_types_in $crate::bindings::base);
                $crate::bindings::$first::export!(__Exported with_types_in $crate::bindings::$first);
                $($crate::bindings::$more::export!(__Exported with_types_in $crate::bindings::$more);)*
            };

            // Natively, this checks that the traits are implemented and counts as their use.
            fn __check<P: $crate::$first $(+ $crate::$more)*>(_: __About, _: Option<__Exported>) {}
            let _ = __check::<$plugin>;
            let _ = __About;
        };
    };
}
