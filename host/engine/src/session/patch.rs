//! What an operator may set on a session's row.

use serde::Deserialize;
use serde_json::Value;
use tersely_formats::wire::ThinkingLevel;
use tersely_store::{Labels, Marks, Preferences, Row, SendPolicy};

use crate::error::{EngineError, Result};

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
    pub(super) fn check(&self, row: &Row) -> Result<()> {
        if let Some(Some(level)) = self.thinking_level.as_ref().filter(|level| !is_thinking_level(level)) {
            let hint = "use off, none, minimal, low, medium, high, xhigh or max";
            return Err(EngineError::invalid(format!("{level:?} is not a thinking level"), hint));
        }
        if self.pinned == Some(true) && self.archived.unwrap_or(row.marks.archived_at.is_some()) {
            return Err(EngineError::conflict("an archived session cannot be pinned", "unarchive it first"));
        }
        let (mut patch, mut unused) = (self.clone(), Row::default());
        patch.texts(&mut unused).into_iter().filter_map(|(given, _)| given.flatten()).try_for_each(check_label)
    }

    /// Takes each text that was given, with the field that it is for.
    fn texts<'a>(&mut self, row: &'a mut Row) -> [(Option<Option<String>>, &'a mut Option<String>); 12] {
        [
            (self.label.take(), &mut row.labels.label),
            (self.display_name.take(), &mut row.labels.display_name),
            (self.chat_type.take(), &mut row.labels.chat_type),
            (self.provider.take(), &mut row.labels.provider),
            (self.subject.take(), &mut row.labels.subject),
            (self.room.take(), &mut row.labels.room),
            (self.space.take(), &mut row.labels.space),
            (self.thinking_level.take(), &mut row.preferences.thinking_level),
            (self.verbose_level.take(), &mut row.preferences.verbose_level),
            (self.reasoning_level.take(), &mut row.preferences.reasoning_level),
            (self.elevated_level.take(), &mut row.preferences.elevated_level),
            (self.auth_profile_override.take(), &mut row.preferences.auth_profile_override),
        ]
    }

    /// All but `model`, which has to be resolved first.
    pub(super) fn apply(mut self, row: &mut Row, now: i64) {
        for (given, field) in self.texts(row) {
            if let Some(text) = given {
                *field = text.filter(|text| !text.trim().is_empty());
            }
        }
        row.preferences.send_policy = self.send_policy.unwrap_or(row.preferences.send_policy);
        if let Some(on) = self.fast_mode {
            row.preferences.fast_mode = on.map(Value::Bool);
        }

        match self.archived {
            Some(true) => archive(&mut row.marks, "manual", now),
            Some(false) => (row.marks.archived_at, row.marks.archive_reason) = (None, None),
            None => {}
        }
        if let Some(pinned) = self.pinned {
            row.marks.pinned_at = pinned.then(|| row.marks.pinned_at.unwrap_or(now));
        }
        match self.unread {
            Some(true) => row.marks.marked_unread_at = Some(now),
            Some(false) => (row.marks.last_read_at, row.marks.marked_unread_at) = (Some(now), None),
            None => {}
        }
    }
}

fn is_thinking_level(level: &Option<String>) -> bool {
    level.as_ref().is_none_or(|level| level.parse::<ThinkingLevel>().is_ok())
}

pub fn check_label(text: impl AsRef<str>) -> Result<()> {
    if text.as_ref().len() > MAX_LABEL_BYTES {
        return Err(EngineError::invalid("a label is too long", format!("keep it within {MAX_LABEL_BYTES} bytes")));
    }
    Ok(())
}

pub(super) fn archive(marks: &mut Marks, reason: &str, now: i64) {
    marks.archived_at.get_or_insert(now);
    (marks.archive_reason, marks.pinned_at) = (Some(reason.into()), None);
}

/// The choices that a fork or a scheduled run inherits. They grant no rights and route no message.
pub fn inherited_preferences(row: &Row) -> Preferences {
    // OpenClaw marks the overrides that its failover made.
    let chosen = |value: &Option<String>, source: &str| {
        value.clone().filter(|_| row.extra.get(source).is_none_or(|source| source != "auto"))
    };
    Preferences {
        thinking_level: row.preferences.thinking_level.clone(),
        verbose_level: row.preferences.verbose_level.clone(),
        reasoning_level: row.preferences.reasoning_level.clone(),
        fast_mode: row.preferences.fast_mode.clone(),
        provider_override: chosen(&row.preferences.provider_override, "modelOverrideSource"),
        model_override: chosen(&row.preferences.model_override, "modelOverrideSource"),
        auth_profile_override: chosen(&row.preferences.auth_profile_override, "authProfileOverrideSource"),
        ..Preferences::default()
    }
}

/// What a scheduled run keeps of its job's row: nothing that routes a message or raises its rights.
pub fn row_for_run(job: &Row) -> Row {
    let Labels { label, display_name, .. } = job.labels.clone();
    let labels = Labels { label, display_name, ..Labels::default() };
    Row { labels, preferences: inherited_preferences(job), ..Row::default() }
}
