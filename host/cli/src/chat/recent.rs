//! Shows where the conversation left off.

use anyhow::Result;
use serde::Deserialize;
use tersely_engine::silent::deliverable;
use tersely_formats::harness;
use tersely_transcript::{Entry, Message, Origin};

use super::session::{Chat, note};

const MESSAGES: usize = 6;
const CHARS: usize = 600;

#[derive(Deserialize)]
struct Page {
    entries: Vec<Entry>,
}

pub(super) async fn show(chat: &Chat<'_>) -> Result<()> {
    let page: Page = chat.client.get(&format!("{}/history", chat.path)).await?;
    let said: Vec<_> = page.entries.iter().filter_map(|entry| said(entry.message()?)).collect();
    for text in &said[said.len().saturating_sub(MESSAGES)..] {
        note(&text.char_indices().nth(CHARS).map_or(text.clone(), |(end, _)| format!("{}…", &text[..end])));
    }
    eprintln!();
    Ok(())
}

fn said(message: &Message) -> Option<String> {
    match harness::origin(message) {
        Origin::Person => Some(format!("\n> {}", harness::meaning(message).typed())),
        Origin::Model => deliverable(&message.text()),
        Origin::Harness | Origin::Tool => None,
    }
}
