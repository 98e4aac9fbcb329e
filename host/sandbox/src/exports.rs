//! The functions that a plugin exports: the host's values in, the guest's checked and out.

use std::sync::Arc;

use tersely_compaction::{Brief, Decision, IdentifierPolicy, SessionInfo, Summary};
use tersely_transcript::{Entry, Reason};
use wasmtime::Store;
use wasmtime::component::Instance;

use crate::Manifest;
use crate::bindings::{entries, extension, hook, types};
use crate::call::Function;
use crate::code::Code;
use crate::error::CallFault;
use crate::imports::{Context, storable, storable_json};
use crate::log::head;

const MAX_ID_BYTES: usize = 64;
/// Each message becomes an entry that every later request carries.
const MAX_MESSAGES: usize = 100;

#[derive(Debug, Clone)]
pub enum Event {
    SessionStart,
    BeforePromptBuild(Vec<Arc<Entry>>),
    TurnEnd(Vec<Arc<Entry>>),
    AfterCompaction { summary: String, provider: String, tokens_before: u32, tokens_after: u32 },
    BeforeReset(Vec<Arc<Entry>>),
}

#[derive(Debug, Clone, PartialEq)]
pub struct CustomMessage {
    /// Never blank.
    pub text: String,
    pub display: bool,
}

pub(crate) struct Describe;

impl Function for Describe {
    const NAME: &str = "about.describe";
    type Answer = Manifest;

    async fn call(self, code: &Code, store: &mut Store<Context>, instance: &Instance) -> wasmtime::Result<Manifest> {
        // An export's types are checked only against an instance, and should not wait for its first call.
        code.provider.as_ref().map(|indices| indices.load(&mut *store, instance)).transpose()?;
        code.hook.as_ref().map(|indices| indices.load(&mut *store, instance)).transpose()?;
        code.extension.as_ref().map(|indices| indices.load(&mut *store, instance)).transpose()?;

        let said = code.about.load(&mut *store, instance)?.call_describe(store).await?;
        let is_plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
        if !(1..=MAX_ID_BYTES).contains(&said.id.len()) || said.id.starts_with('-') || !said.id.bytes().all(is_plain) {
            let id = one_line(&said.id);
            let problem = format!("the id `{id}` is not 1 to {MAX_ID_BYTES} lower-case letters, digits and inner `-`");
            return Err(CallFault::Failed(problem).into());
        }
        let needs = said.needs.iter().map(|grant| one_line(grant).parse().map_err(CallFault::Failed));
        Ok(Manifest {
            label: one_line(if said.label.is_empty() { &said.id } else { &said.label }),
            version: one_line(&said.version),
            needs: needs.collect::<Result<_, _>>()?,
            id: said.id,
        })
    }
}

fn one_line(text: &str) -> String {
    head(text).replace(char::is_control, " ")
}

pub(crate) struct Summarize(pub Brief);

impl Function for Summarize {
    const NAME: &str = "provider.summarize";
    type Answer = Summary;

    async fn call(self, code: &Code, store: &mut Store<Context>, instance: &Instance) -> wasmtime::Result<Summary> {
        let guest = exported(&code.provider)?.load(&mut *store, instance)?;
        Ok(summary(guest.call_summarize(store, &plan(self.0)).await?.map_err(CallFault::from)?)?)
    }
}

pub(crate) struct BeforeCompact(pub Brief);

impl Function for BeforeCompact {
    const NAME: &str = "hook.session-before-compact";
    type Answer = Decision;

    async fn call(self, code: &Code, store: &mut Store<Context>, instance: &Instance) -> wasmtime::Result<Decision> {
        let guest = exported(&code.hook)?.load(&mut *store, instance)?;
        Ok(match guest.call_session_before_compact(store, &plan(self.0)).await?.map_err(CallFault::from)? {
            hook::Decision::Proceed(hook::Advice { instructions, pins }) => Decision::Proceed { instructions, pins },
            hook::Decision::Cancel(reason) => Decision::Cancel { reason: head(&reason) },
            hook::Decision::Supply(supplied) => {
                Decision::Supply { summary: summary(supplied.summary)?, first_kept: supplied.first_kept_entry_id }
            }
        })
    }
}

pub(crate) struct OnEvent(pub SessionInfo, pub Event);

impl Function for OnEvent {
    const NAME: &str = "extension.on-event";
    type Answer = Vec<CustomMessage>;

    async fn call(
        self,
        code: &Code,
        store: &mut Store<Context>,
        instance: &Instance,
    ) -> wasmtime::Result<Self::Answer> {
        let guest = exported(&code.extension)?.load(&mut *store, instance)?;
        let messages = guest.call_on_event(store, &session(self.0), &event(self.1)).await?.map_err(CallFault::from)?;
        if messages.len() > MAX_MESSAGES {
            return Err(CallFault::Failed(format!("it returned more than {MAX_MESSAGES} messages")).into());
        }
        storable("messages", messages.iter().map(|message| message.text.len()).sum())?;
        let spoken = messages.into_iter().filter(|message| !message.text.trim().is_empty());
        Ok(spoken.map(|message| CustomMessage { text: message.text, display: message.display }).collect())
    }
}

fn exported<T>(indices: &Option<T>) -> Result<&T, CallFault> {
    indices.as_ref().ok_or_else(|| CallFault::Failed("it has no such export".into()))
}

fn summary(summary: types::Summary) -> Result<Summary, CallFault> {
    let details = summary.details.map(|json| storable_json("details", &json)).transpose()?;
    Ok(Summary { text: summary.text, details })
}

fn session(SessionInfo { key, id, model }: SessionInfo) -> types::Session {
    types::Session { key, id, model }
}

fn plan(brief: Brief) -> types::Plan {
    types::Plan {
        entries: entries(&brief.entries),
        split_turn: brief.split_turn.map(|index| index as u32),
        first_kept_entry_id: brief.first_kept,
        mid_turn: brief.mid_turn,
        previous_summary: brief.previous_summary,
        instructions: brief.instructions,
        identifier_policy: match brief.identifier_policy {
            IdentifierPolicy::Strict => types::IdentifierPolicy::Strict,
            IdentifierPolicy::Off => types::IdentifierPolicy::Off,
            IdentifierPolicy::Custom => types::IdentifierPolicy::Custom,
        },
        token_budget: brief.token_budget,
        tokens_before: brief.tokens_before,
        context_budget: brief.context_budget,
        reason: match brief.reason {
            Reason::Manual => types::Reason::Manual,
            Reason::Threshold => types::Reason::Threshold,
            Reason::Overflow => types::Reason::Overflow,
            Reason::Bytes => types::Reason::Bytes,
        },
        session: session(brief.session),
    }
}

fn event(event: Event) -> extension::Event {
    match event {
        Event::SessionStart => extension::Event::SessionStart,
        Event::BeforePromptBuild(new) => extension::Event::BeforePromptBuild(entries(&new)),
        Event::TurnEnd(turn) => extension::Event::TurnEnd(entries(&turn)),
        Event::AfterCompaction { summary, provider, tokens_before, tokens_after } => {
            extension::Event::AfterCompaction(extension::Compacted { summary, provider, tokens_before, tokens_after })
        }
        Event::BeforeReset(live) => extension::Event::BeforeReset(entries(&live)),
    }
}
