//! What fills a session's window now, message by message.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_formats::wire::Tool;
use tersely_transcript::{EntryId, Message, Part, Role};

use crate::branch::Branch;
use crate::context::{Prepared, fixed_tokens};
use crate::turn::Setup;
use crate::{Gateway, Result, SessionKey};

const DEFAULT_PAGE: usize = 50;
const MAX_PAGE: usize = 1000;

#[derive(Debug, Clone, Default, Deserialize, utoipa::IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct WindowQuery {
    /// How many messages to leave out at the start.
    pub offset: Option<usize>,
    /// At most 1000; 50 if unset; 0 for the figures alone.
    pub limit: Option<usize>,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Window {
    pub tokens: u32,
    /// How `tokens` divides. A kind that is absent takes none.
    pub kinds: BTreeMap<PartKind, u32>,
    /// The tools that a turn declares, each with `name`, `description` and `parameters`.
    #[schema(value_type = Vec<Object>)]
    pub tools: Vec<Value>,
    /// How many messages there are in all.
    pub count: usize,
    /// The page that was asked for, in the order in which the model reads it.
    pub parts: Vec<WindowPart>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub enum PartKind {
    /// Instructions, and the declarations of tools.
    System,
    Summary,
    User,
    Assistant,
    ToolResult,
}

#[derive(Debug, Serialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct WindowPart {
    pub kind: PartKind,
    /// An estimate.
    pub tokens: u32,
    /// Null for the system prompt, and for a filler that keeps the request valid.
    pub entry_id: Option<EntryId>,
    /// Whether it was trimmed, repaired or stripped of thinking on its way to the model.
    pub altered: bool,
    #[schema(value_type = Object)]
    pub message: Arc<Message>,
}

impl PartKind {
    fn of(part: &Part) -> Self {
        match part.message.role {
            _ if part.source.as_ref().is_some_and(|entry| entry.compaction().is_some()) => Self::Summary,
            Role::System | Role::Developer => Self::System,
            Role::Assistant => Self::Assistant,
            Role::ToolResult => Self::ToolResult,
            _ => Self::User,
        }
    }
}

impl From<&Part> for WindowPart {
    fn from(part: &Part) -> Self {
        let stored = part.source.as_ref().and_then(|entry| entry.outgoing());
        Self {
            kind: PartKind::of(part),
            tokens: part.tokens,
            entry_id: part.source.as_ref().map(|entry| entry.id.clone()),
            altered: stored.is_some_and(|stored| *stored != part.message),
            message: part.message.clone(),
        }
    }
}

impl Gateway {
    /// The session's next request as it stands, with the stored system prompt and tools.
    pub async fn window(&self, key: &SessionKey, query: WindowQuery) -> Result<Window> {
        let branch = Branch::current(self.session(key).await?).await?;
        let (row, live, agent) = (branch.row().await?, branch.live().await?, self.config().agent(key.agent()).clone());
        let setup = Setup::of(&live);
        // The daemon's own tools go only into its own turns, which leave a setup or the name of a model.
        let takes_turns = !key.is_proxy() && (setup != Setup::default() || row.model.is_some());
        let tools = if takes_turns { setup.declared(&agent, &live) } else { Vec::new() };
        let system = setup.system(&agent).filter(|_| !key.is_proxy());
        let model = self.model_of(key, &row, None).unwrap_or_default();
        let prepared =
            Prepared::as_it_is(&branch, &self.setting(key, model, fixed_tokens(system, &tools), None).await?).await?;

        let system = system.map(|text| Part::made_up(Message::new(Role::System, text.to_owned())));
        let parts = || system.iter().chain(&prepared.view.parts);
        let sizes = parts().map(|part| (PartKind::of(part), part.tokens));
        let mut kinds =
            shares(sizes.chain(tools.iter().map(|tool| (PartKind::System, tool.tokens()))), prepared.tokens());
        let mut tokens = prepared.tokens();
        // A proxy's system prompt and tools are not stored; they are the rest of its last count.
        if let Some(counted) = row.context_tokens.filter(|&counted| key.is_proxy() && counted > tokens) {
            *kinds.entry(PartKind::System).or_default() += counted - tokens;
            tokens = counted;
        }
        let page = parts().skip(query.offset.unwrap_or(0)).take(query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE));
        let declaration = |Tool { name, description, parameters }| json!({ "name": name, "description": description, "parameters": parameters });
        Ok(Window {
            tokens,
            kinds,
            count: parts().count(),
            parts: page.map(WindowPart::from).collect(),
            tools: tools.into_iter().map(declaration).collect(),
        })
    }
}

/// Sums estimates by kind, and scales them so that they add up to exactly `total`.
fn shares(estimates: impl Iterator<Item = (PartKind, u32)>, total: u32) -> BTreeMap<PartKind, u32> {
    let mut sums = BTreeMap::<_, u64>::new();
    estimates.for_each(|(kind, tokens)| *sums.entry(kind).or_default() += u64::from(tokens));
    let (mut estimate_left, mut left) = (sums.values().sum::<u64>(), total);
    let scale = |(kind, sum)| {
        let share = (sum * u64::from(left) / estimate_left.max(1)) as u32;
        (estimate_left, left) = (estimate_left - sum, left - share);
        (kind, share)
    };
    sums.into_iter().map(scale).collect()
}
