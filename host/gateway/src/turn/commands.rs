//! Chat commands. They are neither stored nor sent to the model.

use std::sync::Arc;

use crate::branch::Branch;
use crate::config::SessionSettings;
use crate::{CompactOptions, Gateway, Result};

#[derive(Debug, PartialEq)]
pub(super) enum Command {
    Status,
    Stop,
    /// With its focus text.
    Compact(String),
    Verbose(bool),
    /// With a model's name, or the first message of the new session.
    Reset(String),
}

impl Command {
    /// Whether it is obeyed at once, even while a turn hangs.
    pub fn is_urgent(&self) -> bool {
        matches!(self, Self::Status | Self::Stop)
    }

    pub fn parse(text: &str, settings: &SessionSettings) -> Option<Self> {
        let (word, rest) = text.trim().split_once(char::is_whitespace).unwrap_or((text.trim(), ""));
        let rest = rest.trim().to_owned();
        if settings.reset_triggers.iter().any(|trigger| trigger.eq_ignore_ascii_case(word)) {
            return Some(Self::Reset(rest));
        }
        match word.to_ascii_lowercase().as_str() {
            "/status" => Some(Self::Status),
            "/stop" => Some(Self::Stop),
            "/compact" => Some(Self::Compact(rest)),
            "/verbose" => Some(Self::Verbose(!rest.eq_ignore_ascii_case("off"))),
            _ => None,
        }
    }
}

/// What is left of the turn after a command.
pub(super) enum Then {
    Reply(String),
    Send(String),
}

impl Gateway {
    pub(super) async fn obey(self: &Arc<Self>, branch: &Branch, command: Command) -> Result<Then> {
        let key = &branch.session.key;
        let reply = match command {
            Command::Status => {
                let now = self.describe(key).await?;
                let window = now.window.map_or("an unknown window".into(), |window| {
                    format!(
                        "{window} ({}%; window from {})",
                        u64::from(now.tokens) * 100 / u64::from(window.max(1)),
                        now.window_source
                    )
                });
                let (model, row) = (now.model.as_deref().unwrap_or("none"), &now.session.row);
                format!(
                    "Session: {key} ({})\nModel: {model}\nContext: {} tokens of {window}\nCompactions: {}",
                    row.session_id, now.tokens, row.compaction_count
                )
            }
            Command::Compact(focus) => {
                let fixed = super::Setup::of(&*branch.live().await?).tokens(self.config().agent(key.agent()));
                let setting = self.setting(key, self.model_of(key, &branch.row().await?, None)?, fixed, None).await?;
                let options = CompactOptions { instructions: Some(focus), ..CompactOptions::default() };
                let done = self.compact_by_hand(branch, &setting, options).await?;
                let failures =
                    done.attempts.iter().filter_map(|a| Some(format!("\n{}: {}", a.provider, a.error.as_ref()?)));
                let outcome = match (&done.provider, &done.reason) {
                    (Some(by), _) => {
                        format!("Compacted by {by}: {} → {} tokens.", done.tokens_before, done.tokens_after)
                    }
                    (_, reason) => format!("Not compacted: {}.", reason.as_deref().unwrap_or_default()),
                };
                outcome + &failures.collect::<String>()
            }
            Command::Stop => {
                branch.session.abort();
                "Stopped.".into()
            }
            Command::Verbose(on) => {
                let level = if on { "on" } else { "off" };
                branch.commit(Vec::new(), |row| row.verbose_level = Some(level.into())).await?;
                format!("Verbose notices are {level}.")
            }
            Command::Reset(rest) => {
                self.roll_over(&branch.session).await?;
                match self.models().target(&rest).ok().filter(|_| !rest.contains(char::is_whitespace)) {
                    None if rest.is_empty() => "Started a new session.".into(),
                    None => return Ok(Then::Send(rest)),
                    Some(model) => {
                        let branch = Branch::at_leaf(branch.session.clone());
                        branch.commit(Vec::new(), |row| crate::patch::choose_model(row, Some(&model))).await?;
                        format!("Started a new session with {}.", model.name())
                    }
                }
            }
        };
        Ok(Then::Reply(reply))
    }
}
