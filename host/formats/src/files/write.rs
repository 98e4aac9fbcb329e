//! The lines of pi's JSONL. What pi requires of one that came from another format is filled in.

use std::borrow::Cow;
use std::io::{self, Write};
use std::sync::Arc;

use serde::Serialize;
use serde_json::json;
use tersely_transcript::{Body, Entry, Header, Message, Role, StopReason};

use super::format::PI_VERSION;

pub(super) fn write_header(header: &Header, out: &mut impl Write) -> io::Result<()> {
    let fresh = Header::new(Entry::random_id());
    let or_fresh = |own: &str, fresh: String| if own.is_empty() { fresh } else { own.to_owned() };
    let header = Header {
        version: header.version.max(Some(PI_VERSION)),
        id: or_fresh(&header.id, fresh.id),
        timestamp: or_fresh(&header.timestamp, fresh.timestamp),
        ..header.clone()
    };
    write_line(&header, out)
}

pub(super) fn write_line(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let mut line = serde_json::to_vec(value)?;
    line.push(b'\n');
    out.write_all(&line)
}

pub(super) fn completed(entry: &Entry) -> Cow<'_, Entry> {
    if entry.message().is_none_or(|message| is_complete(message)) {
        return Cow::Borrowed(entry);
    }
    let mut entry = entry.clone();
    if let Body::Message { message, .. } = &mut entry.body {
        complete(Arc::make_mut(message));
    }
    Cow::Owned(entry)
}

fn is_complete(message: &Message) -> bool {
    let is_list = !message.content.is_empty() && message.content.as_string().is_none();
    let has_cost = message.usage.as_ref().is_some_and(|usage| usage.extra.contains_key("cost"));
    match message.role {
        Role::Assistant => is_list && has_cost && message.stop_reason.is_some(),
        Role::ToolResult => is_list,
        _ => true,
    }
}

fn complete(message: &mut Message) {
    message.content = std::mem::take(&mut *message.content).into();
    if message.role == Role::Assistant {
        let ending = if message.calls().next().is_some() { StopReason::ToolUse } else { StopReason::Stop };
        message.stop_reason.get_or_insert(ending);
        let usage = message.usage.get_or_insert_default();
        if !usage.extra.contains_key("cost") {
            let total = usage.prompt().saturating_add(usage.output);
            usage.extra.entry("totalTokens").or_insert(total.into());
            let free = json!({ "input": 0, "output": 0, "cacheRead": 0, "cacheWrite": 0, "total": 0 });
            usage.extra.insert("cost".into(), free);
        }
    }
}
