//! Runs a plugin's logic under `cargo test`, with no WebAssembly.
//!
//! The imports answer from a [`Host`] that each thread, and so each test, has for itself.
//!
//! ```
//! use tersely_sdk::{model, testing};
//!
//! testing::host(|host| host.model = Some(|prompt| Ok(prompt.user.to_uppercase())));
//! assert_eq!(model::complete(&model::Prompt::new("", "hello", 10)).unwrap().text, "HELLO");
//! ```

use std::cell::RefCell;
use std::collections::BTreeMap;

pub use serde_json::json;

use crate::bindings::base::tersely::plugin::{host::Level, http, model};
use crate::{Entry, IdentifierPolicy, Origin, Plan, Reason, Result, Role, Session, ToolCall};

/// What the imports answer with, and what the plugin has written.
#[derive(Default)]
pub struct Host {
    pub settings: Option<serde_json::Value>,
    pub state: Option<serde_json::Value>,
    pub logs: Vec<(Level, String)>,
    /// Unset, model calls are denied.
    pub model: Option<fn(&model::Prompt) -> Result<String>>,
    pub history: Vec<Entry>,
    pub files: BTreeMap<String, String>,
    /// Unset, requests are denied.
    pub http: Option<fn(&http::Request) -> Result<http::Response>>,
}

thread_local! {
    static HOST: RefCell<Host> = RefCell::default();
}

/// Sets up or looks at this thread's host.
pub fn host<T>(with: impl FnOnce(&mut Host) -> T) -> T {
    HOST.with_borrow_mut(with)
}

/// What a person typed.
pub fn user(text: &str) -> Entry {
    Entry {
        id: String::new(),
        role: Role::User,
        origin: Origin::Person,
        text: text.into(),
        tool_calls: Vec::new(),
        tool_call_id: None,
        is_error: false,
        timestamp: String::new(),
        tokens: stand_ins::host::count_tokens(text),
    }
}

pub fn assistant(text: &str) -> Entry {
    Entry { role: Role::Assistant, origin: Origin::Model, ..user(text) }
}

/// An assistant message that makes one call.
pub fn call(id: &str, name: &str, arguments: serde_json::Value) -> Entry {
    let call = ToolCall { id: id.into(), name: name.into(), arguments: arguments.to_string() };
    Entry { tool_calls: vec![call], ..assistant("") }
}

pub fn result(call_id: &str, text: &str) -> Entry {
    Entry { role: Role::Tool, origin: Origin::Tool, tool_call_id: Some(call_id.into()), ..user(text) }
}

pub fn session() -> Session {
    Session { key: "agent:main:main".into(), id: "test".into(), model: None }
}

/// A manual compaction of these entries, which get the ids `e1`, `e2` and so on.
pub fn plan(entries: impl IntoIterator<Item = Entry>) -> Plan {
    let entries: Vec<_> = (1..).zip(entries).map(|(n, entry)| Entry { id: format!("e{n}"), ..entry }).collect();
    Plan {
        tokens_before: entries.iter().map(|entry| entry.tokens).sum(),
        entries,
        split_turn: None,
        first_kept_entry_id: None,
        mid_turn: false,
        previous_summary: None,
        instructions: Vec::new(),
        identifier_policy: IdentifierPolicy::Strict,
        token_budget: 2000,
        context_budget: 24_000,
        reason: Reason::Manual,
        session: session(),
    }
}

/// The generated imports' doubles.
pub(crate) mod stand_ins {
    use super::host as with;
    use crate::bindings::base::tersely::plugin::types::Error;

    pub mod host {
        use super::with;

        pub fn log(level: crate::testing::Level, message: &str) {
            with(|host| host.logs.push((level, message.into())));
        }

        pub fn settings() -> String {
            with(|host| host.settings.as_ref().map_or("{}".into(), ToString::to_string))
        }

        /// Near Tersely's estimate for English, but not equal to it.
        pub fn count_tokens(text: &str) -> u32 {
            text.len().div_ceil(3) as u32
        }

        pub fn get_state() -> Option<String> {
            with(|host| host.state.as_ref().map(ToString::to_string))
        }

        pub fn set_state(json: &str) {
            with(|host| host.state = serde_json::from_str(json).ok());
        }
    }

    pub mod model {
        use super::host::count_tokens;
        use super::{Error, with};
        use crate::bindings::base::tersely::plugin::model::{Completion, Prompt};

        fn denied() -> Error {
            Error::Denied("the test's host has no `model`".into())
        }

        pub fn window() -> Result<u32, Error> {
            with(|host| host.model).map(|_| 32_000).ok_or_else(denied)
        }

        pub fn complete(prompt: &Prompt) -> Result<Completion, Error> {
            let text = with(|host| host.model).ok_or_else(denied)?(prompt).map_err(crate::Error::into_raw)?;
            let input_tokens = count_tokens(&prompt.system) + count_tokens(&prompt.user);
            Ok(Completion { cut_off: false, input_tokens, output_tokens: count_tokens(&text), text })
        }

        pub fn complete_all(prompts: &[Prompt]) -> Vec<Result<Completion, Error>> {
            prompts.iter().map(complete).collect()
        }
    }

    pub mod history {
        use super::{Error, with};
        use crate::Entry;
        use crate::bindings::base::tersely::plugin::history::Hit;

        fn matching(wanted: impl Fn(&Entry) -> bool) -> impl Iterator<Item = Entry> {
            with(|host| host.history.clone()).into_iter().filter(move |entry| wanted(entry))
        }

        pub fn search(query: &str, limit: u32) -> Result<Vec<Hit>, Error> {
            let found = matching(|entry| entry.text.to_lowercase().contains(&query.to_lowercase()));
            Ok(found.take(limit as usize).map(|entry| Hit { entry_id: entry.id, snippet: entry.text }).collect())
        }

        pub fn read(ids: &[String]) -> Result<Vec<Entry>, Error> {
            Ok(matching(|entry| ids.contains(&entry.id)).collect())
        }
    }

    pub mod workspace {
        use super::{Error, with};

        pub fn read(path: &str) -> Result<Option<String>, Error> {
            Ok(with(|host| host.files.get(path).cloned()))
        }

        pub fn write(path: &str, text: &str) -> Result<(), Error> {
            with(|host| host.files.insert(path.into(), text.into()));
            Ok(())
        }
    }

    pub mod http {
        use super::{Error, with};
        use crate::bindings::base::tersely::plugin::http::{Request, Response};

        pub fn fetch(request: &Request) -> Result<Response, Error> {
            let server = with(|host| host.http).ok_or(Error::Denied("the test's host has no `http`".into()))?;
            server(request).map_err(crate::Error::into_raw)
        }
    }
}
