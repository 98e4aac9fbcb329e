//! Maps a client's whole history onto the transcript tree.
//!
//! An entry's id is a hash of its parent's id and its own canonical content. So the same history
//! always finds the same entries, an edit becomes a branch, and nothing that hangs on an entry can
//! reach a request that does not hold everything before it.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use tersely_formats::harness;
use tersely_formats::wire::Inbound;
use tersely_store::{Pending, StoreError, TranscriptTree};
use tersely_transcript::{Block, Entry, EntryId, Message, Role};
use xxhash_rust::xxh3::{xxh3_64, xxh3_128_with_seed};

use super::caller::unreadable;
use crate::Result;
use crate::session::{Locked, Session};

/// Past this many groups, or four times a long request's, the memory starts afresh, which costs one slower request.
const MAX_REMEMBERED: usize = 20_000;
/// A long history is stored in slices of this size, between which other sessions can write.
const SLICE_BYTES: usize = 1 << 20;
const MAX_SIBLINGS: u32 = 64;
const ID_ALPHABET: &[u8; 32] = b"abcdefghijklmnopqrstuvwxyz234567";
const CLEARED_WORDS: [&str; 7] = ["cleared", "pruned", "elided", "omitted", "removed", "compacted", "truncated"];
const CLEARED_THINGS: [&str; 4] = ["result", "output", "content", "observation"];

/// What one session has matched before, so that old messages are hashed but not decoded.
#[derive(Default)]
pub(crate) struct Matches {
    /// By a hash of the parent's id and the group's bytes.
    groups: HashMap<u128, Arc<[EntryId]>>,
    stored: HashSet<EntryId>,
}

pub(super) struct Matched {
    /// The entries of each of the request's groups.
    pub groups: Vec<Arc<[EntryId]>>,
    /// Those that were new to the store.
    pub added: Vec<Arc<Entry>>,
}

impl Matched {
    pub fn tip(&self) -> EntryId {
        self.groups.last().and_then(|ids| ids.last()).cloned().unwrap_or_default()
    }
}

/// Finds the request's entries and stores the new ones, without waiting for the disk: the client
/// holds the history, and would bring them again.
pub(super) async fn match_history(
    session: &Session,
    locked: &mut Locked<'_>,
    request: &Inbound<'_>,
    moves_leaf: bool,
) -> Result<Matched> {
    if locked.matches.groups.len() > MAX_REMEMBERED.max(request.groups() * 4) {
        session.store.settled().await;
        locked.matches = Matches::default();
    }
    let mut walk = Walk { session, locked, moves_leaf, tip: None, added: Vec::new(), saved: 0 };
    let mut groups: Vec<Arc<[EntryId]>> = Vec::with_capacity(request.groups());
    let mut unsaved_bytes = 0;
    let mut learnt: Vec<(u128, Arc<[EntryId]>)> = Vec::new();
    for group in 0..request.groups() {
        let parent = groups.last().and_then(|ids| ids.last());
        let hash = xxh3_128_with_seed(request.raw(group).as_bytes(), parent.map_or(0, |id| xxh3_64(id.as_bytes())));
        let ids = match walk.locked.matches.groups.get(&hash) {
            Some(ids) => ids.clone(),
            None => {
                walk.tip = parent.cloned();
                let mut ids = Vec::new();
                for message in request.decode(group).map_err(unreadable)? {
                    ids.push(walk.step(message, || reply_after(request, group)).await?);
                }
                learnt.push((hash, Arc::from(ids)));
                learnt[learnt.len() - 1].1.clone()
            }
        };
        groups.push(ids);
        unsaved_bytes += if walk.added.is_empty() { 0 } else { request.raw(group).len() };
        if unsaved_bytes > SLICE_BYTES && group + 1 < request.groups() {
            unsaved_bytes = 0;
            walk.save(groups[group].last().cloned()).await?;
        }
    }
    walk.tip = groups.last().and_then(|ids| ids.last()).cloned();
    // Only now, so that a request that is dropped halfway leaves no trace of entries never stored.
    walk.locked.matches.groups.extend(learnt);
    walk.locked.row.has_setup = walk.locked.row.has_setup.or(request.has_tools().then_some(true));
    Ok(Matched { groups, added: walk.finish() })
}

/// Stores the model's reply under `tip`, where the client's next request will find it.
pub(super) async fn match_reply(
    session: &Session,
    locked: &mut Locked<'_>,
    tip: EntryId,
    reply: Message,
    moves_leaf: bool,
) -> Result<Vec<Arc<Entry>>> {
    let mut walk = Walk { session, locked, moves_leaf, tip: Some(tip), added: Vec::new(), saved: 0 };
    walk.step(reply, || None).await?;
    // If the reply is there already, the client's next request has overtaken it.
    Ok(if walk.added.is_empty() { Vec::new() } else { walk.finish() })
}

struct Walk<'a, 'b> {
    session: &'a Session,
    locked: &'a mut Locked<'b>,
    /// No request follows the leaf. It only says which branch an operator means.
    moves_leaf: bool,
    tip: Option<EntryId>,
    added: Vec<Arc<Entry>>,
    /// How many of `added` are with the store.
    saved: usize,
}

impl Walk<'_, '_> {
    async fn step(&mut self, message: Message, next_reply: impl FnOnce() -> Option<Message>) -> Result<EntryId> {
        let mut id = chain(self.tip.as_deref(), &message);
        // Below a new entry, everything is new.
        if !self.added.is_empty() || !self.is_stored(&id).await? {
            let may_be_altered = message.role == Role::User || looks_cleared(&message);
            let reply = may_be_altered.then(next_reply).flatten();
            if let Some(reply) = reply.as_ref().filter(|_| self.added.is_empty())
                && let Some(original) = self.original_of(&message, reply).await?
            {
                id = original;
            } else {
                let mut entry = Entry::new(message);
                (entry.id, entry.parent_id) = (id.clone(), self.tip.clone());
                if reply.is_some() {
                    entry.mark_backfilled();
                }
                self.added.push(Arc::new(entry));
            }
        }
        self.tip = Some(id.clone());
        Ok(id)
    }

    fn save(&mut self, tip: Option<EntryId>) -> Pending<()> {
        let entries = self.added[std::mem::replace(&mut self.saved, self.added.len())..].to_vec();
        self.locked.matches.stored.extend(entries.iter().map(|entry| entry.id.clone()));
        // A transcript has a leaf once it has entries, which `is_stored` relies on.
        if self.moves_leaf || self.locked.leaf.is_none() {
            self.locked.leaf = tip;
        }
        self.locked.save(entries)
    }

    fn finish(mut self) -> Vec<Arc<Entry>> {
        if !self.added.is_empty() || (self.moves_leaf && self.tip != self.locked.leaf) {
            drop(self.save(self.tip.clone()));
        }
        self.added
    }

    async fn is_stored(&self, id: &EntryId) -> Result<bool> {
        // What was stored through this memory has all its children in it too.
        let stored = &self.locked.matches.stored;
        if self.locked.leaf.is_none()
            || stored.contains(id)
            || self.tip.as_ref().is_some_and(|tip| stored.contains(tip))
        {
            return Ok(stored.contains(id));
        }
        let (session_id, id) = (self.locked.row.session_id.clone(), id.clone());
        let read = self.session.store.read(move |reader| match reader.transcript(&session_id) {
            Ok(tree) => tree.contains(&id),
            // It is still in the writer's queue, so `stored` knows all of it.
            Err(StoreError::NoTranscript(_)) => Ok(false),
            Err(error) => Err(error),
        });
        Ok(read.await?)
    }

    /// The message that stood here before the client cleared it or took a reminder off it: the only such one
    /// that the same reply followed. Call ids alone can be equal in two conversations.
    async fn original_of(&self, sent: &Message, reply: &Message) -> Result<Option<EntryId>> {
        if self.locked.leaf.is_none() {
            return Ok(None);
        }
        let (tip, sent, reply) = (self.tip.clone(), sent.clone(), chain(None, reply));
        let was = move |stored: &Message| match sent.role {
            Role::ToolResult => stored.tool_call_id == sent.tool_call_id,
            _ => harness::only_lacks_reminders(&sent, stored),
        };
        let find = move |tree: &TranscriptTree| {
            let mut originals = Vec::new();
            for result in tree.children(tip.as_deref(), MAX_SIBLINGS)? {
                if result.message().is_some_and(|message| was(message)) && leads_to(tree, &result, &reply)? {
                    originals.push(result.id.clone());
                }
            }
            Ok(originals.pop().filter(|_| originals.is_empty()))
        };
        self.locked.read(find).await
    }
}

fn reply_after(request: &Inbound<'_>, group: usize) -> Option<Message> {
    // A bound keeps a long history with no replies linear.
    let mut later = (group + 1..request.groups())
        .take(MAX_SIBLINGS as usize)
        .flat_map(|group| request.decode(group).unwrap_or_default());
    later.find(|message| message.role == Role::Assistant)
}

/// Whether the next reply after `entry`, on any branch, has this hash.
fn leads_to(tree: &TranscriptTree, entry: &Entry, reply: &str) -> tersely_store::Result<bool> {
    let mut below = tree.children(Some(&entry.id), MAX_SIBLINGS)?;
    while let Some(entry) = below.pop() {
        match entry.message() {
            Some(message) if message.role != Role::Assistant => {
                below.extend(tree.children(Some(&entry.id), MAX_SIBLINGS)?)
            }
            Some(message) if chain(None, message) == reply => return Ok(true),
            _ => {}
        }
    }
    Ok(false)
}

/// Whether a result is a placeholder, and not a tool's own short answer such as "removed 3 files".
fn looks_cleared(message: &Message) -> bool {
    let text = message.text();
    if message.role != Role::ToolResult || text.len() > 200 {
        return false;
    }
    let text = text.trim().to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let is_bracketed = matches!(text.as_bytes(), [b'[' | b'<' | b'(', .., b']' | b'>' | b')']);
    has(&CLEARED_WORDS) && (is_bracketed || has(&CLEARED_THINGS))
}

/// Leaves out what clients drop or respell when they send a reply back: thinking, the spacing of
/// text and arguments, and a provider's own blocks in a reply.
pub(super) fn chain(parent: Option<&str>, message: &Message) -> EntryId {
    let mut hasher = blake3::Hasher::new();
    let mut add = |field: &str| _ = hasher.update(&field.len().to_le_bytes()).update(field.as_bytes());
    add(parent.unwrap_or_default());
    add(&format!("{:?}", message.role));
    add(message.tool_call_id.as_deref().unwrap_or_default());
    for block in message.content.iter().filter(|block| !block.is_blank()) {
        match block {
            Block::Text { text, .. } => add(text.trim()),
            Block::Image { data, .. } => add(data),
            Block::ToolCall(call) => {
                [&call.id, &call.name, &call.arguments.to_string()].into_iter().for_each(|field| add(field))
            }
            Block::Opaque(fields) if message.role != Role::Assistant => add(&serde_json::json!(fields).to_string()),
            Block::Opaque(_) | Block::Thinking { .. } => {}
        }
    }
    short(&hasher.finalize())
}

/// Sixty bits, in letters that are cheap to cite.
pub(super) fn short(hash: &blake3::Hash) -> String {
    hash.as_bytes()[..12].iter().map(|byte| char::from(ID_ALPHABET[usize::from(byte % 32)])).collect()
}
