//! The subcommands that change sessions.

use std::io::{IsTerminal, stdin};

use anyhow::Result;
use axum::http::Method;
use indicatif::{ProgressBar, ProgressFinish};
use serde_json::{Map, Value, json};
use tersely_engine::SessionSummary;
use tersely_engine::compact::{CompactOptions, CompactionResult};
use tersely_engine::lineage::MovedLeaf;
use tersely_server::ApiError;

use super::call::{Call, path};
use crate::client::{Client, escape};
use crate::compact::{figures, report_attempts};
use crate::output::{hinted, print};

#[derive(clap::Args)]
pub struct ForkArgs {
    key: String,
    /// The new session's key; one is made up if it is left out
    new_key: Option<String>,
    /// Copy up to this entry only
    #[arg(long, value_name = "ENTRY")]
    at: Option<String>,
    /// Copy the session as it was just before this compaction
    #[arg(long, value_name = "ID", conflicts_with = "at")]
    checkpoint: Option<String>,
}

/// An empty text clears a setting.
#[derive(clap::Args)]
pub struct SetArgs {
    key: String,
    #[arg(long, value_name = "TEXT")]
    label: Option<String>,
    #[arg(long, value_name = "PROVIDER/ID")]
    model: Option<String>,
    #[arg(long, value_name = "LEVEL")]
    thinking: Option<String>,
    #[arg(long, value_name = "on|off")]
    verbose: Option<String>,
    /// Whether replies are delivered
    #[arg(long, value_name = "allow|deny")]
    send: Option<String>,
    /// A pinned session sorts first, and maintenance leaves it alone
    #[arg(long)]
    pinned: Option<bool>,
    #[arg(long)]
    unread: Option<bool>,
}

impl Call {
    pub(super) async fn compact(&self, key: &str, options: CompactOptions) -> Result<()> {
        let answer = self.post(key, "compact", json!(options)).await?;
        let result: CompactionResult = serde_json::from_value(answer.clone())?;
        let summary = result.summary.as_ref().filter(|_| result.preview).map(|text| format!("{text}\n\nPreview: "));
        self.print(answer, |_: Value| print(summary.unwrap_or_default() + &figures(&result)))?;
        report_attempts(&result)
    }

    pub(super) async fn undo(&self, key: &str) -> Result<()> {
        let answer = self.post(key, "undo", json!({})).await?;
        self.print(answer, |_: Value| print("Undid the compaction. The model sees its originals again."))
    }

    pub(super) async fn restore(&self, key: &str, checkpoint: &str) -> Result<()> {
        let answer = self.post(key, &format!("checkpoints/{}/restore", escape(checkpoint)), json!({})).await?;
        self.print(answer, |now: SessionSummary| print(format!("{} is as it was before that compaction.", now.key)))
    }

    pub(super) async fn rewind(&self, key: &str, entry: &str, summarize: bool) -> Result<()> {
        let answer = self.post(key, "leaf", json!({ "entryId": entry, "summarize": summarize })).await?;
        self.print(answer, |moved: MovedLeaf| {
            let summary = moved.summary.map(|text| format!("{text}\n\n")).unwrap_or_default();
            print(format!("{summary}The session goes on from {entry}. What it left stays as a branch."))
        })
    }

    pub(super) async fn fork(&self, ForkArgs { key, new_key, at, checkpoint }: ForkArgs) -> Result<()> {
        let (action, body) = match checkpoint {
            Some(id) => (format!("checkpoints/{}/branch", escape(&id)), json!({ "key": new_key })),
            None => ("fork".into(), json!({ "key": new_key, "entryId": at })),
        };
        self.print(self.post(&key, &action, body).await?, |child: SessionSummary| print(child.key))
    }

    pub(super) async fn reset(&self, key: &str) -> Result<()> {
        let answer = self.post(key, "reset", json!({})).await?;
        self.print(answer, |now: SessionSummary| print(format!("{} starts afresh as {}.", now.key, now.row.session_id)))
    }

    pub(super) async fn set(&self, args: SetArgs) -> Result<()> {
        let text = |given: Option<String>| given.map(|text| json!(Some(text).filter(|text| !text.is_empty())));
        let fields = [
            ("label", text(args.label)),
            ("model", text(args.model)),
            ("thinkingLevel", text(args.thinking)),
            ("verboseLevel", text(args.verbose)),
            ("sendPolicy", text(args.send)),
            ("pinned", args.pinned.map(Value::Bool)),
            ("unread", args.unread.map(Value::Bool)),
        ];
        let patch: Map<_, _> = fields.into_iter().filter_map(|(name, value)| Some((name.into(), value?))).collect();
        if patch.is_empty() {
            return Err(hinted("there is nothing to change", "`tersely sessions set --help` lists the settings"));
        }
        let answer = self.ask(Method::PATCH, &path(&args.key), patch.into()).await?;
        self.print(answer, |now: SessionSummary| print(format!("Changed {}.", now.key)))
    }

    pub(super) async fn archive(&self, keys: &[String], archived: bool) -> Result<()> {
        let done = if archived { "Archived" } else { "Unarchived" };
        self.each(keys, Method::PATCH, json!({ "archived": archived }), done).await
    }

    pub(super) async fn delete(&self, keys: &[String], yes: bool) -> Result<()> {
        confirm(yes, &format!("Delete {}?", keys.join(", ")))?;
        self.each(keys, Method::DELETE, json!({}), "Deleted").await
    }

    /// Goes on past a key that fails, and fails at the end.
    async fn each(&self, keys: &[String], method: Method, body: Value, done: &str) -> Result<()> {
        let bar = ProgressBar::new(keys.len() as u64).with_finish(ProgressFinish::AndClear);
        let (mut results, mut failures, mut hint) = (Vec::new(), Vec::new(), String::new());
        Client::with(self.home.clone(), async |client| {
            for key in bar.wrap_iter(keys.iter()) {
                results.push(match client.call::<Value>(method.clone(), &path(key), &body).await {
                    Ok(answer) => json!({ "key": answer["key"], "ok": true, "archives": answer["archives"] }),
                    Err(error) => {
                        let error = error.downcast::<ApiError>()?;
                        failures.push(format!("{key}: {error}"));
                        hint.clone_from(&error.hint);
                        json!({ "key": key, "ok": false, "error": error })
                    }
                });
            }
            Ok(())
        })
        .await?;
        self.print(json!({ "ok": failures.is_empty(), "results": results }), |_: Value| {
            results.iter().filter(|result| result["ok"] == true).try_for_each(|result| {
                let files = result["archives"].as_array().into_iter().flatten().filter_map(Value::as_str);
                let files: String = files.map(|file| format!("\n  kept in {file}")).collect();
                print(format!("{done} {}{files}", result["key"].as_str().unwrap_or_default()))
            })
        })?;
        if failures.is_empty() { Ok(()) } else { Err(hinted(failures.join("\n"), hint)) }
    }
}

/// Asks a person at a terminal. A script is not asked, since all that is deleted can be imported again.
pub fn confirm(yes: bool, question: &str) -> Result<()> {
    if yes || !stdin().is_terminal() {
        return Ok(());
    }
    eprint!("{} [y/N] ", tersely_sandbox::printable(question));
    let answer = stdin().lines().next().transpose()?.unwrap_or_default().trim().to_lowercase();
    if answer == "y" || answer == "yes" {
        Ok(())
    } else {
        Err(hinted("nothing was deleted", "answer y, or pass --yes"))
    }
}
