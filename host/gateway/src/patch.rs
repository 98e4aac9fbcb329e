//! Changes what an operator may set on a session's row.

use serde::Deserialize;
use serde_json::Value;
use tersely_formats::wire::ThinkingLevel;
use tersely_models::Target;
use tersely_store::{Row, SendPolicy};

use crate::{Gateway, GatewayError, Result, SessionKey, SessionSummary};

/// The row is written with every entry, so it has to stay small.
const MAX_LABEL_BYTES: usize = 1024;

/// A field that is absent stays as it is, and one that is null is cleared.
#[serde_with::apply(Option<Option> => #[serde(deserialize_with = "serde_with::rust::double_option::deserialize")])]
#[derive(Debug, Clone, Default, Deserialize, utoipa::ToSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct SessionPatch {
    /// Sorts first, and is safe from maintenance.
    pub pinned: Option<bool>,
    /// Hidden from the list until a person writes again. It clears `pinned`.
    pub archived: Option<bool>,
    pub unread: Option<bool>,
    pub label: Option<Option<String>>,
    pub display_name: Option<Option<String>>,
    pub chat_type: Option<Option<String>>,
    /// The channel that the conversation is on.
    pub provider: Option<Option<String>>,
    pub subject: Option<Option<String>>,
    pub room: Option<Option<String>>,
    pub space: Option<Option<String>>,
    pub thinking_level: Option<Option<String>>,
    pub verbose_level: Option<Option<String>>,
    pub reasoning_level: Option<Option<String>>,
    pub elevated_level: Option<Option<String>>,
    pub fast_mode: Option<Option<bool>>,
    /// `allow` or `deny`, in place of `session.sendPolicy`.
    #[schema(value_type = Option<String>)]
    pub send_policy: Option<Option<SendPolicy>>,
    /// `provider/id`, in place of the agent's.
    pub model: Option<Option<String>>,
    pub auth_profile_override: Option<Option<String>>,
}

impl SessionPatch {
    fn apply(self, mut row: Row, now: i64) -> Result<Row> {
        if let Some(Some(level)) = self.thinking_level.as_ref().filter(|level| !is_thinking_level(level)) {
            let hint = "use off, none, minimal, low, medium, high, xhigh or max";
            return Err(GatewayError::invalid(format!("{level:?} is not a thinking level"), hint));
        }
        for (given, field) in [
            (self.label, &mut row.label),
            (self.display_name, &mut row.display_name),
            (self.chat_type, &mut row.chat_type),
            (self.provider, &mut row.provider),
            (self.subject, &mut row.subject),
            (self.room, &mut row.room),
            (self.space, &mut row.space),
            (self.thinking_level, &mut row.thinking_level),
            (self.verbose_level, &mut row.verbose_level),
            (self.reasoning_level, &mut row.reasoning_level),
            (self.elevated_level, &mut row.elevated_level),
            (self.auth_profile_override, &mut row.auth_profile_override),
        ] {
            if let Some(text) = given {
                text.iter().try_for_each(check_label)?;
                *field = text.filter(|text| !text.trim().is_empty());
            }
        }
        row.send_policy = self.send_policy.unwrap_or(row.send_policy);
        row.fast_mode = self.fast_mode.map_or(row.fast_mode, |on| on.map(Value::Bool));

        match self.archived {
            Some(true) => archive(&mut row, "manual", now),
            Some(false) => (row.archived_at, row.archive_reason) = (None, None),
            None => {}
        }
        match self.pinned {
            Some(true) if row.archived_at.is_some() => {
                return Err(GatewayError::conflict("an archived session cannot be pinned", "unarchive it first"));
            }
            Some(pinned) => row.pinned_at = pinned.then(|| row.pinned_at.unwrap_or(now)),
            None => {}
        }
        match self.unread {
            Some(true) => row.marked_unread_at = Some(now),
            Some(false) => (row.last_read_at, row.marked_unread_at) = (Some(now), None),
            None => {}
        }
        Ok(row)
    }
}

fn is_thinking_level(level: &Option<String>) -> bool {
    level.as_ref().is_none_or(|level| level.parse::<ThinkingLevel>().is_ok())
}

pub(crate) fn check_label(text: impl AsRef<str>) -> Result<()> {
    if text.as_ref().len() > MAX_LABEL_BYTES {
        return Err(GatewayError::invalid("a label is too long", format!("keep it within {MAX_LABEL_BYTES} bytes")));
    }
    Ok(())
}

pub(crate) fn archive(row: &mut Row, reason: &str, now: i64) {
    (row.archived_at, row.archive_reason, row.pinned_at) = (row.archived_at.or(Some(now)), Some(reason.into()), None);
}

pub(crate) fn choose_model(row: &mut Row, model: Option<&Target>) {
    (row.provider_override, row.model_override) =
        model.map(|model| (model.provider().into(), model.id().into())).unzip();
    row.extra.shift_remove("modelOverrideSource");
}

/// The choices that a fork or a scheduled run inherits. They grant no rights and route no message.
pub(crate) fn preferences(row: &Row) -> Row {
    // OpenClaw marks the overrides that its failover made.
    let chosen = |value: &Option<String>, source: &str| {
        value.clone().filter(|_| row.extra.get(source).is_none_or(|source| source != "auto"))
    };
    Row {
        thinking_level: row.thinking_level.clone(),
        verbose_level: row.verbose_level.clone(),
        reasoning_level: row.reasoning_level.clone(),
        fast_mode: row.fast_mode.clone(),
        provider_override: chosen(&row.provider_override, "modelOverrideSource"),
        model_override: chosen(&row.model_override, "modelOverrideSource"),
        auth_profile_override: chosen(&row.auth_profile_override, "authProfileOverrideSource"),
        ..Row::default()
    }
}

impl Gateway {
    /// Applies all of the patch or, on an error, none of it.
    pub async fn patch(&self, key: &SessionKey, mut patch: SessionPatch) -> Result<SessionSummary> {
        let target = |name: Option<String>| name.map(|name| self.models().target(&name)).transpose();
        let model = patch.model.take().map(target).transpose()?;
        let session = self.session(key).await?;
        let mut locked = session.lock().await?;
        locked.row = patch.apply(locked.row.clone(), self.now())?;
        if let Some(model) = model {
            choose_model(&mut locked.row, model.as_ref());
        }
        locked.finish().await
    }
}
