"""The longest that a request waits for a summary. It takes that minute, so it has a file to itself."""

import threading

from support.chat import config, conversation
from support.mock import SUMMARY


def test_f07_f29_a_stand_in_serves_after_the_wait_and_the_late_summary_is_discarded(tersely, mock):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(300) and SUMMARY
    session = tersely.start(config(mock)).session()
    session.append(conversation(15))
    lines = tersely.http.post(f"{session.path}/turns", json={"message": "Hi", "stream": True}).text.splitlines()
    assert lines[0].startswith(":") and "event: done" in lines

    release.set()
    assert "compacted=false" in tersely.wait_for_log("compaction complete", 2)
    (made,) = (entry["tersely"] for entry in session.entries("compaction"))
    assert (made["provider"], made["standIn"]) == ("digest", True)
