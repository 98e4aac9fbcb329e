//! Keeps the agent's to-do list, and puts it back in the context after each compaction.
//!
//! A summary tends to blur which steps are done. This extension follows the list as the agent writes
//! it, with a planning tool or as Markdown check boxes, and holds it as state, which no summary touches.
//! It is a hook too, to see the messages of agents that run their own turns. It needs no grants.
//!
//! ```sh
//! plugins/build --guests && tersely plugin install target/guests/todo-list.wasm
//! ```

use serde::{Deserialize, Serialize};
use tersely_sdk::{CustomMessage, Decision, Entry, Event, Extension, Hook, Origin, Plan, Result, Session};

/// The restored list is in every later request, so it stays small.
const MAX_ITEMS: usize = 40;
const MAX_ITEM_CHARS: usize = 200;

#[derive(Default, Serialize, Deserialize)]
struct TodoList {
    items: Vec<Item>,
    /// When the list last changed. The hook sees old entries, which must not undo newer ones.
    as_of: String,
    /// Whether an event brought that change. Entries that were stored together share a timestamp.
    from_event: bool,
}

#[derive(Serialize, Deserialize)]
struct Item {
    text: String,
    done: bool,
}

/// The arguments of Claude Code's `TodoWrite` and of Codex's `update_plan`.
#[derive(Deserialize)]
struct PlanningCall {
    #[serde(alias = "plan")]
    todos: Vec<Step>,
}

#[derive(Deserialize)]
struct Step {
    #[serde(alias = "step")]
    content: String,
    status: String,
}

impl Item {
    fn new(text: &str, done: bool) -> Self {
        Self { text: text.trim().chars().take(MAX_ITEM_CHARS).collect(), done }
    }

    fn from_check_box(line: &str) -> Option<Self> {
        let (mark, text) = line.trim_start().strip_prefix(['-', '*'])?.strip_prefix(" [")?.split_once("] ")?;
        matches!(mark, " " | "x" | "X").then(|| Self::new(text, mark != " "))
    }
}

impl TodoList {
    fn follow(entries: &[Entry], from_event: bool) -> Result<()> {
        let mut list: Self = tersely_sdk::state()?.unwrap_or_default();
        let (since, wins_a_tie) = (list.as_of.clone(), from_event || !list.from_event);
        list.from_event = from_event;
        // A check box in a tool's output is someone else's.
        let own = entries.iter().filter(|entry| matches!(entry.origin, Origin::Person | Origin::Model));
        let mut changed = false;
        for entry in own.filter(|entry| entry.timestamp > since || (wins_a_tie && entry.timestamp == since)) {
            changed |= list.apply(entry);
        }
        if changed { tersely_sdk::set_state(&list) } else { Ok(()) }
    }

    /// A planning tool states the whole list. A check box adds an item, or ticks it.
    fn apply(&mut self, entry: &Entry) -> bool {
        let stated = entry.tool_calls.iter().rev().find_map(|call| call.parse::<PlanningCall>().ok());
        let boxes: Vec<_> = entry.text.lines().filter_map(Item::from_check_box).collect();
        if stated.is_none() && boxes.is_empty() {
            return false;
        }
        if let Some(call) = stated {
            self.items = call.todos.iter().map(|step| Item::new(&step.content, step.status == "completed")).collect();
        }
        for item in boxes {
            match self.items.iter_mut().find(|known| known.text == item.text) {
                Some(known) => known.done = item.done,
                None => self.items.push(item),
            }
        }
        while self.items.len() > MAX_ITEMS {
            self.items.remove(self.items.iter().position(|item| item.done).unwrap_or(0));
        }
        self.as_of.clone_from(&entry.timestamp);
        true
    }

    fn reminder(&self) -> Option<CustomMessage> {
        let lines = self.items.iter().map(|item| format!("\n- [{}] {}", if item.done { 'x' } else { ' ' }, item.text));
        let lead = "Your to-do list from before the compaction. If a newer one is above, follow that.";
        let is_open = self.items.iter().any(|item| !item.done);
        is_open.then(|| CustomMessage::shown(lead.to_owned() + &lines.collect::<String>()))
    }
}

impl Extension for TodoList {
    fn on_event(_: Session, event: Event) -> Result<Vec<CustomMessage>> {
        match event {
            Event::BeforePromptBuild(entries) | Event::TurnEnd(entries) => {
                Self::follow(&entries, true).map(|()| Vec::new())
            }
            Event::AfterCompaction(_) => Ok(tersely_sdk::state::<Self>()?.iter().filter_map(Self::reminder).collect()),
            Event::SessionStart | Event::BeforeReset(_) => Ok(Vec::new()),
        }
    }
}

impl Hook for TodoList {
    fn session_before_compact(plan: Plan) -> Result<Decision> {
        Self::follow(&plan.entries, false)?;
        Ok(Decision::proceed())
    }
}

tersely_sdk::export!(TodoList: Extension + Hook);

#[cfg(test)]
mod tests {
    use tersely_sdk::Compacted;
    use tersely_sdk::testing::{assistant, call, json, plan, result, session, user};

    use super::*;

    fn turn(entries: Vec<Entry>) {
        assert_eq!(TodoList::on_event(session(), Event::TurnEnd(entries)), Ok(Vec::new()));
    }

    /// The items in the message that follows a compaction.
    fn restored() -> Vec<String> {
        let compacted =
            Compacted { summary: "…".into(), provider: "digest".into(), tokens_before: 9, tokens_after: 1 };
        let messages = TodoList::on_event(session(), Event::AfterCompaction(compacted)).unwrap();
        messages.iter().flat_map(|message| message.text.lines().skip(1)).map(String::from).collect()
    }

    #[test]
    fn check_boxes_add_and_tick_items_except_in_tool_output() {
        turn(vec![user("- [ ] parse\r\n* [ ] print"), result("c1", "- [ ] from a README"), assistant("- [X] parse")]);
        assert_eq!(restored(), ["- [x] parse", "- [ ] print"]);
        turn(vec![assistant("- [x] print")]);
        assert!(restored().is_empty(), "a finished list is not restored");
    }

    #[test]
    fn a_planning_tool_replaces_the_list() {
        turn(vec![call("c1", "TodoWrite", json!({"todos": [{"content": "old", "status": "pending"}]}))]);
        assert_eq!(restored(), ["- [ ] old"]);
        turn(vec![call("c2", "update_plan", json!({"plan": [{"step": "new", "status": "in_progress"}]}))]);
        assert_eq!(restored(), ["- [ ] new"]);
    }

    #[test]
    fn old_entries_in_a_compaction_do_not_undo_newer_ones() {
        let at = |timestamp: &str, text| Entry { timestamp: timestamp.into(), ..assistant(text) };
        let first = at("2026-05-01T10:00:00Z", "- [ ] parse\n- [ ] print");
        turn(vec![first.clone(), at("2026-05-01T11:00:00Z", "- [x] parse")]);
        TodoList::session_before_compact(plan([first])).unwrap();
        assert_eq!(restored(), ["- [x] parse", "- [ ] print"]);
    }

    #[test]
    fn of_entries_with_one_timestamp_the_later_wins() {
        for old in ["- [ ] parse\n- [ ] print\n- [ ] ship", "- [x] parse"] {
            TodoList::session_before_compact(plan([assistant(old)])).unwrap();
        }
        turn(vec![assistant("- [x] print")]);
        TodoList::session_before_compact(plan([assistant("- [ ] print")])).unwrap();
        assert_eq!(restored(), ["- [x] parse", "- [x] print", "- [ ] ship"]);
    }

    #[test]
    fn a_long_list_sheds_finished_items_first() {
        let finished: String = (0..100).map(|n| format!("- [x] step {n}\n")).collect();
        turn(vec![user("- [ ] ship"), assistant(&finished)]);
        assert_eq!((restored().len(), restored()[0].as_str()), (MAX_ITEMS, "- [ ] ship"));
    }
}
