"""Rows, routing, cron runs, deletion and the `sessions` command."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import assistant, config, conversation, user
from support.daemon import ApiError
from support.mock import Reply


def patch(session, **fields):
    return session.tersely.request("PATCH", session.path, fields)


def keys(tersely, **params):
    return [session["key"].removeprefix("agent:main:") for session in tersely.get("/v1/sessions", **params)["sessions"]]


def refusal(call, *arguments, **options):
    with pytest.raises(ApiError) as caught:
        call(*arguments, **options)
    return caught.value


def test_a_patch_changes_only_what_it_names_and_survives_a_kill(tersely, mock):
    session = tersely.start(config(mock)).session()
    session.append([user("hi")])
    patch(session, label="Plans", subject="Trip", thinkingLevel="high", model="mock/s", fastMode=True)
    patch(session, subject=None)
    for bad in ({"thinkingLevel": "loud"}, {"model": "nowhere/m"}, {"lable": "x"}, {"room": "x" * 2000}):
        assert refusal(patch, session, label="Lost", **bad).status in (400, 404)

    row = tersely.restart().session().describe()["session"]
    assert (row["label"], row["thinkingLevel"], row["fastMode"], "subject" in row) == ("Plans", "high", True, False)
    patch(session, thinkingLevel=None)
    session.turn("hello")
    patch(session, model=None)
    session.turn("again")
    assert [request.model for request in mock.requests] == ["s", "m"]


def test_pins_sort_first_and_archived_sessions_return_when_a_person_writes(tersely):
    tersely.start()
    a, b, c = (tersely.session(key) for key in "abc")
    for session in (a, b, c):
        session.append([user("hi")])
    patch(a, pinned=True)
    patch(b, label="touched last")
    assert keys(tersely) == ["a", "b", "c"]

    assert patch(a, archived=True)["pinned"] is False
    assert refusal(patch, a, pinned=True).code == "conflict"
    a.append([assistant("a note from the harness")])
    assert (keys(tersely), keys(tersely, archived=True)) == (["b", "c"], ["a"])
    a.append([user("I am back")])
    assert keys(tersely) == ["a", "b", "c"]


def test_unread_follows_the_turns_of_people(tersely, mock):
    session = tersely.start(config(mock)).session()

    def unread():
        return session.describe()["session"]["unread"]

    session.turn("hi")
    assert not unread()
    assert patch(session, unread=True)["unread"]
    assert not patch(session, unread=False)["unread"]
    session.turn("tick", heartbeat=True)
    assert not unread()
    session.turn("news?")
    assert unread()


def test_filters_and_pages_cover_every_agent(tersely):
    tersely.start()
    for n in range(7):
        tersely.post("/v1/route", agent=f"a{n % 2}", channel="slack", peer=f"U{n}", displayName=f"Ünal {n}")
    tersely.post("/v1/route", channel="telegram", group="-100", subject="Garden")
    seen, after = [], {}
    while after is not None:
        page = tersely.get("/v1/sessions", limit=3, q="üNAL", **after)
        seen += [session["displayName"] for session in page["sessions"]]
        after = page["next"] and {"after": page["next"]}
    assert sorted(seen) == [f"Ünal {n}" for n in range(7)]
    assert keys(tersely, kind="group") == keys(tersely, channel="Telegram") == ["telegram:group:-100"]
    assert len(keys(tersely, agent="a1", activeMinutes=5)) == 3


def test_the_event_stream_tells_of_changes_and_deletions(tersely):
    session = tersely.start().session("s")
    session.append([user("hi")])
    with tersely.http.stream("GET", "/v1/events") as stream:
        events = (json.loads(line[5:]) for line in stream.iter_lines() if line.startswith("data:"))
        assert next(events)["type"] == "ready"
        patch(session, label="new")
        assert next(events)["session"]["label"] == "new"
        tersely.request("DELETE", session.path)
        assert next(events) == {"type": "session.deleted", "key": "agent:main:s"}


def test_f32_ids_keep_their_case_and_one_key_is_one_session_everywhere(tersely, mock):
    tersely.start(config(mock))
    routes = [{"peer": "AbC"}, {"peer": "abc"}, {"group": "q+/Zx9A=="}, {"peer": "abc:thread:1"}]
    routed = [tersely.post("/v1/route", channel="Signal", **route)["key"] for route in routes]
    for n, key in enumerate(routed):
        tersely.session(key).turn(f"word{n}")
    assert routed[:3] == [f"agent:main:signal:{rest}" for rest in ("direct:AbC", "direct:abc", "group:q+/Zx9A==")]
    assert tersely.post("/v1/route", channel="signal", peer="abc", thread="1")["key"] not in routed

    for n, key in enumerate(routed):
        assert tersely.post("/v1/route", channel="signal", **routes[n])["created"] is False
        for spelling in (key, key.removeprefix("agent:main:"), key.replace("agent:main", " Agent:MAIN")):
            assert tersely.session(spelling).said() == [("user", f"word{n}"), ("assistant", "ok")]
        assert tersely.json("sessions", "show", key)["session"]["key"] == key
        assert [hit["key"] for hit in tersely.get("/v1/search", q=f"word{n}", key=key)["hits"]] == [key]


def test_a_route_that_names_no_one_is_refused(tersely):
    tersely.start()
    for route in ({"peer": "a"}, {"channel": "x"}, {"channel": "cron", "peer": "a"}, {"channel": "x", "peer": "a\nb"}):
        assert refusal(tersely.post, "/v1/route", **route).status == 400
    assert keys(tersely) == []


def test_a_new_thread_forks_its_conversation_once(tersely):
    tersely.start()
    room = {"channel": "slack", "chatType": "channel", "group": "C1"}
    parent = tersely.session(tersely.post("/v1/route", **room)["key"])
    parent.append([user("before")])
    with ThreadPoolExecutor() as pool:
        routed = list(pool.map(lambda _: tersely.post("/v1/route", **room, thread="17.5"), range(4)))
    parent.append([user("after")])

    assert [answer["created"] for answer in routed].count(True) == 1
    assert routed[0]["key"] == "agent:main:slack:channel:C1:thread:17.5"
    assert routed[0]["session"]["parentSessionKey"] == parent.key
    assert tersely.session(routed[0]["key"]).said() == [("user", "before")]
    assert tersely.session(tersely.post("/v1/route", **room, topic="2")["key"]).said() == []


def test_a_denied_reply_is_stored_and_not_delivered(tersely, mock):
    rules = [{"action": "allow", "match": {"channel": "discord"}}, {"action": "deny", "match": {"chatType": "group"}}]
    tersely.start(config(mock, top={"session": {"sendPolicy": {"default": "deny", "rules": rules}}}))
    routes = [("discord", "peer"), ("discord", "group"), ("slack", "peer")]
    routed = [tersely.post("/v1/route", channel=channel, **{kind: "1"}) for channel, kind in routes]
    assert [answer["sendPolicy"] for answer in routed] == ["allow", "deny", "deny"]

    group = tersely.session(routed[1]["key"])
    assert [(name, data["reply"]) for name, data in group.stream("hi")] == [("done", None)]
    assert group.said()[-1] == ("assistant", "ok")
    patch(group, sendPolicy="allow")
    assert group.turn("hi")["reply"] == "ok"


def test_f26_a_reset_clears_what_was_counted_and_keeps_history_searchable(tersely, mock):
    session = tersely.start(config(mock)).session()
    session.turn("the walrus is called Ferdinand", system="Be brief.")
    patch(session, label="Zoo")
    for round in range(2):
        session.append(conversation(4, start=4 * round))
        assert session.compact()["compacted"]
    session.post("system-events", text="a job ended")
    before = session.describe()["session"]

    assert session.turn("/NEW hello")["sessionId"] != before["sessionId"]
    row = session.describe()["session"]
    assert (row["compactionCount"], row["label"], row["previousSessionId"]) == (0, "Zoo", before["sessionId"])
    assert tersely.get(f"{session.path}/checkpoints")["checkpoints"] == []
    last = mock.to("m")[-1]
    assert (last.system, last.last.text, "a job ended" in last.text) == ("Be brief.", "hello", False)
    assert tersely.get("/v1/search", q="Ferdinand", key=session.key)["hits"][0]["sessionId"] == before["sessionId"]


def test_system_events_survive_a_restart_and_reach_the_model_once(tersely, mock):
    session = tersely.start(config(mock)).session()
    for text in ("build passed", "build passed", "disk is low"):
        session.post("system-events", text=text)
    tersely.restart()
    session.turn("anything new?")
    session.turn("and now?")
    assert [mock.requests[-1].text.count(text) for text in ("build passed", "disk is low")] == [1, 1]

    session.post("system-events", text="deploy done")
    assert len(session.append([user("from my own loop")])["entryIds"]) == 1
    assert "deploy done" in json.dumps(session.context()["messages"])


def test_a_cron_run_is_isolated_and_inherits_only_preferences(tersely, mock):
    tersely.start(config(mock, top={"cron": {"runLog": {"keepLines": 2}}}))
    path = "/v1/agents/main/cron/nightly/runs"
    first = tersely.post(path)
    tersely.session(first["key"]).turn("first run")
    job = tersely.session("cron:nightly")
    patch(job, model="mock/s", label="Nightly", elevatedLevel="full", sendPolicy="deny", provider="slack")

    runs = [tersely.post(path) for _ in range(3)]
    session = tersely.session(runs[0]["key"])
    row = session.describe()["session"]
    assert (row["label"], {"elevatedLevel", "sendPolicy", "provider"} & set(row)) == ("Nightly", set())
    assert session.turn("second run")["reply"]
    assert (mock.requests[-1].model, "first run" in mock.requests[-1].text) == ("s", False)
    assert "elevatedLevel" not in job.post("reset")

    for run, status in zip(runs, ("ok", "error", "skipped"), strict=True):
        tersely.request("PATCH", f"{path}/{run['runId']}", {"status": status, "summary": "é" * 5000})
    assert [run["status"] for run in tersely.get(path)["runs"]] == ["skipped", "error", "running"]
    assert refusal(tersely.request, "PATCH", f"{path}/none", {"status": "ok"}).status == 404


def test_an_operators_change_waits_for_the_turn_and_then_gives_up(tersely, mock):
    session = tersely.start(config(mock, top={"session": {"writeLock": {"acquireTimeoutMs": 50}}})).session()
    release = threading.Event()
    mock.reply["m"] = Reply("done", hold=release)
    with ThreadPoolExecutor() as pool:
        turn = pool.submit(session.turn, "slow")
        mock.wait_for(lambda request: request.model == "m")
        changes = [("DELETE", "", None), ("POST", "/fork", {}), ("POST", "/leaf", {"entryId": None})]
        codes = [refusal(tersely.request, method, session.path + path, body).code for method, path, body in changes]
        release.set()
        assert (codes, turn.result()["reply"]) == (["busy"] * 3, "done")


@pytest.mark.parametrize("daemon", [False, True])
def test_the_sessions_command_covers_a_sessions_life(tersely, daemon):
    tersely.start().session("work").append([user("\x1b[2Jclear the screen"), *conversation(8)])
    if not daemon:
        tersely.stop()

    def text(*arguments):
        return tersely.run("sessions", *arguments).stdout

    text("set", "work", "--label", "Big\nplans", "--pinned", "true")
    assert "Big plans" in text() and "pinned" in text("show", "work")
    history = text("history", "work")
    assert "clear the screen" in history and "\x1b" not in history and "→ read" in history

    assert "Preview" in text("compact", "work", "--preview")
    assert "summary by digest" in text("compact", "work")
    [checkpoint] = tersely.json("sessions", "checkpoints", "work")["checkpoints"]
    assert text("fork", "work", "copy", "--checkpoint", checkpoint["id"]) == "agent:main:copy\n"
    text("undo", "work")
    assert "undone" in text("checkpoints", "work")
    text("restore", "work", checkpoint["id"])
    text("rewind", "work", tersely.json("sessions", "history", "work")["entries"][0]["id"])
    assert "Module 7 is fine" in text("branches", "work")
    text("reset", "work")

    assert "missing" in tersely.fails("sessions", "archive", "missing", "copy")
    assert [row["key"] for row in tersely.json("sessions", "--archived")["sessions"]] == ["agent:main:copy"]
    text("archive", "--undo", "copy")
    assert "before the subcommand" in tersely.fails("sessions", "--agent", "other", "cleanup")
    assert text("delete", "work").count(".jsonl.zst") == 2
    assert [row["key"] for row in tersely.json("sessions", "list", "--limit", "all")["sessions"]] == ["agent:main:copy"]


def test_deleting_an_agent_keeps_its_archives_and_spares_the_others(tersely):
    tersely.start()
    for key in ("agent:ops:a", "agent:ops:b", "main"):
        tersely.session(key).append([user("hello")])
    assert "default agent" in tersely.fails("agents", "delete", "main")
    assert "no agent" in tersely.fails("agents", "delete", "../ops/..x")

    (tersely.home / "agents/ops/sessions").mkdir()
    assert tersely.json("agents", "delete", "ops")["sessions"] == 2
    assert [agent["id"] for agent in tersely.json("agents")["agents"]] == ["main"]
    assert [path.name for path in (tersely.home / "agents/ops").iterdir()] == ["archive"]
    tersely.session("agent:ops:a").append([user("anew")])
    assert tersely.restart().session("agent:ops:a").said() == [("user", "anew")]


def test_completions_name_the_subcommands(tersely):
    for shell in ("bash", "zsh", "fish"):
        assert "checkpoints" in tersely.run("completions", shell).stdout
