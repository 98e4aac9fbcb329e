use tersely_sdk::{CustomMessage, Event, Extension, Result, Session, set_state, state};

struct Plugin;

impl Extension for Plugin {
    /// Tells the agent that the files it read have left its context.
    fn on_event(_session: Session, event: Event) -> Result<Vec<CustomMessage>> {
        let Event::AfterCompaction(_) = event else { return Ok(Vec::new()) };
        let count = state::<u32>()?.unwrap_or(0) + 1;
        set_state(&count)?;
        Ok(vec![CustomMessage::hidden(format!("Compaction {count} is done. Read a file again before you edit it."))])
    }
}

tersely_sdk::export!(Plugin: Extension);

#[test]
fn counts_compactions() {
    use tersely_sdk::{Compacted, testing};

    set_state(&2).unwrap();
    let done = Compacted { summary: "A summary".into(), provider: "digest".into(), tokens_before: 9, tokens_after: 2 };
    let messages = Plugin::on_event(testing::session(), Event::AfterCompaction(done)).unwrap();
    assert!(messages[0].text.starts_with("Compaction 3 is done"));
    assert_eq!(state().unwrap(), Some(3));
}
