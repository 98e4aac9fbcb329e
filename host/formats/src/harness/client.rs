//! What a harness says about a request: whose conversation it is, and what it is for.

use tersely_transcript::Message;

/// Looks up one of a request's headers, by its name in lower case.
pub type Headers<'a> = &'a dyn Fn(&str) -> Option<&'a str>;

const TITLE_CHARS: usize = 60;

/// A known harness, as one of its requests shows it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Client<'a> {
    pub name: &'static str,
    /// Its own id for the conversation, which outlasts a resume and its own compaction.
    pub conversation: &'a str,
    /// The subagent that sends the request, if one does.
    pub subagent: Option<&'a str>,
    pub purpose: RequestPurpose,
    /// The size at which it compacts when left alone, if that is known.
    pub compacts_at: Option<u32>,
    /// The text that precedes the working directory, in its instructions or its first messages.
    pub(super) folder_lead: &'static str,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RequestPurpose {
    /// The next step of a conversation.
    Turn,
    /// The harness's own summary, after which its requests no longer hold the history.
    Compaction,
    /// A title, a suggestion or a probe.
    Side,
    /// The same, under an id that says nothing of the conversation that it is about.
    Detached,
}

impl<'a> Client<'a> {
    /// The id of the line of history that the request belongs to: the main one, or a subagent's.
    pub fn thread(&self) -> &'a str {
        self.subagent.unwrap_or(self.conversation)
    }

    /// Such as `Codex in shop: Fix the checkout test`. `context` is where the folder may be named.
    pub fn label<'m>(&self, context: impl IntoIterator<Item = &'m Message>, first_words: &str) -> String {
        let folder = context.into_iter().find_map(|message| {
            let text = message.text();
            let path = text.split_once(self.folder_lead)?.1.split(['\n', '<']).next()?;
            let name = path.trim().rsplit(['/', '\\']).find(|name| !name.is_empty())?;
            Some(format!(" in {}", shortened(name)))
        });
        format!("{}{}: {}", self.name, folder.unwrap_or_default(), shortened(first_words))
    }
}

fn shortened(text: &str) -> String {
    let line = text.split_whitespace().take(TITLE_CHARS).collect::<Vec<_>>().join(" ");
    match line.char_indices().nth(TITLE_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}
