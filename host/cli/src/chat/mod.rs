//! `tersely chat`: a conversation in the terminal, over the turns endpoint.
//!
//! Commands such as `/compact` are the daemon's, so they work here as they do anywhere.

mod recent;
mod session;
mod turn;

use std::io::{self, IsTerminal};

use anyhow::Result;
use rustyline::DefaultEditor;
use rustyline::error::ReadlineError;
use tersely_engine::files::private_file;
use tersely_engine::{EngineError, ErrorKind, SessionKey};
use tersely_gateway::Home;
use tersely_gateway::config::Config;
use tersely_gateway::inspect::SessionDetail;

use self::session::{Chat, is, note};
use crate::attach::{Attached, Summaries};
use crate::client::{Client, escape};
use crate::output::{self, count};

const HISTORY_LINES: usize = 1000;
const HELP: &str = "\
/status           the model, and how full its window is
/compact [FOCUS]  summarise the conversation now
/new [MODEL]      start afresh; /reset does the same
/verbose [off]    tell of automatic compactions
Ctrl-C stops a reply, Alt-Enter starts a new line, and Ctrl-D or /exit leaves.";

#[derive(clap::Args)]
pub struct Args {
    /// The session to go on with
    #[arg(long, value_name = "KEY", default_value = "agent:main:main")]
    session: String,
    /// The model, as provider/id, in place of the session's
    #[arg(long)]
    model: Option<String>,
}

pub async fn run(args: Args, home: Home) -> Result<()> {
    let key = SessionKey::parse(&args.session)?;
    // Served, and not just called, so that compaction goes on while the user types.
    let daemon = Attached::to(&home).await?;
    let done = Client::with(home.clone(), async |client| {
        let chat = Chat { client, path: format!("/v1/sessions/{}", escape(key.as_str())), model: args.model };
        let session = chat.describe().await?;
        let configured = Config::load(&home)?.agent(key.agent()).model.as_ref().map(|model| model.primary().to_owned());
        let model = chat.model.clone().or(session.as_ref().and_then(|session| session.model.clone())).or(configured);
        let model = model.ok_or(EngineError::NoModel)?;
        if !io::stdin().is_terminal() {
            return chat.read_lines().await;
        }
        note(&format!("{key} with {model}. /help lists the commands."));
        if session.is_some() {
            recent::show(&chat).await?;
        }
        chat.converse(&home, session.map(|session| (session.tokens, session.window))).await
    });
    let done = done.await;
    daemon.leave(Summaries::Drop).await;
    done
}

impl Chat<'_> {
    /// Each line of a pipe is a turn, and the first that fails ends the run.
    async fn read_lines(&self) -> Result<()> {
        for line in io::stdin().lines() {
            let line = line?;
            let message = line.trim_start_matches('\u{feff}').trim();
            if !message.is_empty() {
                self.take_turn(message, std::future::pending()).await?;
            }
        }
        Ok(())
    }

    async fn converse(&self, home: &Home, mut used: Option<(u32, Option<u32>)>) -> Result<()> {
        let (mut editor, history) = (editor()?, home.path().join("chat-history"));
        private_file().write(true).open(&history).map_err(EngineError::file("open", &history))?;
        // A line history that cannot be kept is no reason to end a conversation.
        let _ = editor.load_history(&history);
        loop {
            let line = match editor.readline(&prompt(used)) {
                Ok(line) => line,
                Err(ReadlineError::Interrupted) => continue,
                Err(ReadlineError::Eof) => return Ok(()),
                Err(error) => return Err(error.into()),
            };
            match line.trim() {
                "" => continue,
                "/exit" | "/quit" => return Ok(()),
                "/help" => note(HELP),
                _ => {
                    let _ = editor.add_history_entry(&line).and_then(|_| editor.append_history(&history));
                    if let Err(error) = self.take_turn(&line, async { _ = tokio::signal::ctrl_c().await }).await {
                        output::report(&error);
                    }
                    used = self.describe().await.ok().flatten().map(|session| (session.tokens, session.window));
                }
            }
            println!();
        }
    }

    /// None until the first turn has created the session.
    async fn describe(&self) -> Result<Option<SessionDetail>> {
        match self.client.get(&self.path).await {
            Err(error) if is(&error, ErrorKind::NotFound) => Ok(None),
            described => described.map(Some),
        }
    }
}

fn editor() -> rustyline::Result<DefaultEditor> {
    use rustyline::{Cmd, KeyCode, KeyEvent, Modifiers};
    let mut editor = DefaultEditor::with_config(rustyline::Config::builder().max_history_size(HISTORY_LINES)?.build())?;
    editor.bind_sequence(KeyEvent(KeyCode::Enter, Modifiers::ALT), Cmd::Newline);
    Ok(editor)
}

fn prompt(used: Option<(u32, Option<u32>)>) -> String {
    match used {
        Some((tokens, Some(window))) => {
            format!("[{}% of {}] > ", u64::from(tokens) * 100 / u64::from(window.max(1)), count(window))
        }
        Some((tokens, None)) => format!("[{} tokens] > ", count(tokens)),
        None => "> ".into(),
    }
}
