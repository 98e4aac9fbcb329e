from tersely_sdk import Compacted, CustomMessage, Plugin, Session, set_state, state

plugin = Plugin("my-plugin")


@plugin.on_after_compaction
def remind(session: Session, compacted: Compacted) -> list[CustomMessage]:
    """Tells the agent that the files it read have left its context."""
    count = state(0) + 1
    set_state(count)
    return [CustomMessage(f"Compaction {count} is done. Read a file again before you edit it.")]
