//! Sends one message and prints the reply as it streams.

use std::io::{self, Write};
use std::pin::pin;

use anyhow::Result;
use axum::http::Method;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};
use sse_stream::{Sse, SseStream};
use tersely_engine::ErrorKind;
use tersely_gateway::turn::{TurnEvent, TurnResult};
use tersely_sandbox::printable;
use tersely_server::ErrorBody;

use super::session::{Chat, is, note};
use crate::output::{hinted, spinner};

impl Chat<'_> {
    /// The turn is aborted when `interrupt` resolves.
    pub(super) async fn take_turn(&self, message: &str, interrupt: impl Future<Output = ()>) -> Result<()> {
        let mut line_is_open = false;
        let ended = self.stream(message, interrupt, &mut line_is_open).await;
        if line_is_open {
            writeln!(io::stdout())?;
        }
        match ended {
            Ok(result) => {
                result.notices.iter().for_each(|notice| note(notice));
                for call in result.tool_calls {
                    note(&format!("The model called `{}`, a tool of another client of this session.", call.name));
                }
            }
            Err(error) if is(&error, ErrorKind::Aborted) => note("Stopped."),
            Err(error) => return Err(error),
        }
        Ok(())
    }

    async fn stream(
        &self,
        message: &str,
        interrupt: impl Future<Output = ()>,
        line_is_open: &mut bool,
    ) -> Result<TurnResult> {
        let mut interrupt = pin!(interrupt.fuse());
        let mut waiting = Some(spinner(""));
        let request = json!({ "message": message, "model": self.model, "stream": true }).to_string();
        let body = self.client.send(Method::POST, &format!("{}/turns", self.path), request.into()).await?;
        let mut events = SseStream::new(body);
        loop {
            let event = tokio::select! {
                event = events.next() => event,
                () = &mut interrupt => {
                    self.client.call::<Value>(Method::POST, &format!("{}/abort", self.path), &json!({})).await?;
                    continue;
                }
            };
            let Some(Ok(Sse { event: name, data, .. })) = event else {
                return Err(hinted("the daemon stopped during the turn", "see `tersely logs`, and send it again"));
            };
            match (name.as_deref(), data) {
                (Some("done"), Some(data)) => return Ok(serde_json::from_str(&data)?),
                (Some("error"), Some(data)) => return Err(serde_json::from_str::<ErrorBody>(&data)?.error.into()),
                (Some("text" | "thinking"), Some(data)) => match serde_json::from_str(&data)? {
                    TurnEvent::Thinking { .. } => waiting.iter().for_each(|spinner| spinner.set_message("thinking")),
                    TurnEvent::Text { text } => {
                        waiting = None;
                        *line_is_open = !text.ends_with('\n');
                        write!(io::stdout(), "{}", printable(&text))?;
                        io::stdout().flush()?;
                    }
                },
                _ => {}
            }
        }
    }
}
