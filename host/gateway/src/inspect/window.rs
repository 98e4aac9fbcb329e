//! What fills a session's window now, message by message.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tersely_engine::Result;
use tersely_engine::context::Prepared;
use tersely_engine::intake::Preamble;
use tersely_engine::request::{RequestSpec, ResolvedRequest, fixed_tokens};
use tersely_engine::session::Branch;
use tersely_engine::settings::EngineSettings;
use tersely_formats::wire::Tool;
use tersely_store::Row;
use tersely_transcript::{EntryId, Live, Message, Part, Role};

use crate::recall_tools::declared_tools;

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

impl Window {
    pub(super) async fn of(
        settings: Arc<EngineSettings>,
        branch: &Branch,
        row: &Row,
        live: Arc<Live>,
        query: WindowQuery,
    ) -> Result<Self> {
        let (agent, preamble) = (settings.agent(branch.key().agent()).clone(), Preamble::of(&live));
        let is_clients = branch.owner().dictates_requests();
        // The daemon's own tools go only into its own turns, which leave a preamble or the name of a model.
        let takes_turns = !is_clients && (preamble != Preamble::default() || row.usage.model.is_some());
        let tools = if takes_turns { declared_tools(&preamble, &agent, &live) } else { Vec::new() };
        let system = preamble.system(&agent).filter(|_| !is_clients);
        let spec = RequestSpec { fixed: fixed_tokens(system, &tools), ..RequestSpec::default() };
        let request = ResolvedRequest::lenient(settings, branch.key(), row, spec).await?;
        let prepared = Prepared::of(branch, &request, row, live);

        let system = system.map(|text| Part::made_up(Message::new(Role::System, text.to_owned())));
        let parts = || system.iter().chain(&prepared.view.parts);
        let sizes = parts().map(|part| (PartKind::of(part), part.tokens));
        let mut kinds =
            shares(sizes.chain(tools.iter().map(|tool| (PartKind::System, tool.tokens()))), prepared.tokens());
        let mut tokens = prepared.tokens();
        // A proxy's system prompt and tools are not stored; they are the rest of its last count.
        if let Some(counted) = row.usage.context_tokens.filter(|&counted| is_clients && counted > tokens) {
            *kinds.entry(PartKind::System).or_default() += counted - tokens;
            tokens = counted;
        }
        let page = parts().skip(query.offset.unwrap_or(0)).take(query.limit.unwrap_or(DEFAULT_PAGE).min(MAX_PAGE));
        let declaration = |Tool { name, description, parameters }| json!({ "name": name, "description": description, "parameters": parameters });
        Ok(Self {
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
