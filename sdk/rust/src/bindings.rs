//! Generated from the WIT. Each export has a world of its own, so that a component can have any of them.
//!
//! The modules bear the traits' names, by which [`export!`](crate::export) finds them.

#![allow(non_snake_case)]

pub mod base {
    wit_bindgen::generate!({
        path: "wit",
        world: "base",
        pub_export_macro: true,
        generate_unused_types: true,
        additional_derives: [PartialEq],
    });
}

macro_rules! exporting {
    ($name:ident, $world:tt) => {
        pub mod $name {
            wit_bindgen::generate!({
                path: "wit",
                inline: $world,
                pub_export_macro: true,
                additional_derives: [PartialEq],
                with: { "tersely:plugin/types@0.1.0": crate::bindings::base::tersely::plugin::types },
                generate_all,
            });
        }
    };
}

exporting!(Provider, "package tersely:sdk; world provides { export tersely:plugin/provider@0.1.0; }");
exporting!(Hook, "package tersely:sdk; world hooks { export tersely:plugin/hook@0.1.0; }");
exporting!(Extension, "package tersely:sdk; world extends { export tersely:plugin/extension@0.1.0; }");
