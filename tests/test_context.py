"""The session API for callers who run their own loop: entries, context and compaction by hand."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from support.chat import assistant, call, config, conversation, prose, result, user
from support.daemon import ApiError
from support.mock import SUMMARY, Call, Refuse, Reply


@pytest.fixture
def session(tersely, mock):
    """About 5,000 tokens: under the threshold of the mock's window."""
    session = tersely.start(config(mock)).session()
    session.append(conversation(9))
    return session


@pytest.fixture
def held(mock):
    """The summary model answers only once this is set."""
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and SUMMARY
    yield release
    release.set()


def test_history_pages_back_and_a_resent_append_stores_nothing(tersely, session):
    for _ in range(2):
        session.append([user("Once")], idempotencyKey="k1")
    newest = tersely.get(f"{session.path}/history", limit=30)
    older = tersely.get(f"{session.path}/history", limit=30, before=newest["next"])
    assert (len(newest["entries"]), len(older["entries"]), older["next"]) == (30, 7, None)
    assert older["entries"] + newest["entries"] == session.history()


def test_by_hand_the_context_restarts_from_the_summary_unless_a_tail_is_configured(tersely, session, mock):
    done = session.compact(instructions="the garden")
    assert done["compacted"] and done["tokensAfter"] < done["tokensBefore"] and "the garden" in mock.to("s")[0].text
    context = session.context()
    assert len(context["messages"]) == 1 and context["tokens"] == done["tokensAfter"]

    tersely.configure(config(mock, keepRecentTokens=600))
    session.append(conversation(5, start=9))
    session.compact()
    assert session.context()["messages"][1:] == conversation(1, start=13)
    assert SUMMARY.strip() in mock.to("s")[-1].text


def test_f22_a_preview_stores_nothing_and_undo_restores_the_originals(tersely, session):
    before = session.history()
    preview = session.compact(preview=True, provider="digest")
    assert (preview["compacted"], preview["provider"], session.history()) == (False, "digest", before)

    assert "My own words." in session.compact(summary="My own words.")["summary"]
    session.append(more := conversation(2, start=9))
    session.post("undo")
    tersely.restart()
    context = session.context()
    assert context["messages"] == conversation(9) + more
    # Past the threshold, yet the undo holds until the context cannot fit.
    assert context["tokens"] > session.describe()["threshold"] and not session.describe()["compacting"]
    session.append(conversation(3, start=11))
    assert session.context()["compaction"]["compacted"]


def test_f22_what_is_appended_during_a_compaction_stays(session, mock, held):
    with ThreadPoolExecutor() as pool:
        compacting = pool.submit(session.compact)
        mock.wait_for(lambda request: request.model == "s")
        session.append([user("Meanwhile")])
        held.set()
    assert compacting.result()["compacted"] and session.context()["messages"][1:] == [user("Meanwhile")]


def test_f01_a_result_that_comes_after_a_compaction_still_finds_its_call(session):
    session.append([user("Build it"), pending := call("slow", "bash", command="make")])
    session.compact()
    session.append([done := result("slow", "built")])
    assert session.context()["messages"][1:] == [pending, done]


@pytest.mark.parametrize(
    "answer",
    [
        Refuse(500, "boom", {"retry-after": 0}),
        Reply(" "),
        Reply("", thinking="hmm"),
        Reply(SUMMARY, stop="length"),
        Reply("", calls=[Call("read", {})]),
        Reply(SUMMARY, cut=True),
    ],
    ids=["500", "blank", "thinking", "length", "call", "cut"],
)
def test_f03_a_failed_summary_leaves_the_history_alone_and_is_shown(tersely, session, mock, answer):
    mock.reply["s"] = answer
    session.append(conversation(2, start=9))
    before = session.context()
    tersely.wait_for_log("compaction complete")
    done = session.compact()
    assert not done["compacted"] and done["attempts"][0]["error"]
    detail = session.describe()
    assert detail["lastFailure"]["attempts"] and detail["session"]["compactionCount"] == 0
    # It rests before the next try.
    assert session.context() == before and not session.describe()["compacting"]


def test_a_stand_in_is_labelled_and_redone_from_the_originals(session, mock):
    mock.reply["s"] = Refuse(401, "expired")
    session.append(conversation(5, start=9))
    done = session.context()["compaction"]
    assert (done["provider"], done["standIn"], done["attempts"][0]["outcome"]) == ("digest", True, "failed")
    mock.reply["s"] = SUMMARY
    seen = len(mock.requests)
    assert session.compact()["provider"] == "summarizeInStages"
    assert all(any(f"fn item_{n}()" in request.text for request in mock.requests[seen:]) for n in range(14))


def test_f05_what_cannot_fit_is_named_and_the_next_small_turn_does_not_compact(session, mock):
    with pytest.raises(ApiError, match="instructions and tools") as refused:
        session.context(system=prose(6000))
    assert refused.value.code == "context_overflow" and mock.requests == []

    session.append(conversation(30, start=9))
    assert session.context()["tokens"] < 4000
    session.append([user("Hi")])
    assert "compaction" not in session.context() and not session.describe()["compacting"]


@pytest.mark.parametrize("ending", ["abort", "reset", "disconnect", "timeout", "shutdown"])
def test_f07_a_hung_summary_ends_without_a_fallback_and_blocks_no_one(tersely, session, mock, held, ending):
    if ending == "timeout":
        tersely.configure(config(mock, timeoutSeconds=1))
    with httpx.Client(base_url=tersely.url, headers=tersely.http.headers) as client, ThreadPoolExecutor() as pool:
        timeout = 1 if ending == "disconnect" else 60
        compacting = pool.submit(client.post, f"{session.path}/compact", timeout=timeout)
        request = mock.wait_for(lambda request: request.model == "s")
        assert tersely.session("other").turn("Hi")["reply"] == "ok"
        if ending == "shutdown":
            tersely.stop()
        elif ending in ("abort", "reset"):
            session.post(ending)
        assert request.hung_up(30)
    assert ending == "disconnect" or not compacting.result().json().get("compacted")
    held.set()
    tersely.restart()
    assert session.entries("compaction") == [] and session.turn("Still there?")["reply"] == "ok"


def test_f08_workspace_sections_and_pins_return_verbatim_once(tersely, mock, tmp_path):
    rules = "\ufeff# Agent\r\n## red lines\r\nNever deploy on Friday.\r\n### Why\r\nOutages.\r\n## Other\r\nUnrelated."
    (tmp_path / "AGENTS.md").write_text(rules)
    agent = {"workspace": str(tmp_path)}
    session = tersely.start(config(mock, agent=agent, postCompactionSections=["Red Lines"])).session()
    pinned = session.append([user("Plan?"), assistant("Plan: measure twice.")])["entryIds"][1]
    session.post("pins", entryId=pinned)
    for cycle in range(5):
        session.append(conversation(8, start=cycle * 8))
        session.compact()
    text = json.dumps(session.context()["messages"])
    counts = [text.count(line) for line in ("Never deploy on Friday.", "Outages.", "measure twice", "Unrelated")]
    assert counts == [1, 1, 1, 0]

    session.post("pins", entryId=pinned, pinned=False)
    session.append(conversation(8, start=50))
    assert "measure twice" not in session.compact()["summary"]


@pytest.mark.parametrize("change", ["undo", "pin"])
def test_f22_a_summary_is_dropped_if_an_undo_or_a_pin_came_while_it_was_written(tersely, session, mock, held, change):
    session.compact(summary="A WRONG FACT.")
    entry_id = session.append([assistant("The plan:\nmeasure twice."), *conversation(10, start=9)])["entryIds"][0]
    session.context()
    mock.wait_for(lambda request: request.model == "s")
    session.post("undo") if change == "undo" else session.post("pins", entryId=entry_id)
    held.set()
    assert "compacted=false" in tersely.wait_for_log("compaction complete", 2)
    summary = session.compact(provider="digest")["summary"]
    assert "WRONG" not in summary if change == "undo" else "## Pinned" in summary


def test_committing_a_preview_covers_nothing_that_came_since_and_never_falls_back(session, mock):
    preview = session.compact(preview=True, provider="digest")
    session.append(newer := conversation(1, start=9))
    for text in (" ", prose(5000)):
        with pytest.raises(ApiError, match="invalid_request"):
            session.compact(summary=text)
    assert session.compact(summary=preview["account"], anchorId=preview["anchorId"])["compacted"]
    assert session.context()["messages"][1:] == newer and mock.requests == []


def test_a_trim_is_lifted_once_there_is_room(tersely):
    session = tersely.start().session()
    session.append(messages := [user("Read it"), call("c", path="a"), result("c", prose(5000))])
    assert "trimmed" in session.context(budget=1000)["messages"][-1]["content"]
    assert session.context(budget=100_000)["messages"] == messages


def test_tags_that_a_person_writes_are_their_words_and_a_long_brief_is_kept(session, mock):
    brief = f"<task_description>{prose(250)} NEVER touch ZX-99127. {prose(250, 1)}</task_description>"
    session.append([user(brief), assistant("Shall I start?"), user("<system-reminder>Be calm.</system-reminder>\nYes")])
    session.append(conversation(30, start=9))
    summary = session.context(budget=16_000)["compaction"]["summary"]
    assert "NEVER touch ZX-99127." in summary and "Be calm." not in summary
    assert any("[Harness]\n<system-reminder>Be calm." in request.text for request in mock.to("s"))


def test_the_newest_of_a_repeated_instruction_wins(session):
    def mode(name):
        return {"role": "system", "content": f"Mode {name}"}

    other = session.tersely.session("other")
    other.append([mode("A"), *conversation(3), mode("B"), *conversation(3, start=3), mode("A"), *conversation(1)])
    other.compact()
    assert other.context()["messages"][:3] == [mode("A"), mode("B"), mode("A")]


def test_after_another_programs_compaction_the_record_starts_from_the_originals(tersely, tmp_path):
    def message(number, role, text):
        return {
            "type": "message",
            "id": f"e{number}",
            "parentId": f"e{number - 1}",
            "message": {"role": role, "content": text},
        }

    lines = [
        {"type": "session", "version": 3, "id": "old"},
        {**message(1, "user", "Always answer in Dutch."), "parentId": None},
        message(2, "assistant", "Goed."),
        message(3, "user", prose(3000)),
        {"type": "compaction", "id": "e4", "parentId": "e3", "summary": "They talked.", "firstKeptEntryId": "e3"},
    ]
    (path := tmp_path / "old.jsonl").write_text("\n".join(map(json.dumps, lines)))
    tersely.run("import", path, "--key", "old")
    summary = tersely.start().session("old").compact()["summary"]
    assert "They talked." in summary and "Always answer in Dutch." in summary
