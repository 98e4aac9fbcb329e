"""The endpoints that show what a model sees: the window, the timeline, losses and reading forwards."""

import json

import pytest
from support.chat import assistant, call, config, conversation, result, user
from support.daemon import ApiError


@pytest.fixture
def session(tersely, mock):
    return tersely.start(config(mock)).session()


def read(session, part, **params):
    return session.tersely.get(f"{session.path}/{part}", **params)


def test_the_window_is_what_the_next_request_starts_with(session, mock):
    session.append(conversation(6))
    session.compact()
    session.append(conversation(1, start=6))
    session.turn("Next?", system="Be brief.", tools=[{"name": "read", "parameters": {"type": "object"}}])
    window = read(session, "window")
    session.turn("And now?")

    def text(part):
        content = part["message"]["content"]
        return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)

    sent = mock.to("m")[-1]
    # On the wire, neighbours of one role are joined.
    texts = [sent.system, *(message.text for message in sent.messages[:-1] if message.role != "system")]
    assert " ".join(map(text, window["parts"])).split() == " ".join(texts).split()
    assert [tool["name"] for tool in window["tools"]] == sent.tools == ["read", "search", "expand"]
    assert list(window["kinds"]) == ["system", "summary", "user", "assistant", "toolResult"]
    assert sum(window["kinds"].values()) == window["tokens"] == pytest.approx(sent.tokens, rel=0.05)
    assert read(session, "window", offset=2, limit=3)["parts"] == window["parts"][2:5]


def test_the_window_says_which_messages_were_changed_or_made_up(session):
    session.append([user("Go."), call("big"), result("big", "word " * 20_000), call("unanswered")])
    session.context()
    parts = read(session, "window")["parts"]
    assert [part["message"].get("toolCallId") for part in parts if part["altered"]] == ["big"]
    assert [part["message"].get("toolCallId") for part in parts if not part["entryId"]] == ["unanswered"]


def test_the_timeline_follows_a_session_without_usage_through_a_compaction_and_its_undo(session):
    session.append(conversation(6))
    made = session.compact()
    session.append(conversation(1, start=6))
    session.post("undo")

    timeline = read(session, "timeline")
    sizes = [point["tokens"] for point in timeline["points"]]
    assert timeline["whole"] and sizes[:24] == sorted(set(sizes[:24]))
    assert [point["entryId"] for point in timeline["points"] if point["compaction"]] == [made["entryId"]]
    assert sizes[23:25] == [made["tokensBefore"], made["tokensAfter"]]
    assert sizes[-1] == session.describe()["tokens"]


def test_the_timeline_takes_reported_usage_and_shows_the_proxys_compactions(tersely, mock):
    tersely.start(config(mock))
    body = {"model": "m", "messages": [*conversation(25), user("Go on.")]}
    tersely.http.post("/proxy/mock/v1/chat/completions", json=body).raise_for_status()
    session = tersely.session(tersely.get("/v1/sessions")["sessions"][0]["key"])
    points = read(session, "timeline")["points"]
    assert sum(point["compaction"] for point in points) == 1
    assert max(point["tokens"] for point in points) > 8000
    assert points[-1]["tokens"] == pytest.approx(mock.to("m")[-1].tokens, abs=20)


def test_f33_a_long_timeline_is_bounded_and_keeps_each_compaction(session):
    session.append([user("Hi."), assistant("Hello.")] * 2500)
    assert read(session, "timeline")["points"][-1]["tokens"] == session.describe()["tokens"]
    made = session.compact(provider="digest")
    session.append([user("Hi."), assistant("Hello.")] * 50)
    timeline = read(session, "timeline")
    points = timeline["points"]
    assert not timeline["whole"] and len(points) < 320 and points[-1]["position"] == 3999
    at = next(at for at, point in enumerate(points) if point["compaction"])
    assert [point["tokens"] for point in points[at - 1 : at + 1]] == [made["tokensBefore"], made["tokensAfter"]]


def test_losses_are_what_neither_the_summary_nor_the_kept_messages_hold(session):
    said = [
        {"role": "system", "content": "Mind system_name."},
        user("<system-reminder>harness_name</system-reminder>\nKeep   this line.\r\n\r\nok\nUse lost_name."),
        call("c", path="src/in_summary.rs", also="lost_name system_name tail_name"),
        result("c", "output_name"),
        user("What about tail_name?"),
    ]
    ids = session.append(said)["entryIds"]
    losses = session.post(
        "losses", anchorId=ids[3], summary="- Keep this\n  line. Took src/in_summary.rs; my_lost_names."
    )
    assert (losses["lines"], losses["names"]) == ({"total": 3, "kept": 1}, {"total": 4, "kept": 3})
    assert losses["lostNames"] == [{"name": "lost_name", "mentions": 2, "entryId": ids[2]}]
    assert losses["entries"] == [
        {"entryId": ids[1], "lines": ["ok", "Use lost_name."], "names": ["lost_name"]},
        {"entryId": ids[2], "lines": [], "names": ["lost_name"]},
    ]
    for body, status in [({"compactionId": ids[1]}, 404), ({"anchorId": "none", "summary": ""}, 404), ({}, 400)]:
        with pytest.raises(ApiError) as refused:
            session.post("losses", **body)
        assert refused.value.status == status, json.dumps(body)


def test_a_committed_preview_keeps_its_author_and_its_losses(session, mock):
    session.append(conversation(12))
    preview = session.compact(preview=True)
    calls = len(mock.to("s"))
    previewed = session.post("losses", anchorId=preview["anchorId"], summary=preview["summary"])
    made = session.compact(provider=preview["provider"], summary=preview["account"])
    assert (made["provider"], made["summary"], len(mock.to("s"))) == ("summarizeInStages", preview["summary"], calls)
    session.append(conversation(12))
    assert session.post("losses", compactionId=made["entryId"]) == previewed


def test_history_reads_ahead_along_the_newest_branch(session):
    old = session.append(conversation(2))["entryIds"]
    session.post("leaf", entryId=old[3])
    new = session.append(conversation(1, start=2))["entryIds"]

    def ahead(until, steps):
        return [entry["id"] for entry in read(session, "history", until=until, ahead=steps, limit=steps + 1)["entries"]]

    assert ahead(old[2], 3) == old[2:4] + new[:2]
    assert ahead(old[5], 100) == old
