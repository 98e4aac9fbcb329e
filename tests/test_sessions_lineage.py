"""Forks, rewinds, branch summaries, checkpoints and successor transcripts."""

import json

import pytest
from support.chat import assistant, config, conversation, user
from support.daemon import ApiError
from support.mock import Call, Refuse, Reply

SYSTEM = {"role": "system", "content": "You are careful."}


def seen(session):
    return session.context(budget=1_000_000)["messages"]


def listed(session, what):
    return session.tersely.get(f"{session.path}/{what}")[what]


def fork(session, action="fork", **body):
    return session.tersely.session(session.post(action, **body)["key"])


def test_a_fork_copies_the_branch_and_then_goes_its_own_way(tersely, mock):
    parent = tersely.start(config(mock)).session("agent:ops:main")
    ids = parent.append([SYSTEM, *conversation(4)])["entryIds"]
    parent.compact()
    parent.turn("one", idempotencyKey="1")
    tersely.request("PATCH", parent.path, {"verboseLevel": "on", "elevatedLevel": "full"})

    child = fork(parent, key="subagent:7")
    row = child.describe()["session"]
    assert (child.key, row["forkedFromParent"], row["compactionCount"]) == ("agent:ops:subagent:7", True, 0)
    assert (row["verboseLevel"], "elevatedLevel" in row, "inputTokens" in row) == ("on", False, False)
    assert (seen(child), child.said()) == (seen(parent), parent.said())
    child.turn("two", idempotencyKey="1")
    assert (child.said()[-2][1], parent.said()[-2][1]) == ("two", "one")

    assert seen(fork(parent, entryId=ids[4])) == [SYSTEM, *conversation(1)]
    assert fork(parent, model="mock/s").describe()["model"] == "mock/s"
    for body in ({"key": "subagent:7"}, {"entryId": "none"}, {"model": "none/m"}, {"key": "proxy:x"}):
        with pytest.raises(ApiError):
            parent.post("fork", **body)
    assert len(tersely.get("/v1/sessions")["sessions"]) == 4


def test_an_oversized_fork_starts_from_a_compacted_context(tersely):
    parent = tersely.start().session()
    ids = parent.append([SYSTEM, user("Never touch the billing tables."), *conversation(60, words=800)])["entryIds"]
    parent.post("pins", entryId=ids[1])
    assert parent.describe()["tokens"] > 100_000

    child = fork(parent)
    assert 0 < child.describe()["tokens"] < 40_000
    assert "billing tables" in json.dumps(seen(child)) and seen(child)[0] == SYSTEM
    assert parent.describe()["compactionId"] is None

    parent.compact()
    parent.append(conversation(8, start=60))
    light = fork(parent)
    assert seen(light) == seen(parent) and len(light.history()) < 40
    assert light.compact()["summary"].count("Never touch the billing tables.") >= 1
    with pytest.raises(ApiError, match="not in this session"):
        light.post(f"checkpoints/{listed(light, 'checkpoints')[-1]['id']}/restore")


def test_f22_a_rewind_past_a_compaction_restores_the_originals(tersely, mock):
    session = tersely.start(config(mock)).session()
    ids = session.append(conversation(6))["entryIds"]
    session.compact()
    session.append([user("later"), assistant("the old ending")])
    compacted = seen(session)

    assert session.post("leaf", entryId=ids[7]) == {"leafId": ids[7], "summary": None}
    assert seen(tersely.restart().session()) == conversation(2)
    session.turn("another way")
    new, old = listed(session, "branches")
    assert [(end["active"], end["preview"]) for end in (new, old)] == [(True, "ok"), (False, "the old ending")]

    session.post("leaf", entryId=old["leafId"])
    assert seen(session) == compacted
    for body in ({}, {"entryId": "none"}):
        with pytest.raises(ApiError):
            session.post("leaf", **body)
    session.post("leaf", entryId=None)
    session.turn("from nothing")
    assert len(mock.requests[-1].messages) == 1 and len(listed(session, "branches")) == 3


def test_a_branch_summary_covers_only_what_is_left_behind(tersely, mock):
    session = tersely.start(config(mock)).session()
    ids = session.append(conversation(6))["entryIds"]
    summary = session.post("leaf", entryId=ids[7], summarize=True)["summary"]
    asked = "".join(request.text for request in mock.to("s"))
    assert [f"Request {n}:" in asked for n in range(6)] == [False] * 2 + [True] * 4

    [entry] = session.entries("branch_summary")
    assert (entry["parentId"], entry["fromId"], entry["summary"]) == (ids[7], ids[-1], summary)
    assert listed(session, "checkpoints") == []
    session.turn("go on")
    assert summary in mock.requests[-1].text and "Request 5:" not in mock.requests[-1].text


@pytest.mark.parametrize("left", [[user("try tabs"), assistant("tabs broke it")], conversation(4, start=1)])
def test_a_branch_that_cannot_be_summarised_is_quoted(tersely, mock, left):
    session = tersely.start(config(mock)).session()
    mock.reply["s"] = Refuse(400, "no")
    ids = session.append([*conversation(1), *left])["entryIds"]
    summary = session.post("leaf", entryId=ids[3], summarize=True)["summary"]
    assert left[-1]["content"][:13] in summary and "Request 0:" not in summary


@pytest.mark.parametrize("truncate", [False, True])
def test_a_checkpoint_gives_back_the_context_from_just_before_it(tersely, mock, truncate):
    session = tersely.start(config(mock, keepRecentTokens=600, truncateAfterCompaction=truncate)).session()
    session.append([SYSTEM])
    before, transcripts = [], set()
    for round in range(3):
        session.append(conversation(5, start=5 * round))
        before.append(seen(session))
        assert session.compact()["compacted"]
        transcripts.add(session.describe()["session"]["sessionId"])
    checkpoints = listed(session, "checkpoints")[::-1]
    assert [made["active"] for made in checkpoints] == [False, False, True]
    assert len(transcripts) == (3 if truncate else 1)
    assert len(tersely.get("/v1/search", q="item_4", key=session.key)["hits"]) == 1

    for made, context in zip(checkpoints, before, strict=True):
        assert seen(fork(session, f"checkpoints/{made['id']}/branch")) == context
    session.post(f"checkpoints/{checkpoints[1]['id']}/restore")
    assert seen(tersely.restart().session()) == before[1]
    states = [(made["active"], made["undone"]) for made in listed(session, "checkpoints")]
    assert states[-2:] == [(False, True), (True, False)]
    assert session.turn("go on")["reply"] == "ok"


def test_a_successor_changes_nothing_for_a_running_tool_loop(tersely, mock):
    session = tersely.start(config(mock, truncateAfterCompaction=True)).session()
    pin = session.append([user("The walrus is called Ferdinand."), assistant("Noted.")])["entryIds"][0]
    session.post("pins", entryId=pin)
    mock.reply["m"] = lambda request: Reply(calls=[Call("read", {"path": "a"})])
    tools = [{"name": "read", "parameters": {"type": "object"}}]
    answer, transcripts = session.turn("read it all", system="Be brief.", tools=tools), set()
    for n in range(25):
        results = [{"id": answer["toolCalls"][0]["id"], "content": f"page{n} " + "stone river " * 400}]
        answer = session.turn(toolResults=results)
        transcripts.add(answer["sessionId"])

    last = mock.to("m")[-1]
    assert len(transcripts) > 2 and not mock.overflows
    assert last.system == "Be brief." and "read" in last.tools and "Ferdinand" in last.text
    assert len(session.history()) < 30
    assert tersely.get("/v1/search", q="page0", key=session.key)["hits"]


def test_recall_reaches_through_successors_and_forks_and_no_further(tersely, mock):
    parent = tersely.start(config(mock, truncateAfterCompaction=True)).session()
    early = parent.append([user("hi"), assistant("The quokka hides in row nine.")])["entryIds"][1]
    for round in range(2):
        parent.append(conversation(5, start=5 * round))
        parent.compact()
    child = fork(parent)
    late = parent.append([user("The quokka has moved to the attic.")])["entryIds"][0]

    child = tersely.restart().session(child.key)
    calls = [Call("search", {"query": "quokka"}), Call("expand", {"id": early})]
    mock.script("m", Reply(calls=calls))
    child.turn("Where is it?")
    found, expanded = (text for role, text in child.said() if role == "toolResult")
    assert (found.count("row nine"), "attic" in found, expanded) == (1, False, "The quokka hides in row nine.")
    assert child.entries("message")[0]["id"] == late, "ids go on from the fork, so none repeats a cited one"


def test_an_unknown_checkpoint_points_to_the_list_of_them(tersely, mock):
    tersely.start(config(mock)).session("work").append(conversation(1))
    assert "sessions checkpoints" in tersely.fails("sessions", "restore", "work", "zz")
