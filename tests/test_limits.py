"""Each limit of docs/limits.md is refused with its cause, by a process that has too little memory to go past it."""

import contextlib
import gzip
import http.client
import json
import resource
import sqlite3

import pytest
from support.chat import assistant, call, config, result, user
from support.daemon import ApiError
from support.mock import Call, Reply
from support.mock_agent import Agent

MIB = 1 << 20
PROXY = "/proxy/mock/v1/chat/completions"


def capped(mebibytes):
    """Options for a process whose heap and stacks cannot grow past this."""
    return {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_DATA, (mebibytes * MIB,) * 2)}


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def nested(depth):
    return '{"a":' * depth + "1" + "}" * depth


@pytest.fixture
def daemon(tersely, mock):
    """It must still take a turn afterwards."""
    tersely.env["TOKIO_WORKER_THREADS"] = "2"
    yield tersely.start(config(mock), **capped(512))
    assert tersely.session("afterwards").turn("Are you there?")["reply"] == "ok"


@pytest.mark.parametrize("path", ["/v1/sessions/a/entries", "/v1/import", PROXY])
@pytest.mark.parametrize("announced", [True, False])
def test_a_body_over_128_mib_is_refused(daemon, path, announced):
    with contextlib.closing(http.client.HTTPConnection(daemon.url.removeprefix("http://"))) as connection:
        connection.putrequest("POST", path)
        connection.putheader("authorization", f"Bearer {daemon.token}")
        connection.putheader(*(("content-length", 1 << 40) if announced else ("transfer-encoding", "chunked")))
        connection.endheaders()
        with contextlib.suppress(ConnectionError):
            for _ in range(0 if announced else 2048):
                connection.send(b"%x\r\n%b\r\n" % (MIB, b" " * MIB))
        response = connection.getresponse()
        assert response.status == 413 and b"128 MiB" in response.read()


def test_a_body_that_unpacks_to_4_gib_is_refused(daemon, mock):
    response = Agent(daemon).post(gzip.compress(b" " * MIB) * 4096, content_encoding="gzip")
    assert response.status_code == 413 and mock.requests == []


@pytest.mark.parametrize("command", ["compact", "eval", "import"])
def test_a_file_over_1_gib_is_refused_unread(tersely, tmp_path, command):
    huge = sparse(tmp_path / "huge.jsonl", json.dumps(user("hi")).encode() + b"\n", (1 << 30) + 1)
    done = tersely.run(command, huge, check=False, **capped(512))
    assert done.returncode == 1 and "1 GiB" in done.stderr + done.stdout, done


def test_a_streamed_line_over_256_mib_costs_that_line_alone(tersely, tmp_path):
    path = sparse(tmp_path / "long.jsonl", b'{"type":"session","version":3,"id":"s"}\n{', 1200 * MIB)
    with path.open("a") as file:
        file.write("\n" + json.dumps({"type": "message", "id": "a", "parentId": None, "message": user("kept")}))
    [imported] = tersely.json("import", path, **capped(1024))["transcripts"]
    assert imported["entries"] == 1 and "line 2" in imported["warnings"][0]


def test_a_component_over_256_mb_is_refused_unread(tersely, tmp_path, sample):
    huge = sparse(tmp_path / "huge.wasm", b"\0asm\x0d\0\x01\0", 4 << 30)
    assert "256 MB" in tersely.fails("compact", sample, "--provider", huge, **capped(512))


def test_a_reply_over_64_mb_is_a_failure(daemon, mock):
    mock.reply["m"] = Reply(["x" * MIB] * 66)
    with pytest.raises(ApiError, match="64 MB"):
        daemon.session().turn("Say a lot.")
    mock.reply.clear()


def test_long_names_and_large_pages_are_refused_or_cut(daemon):
    session = daemon.session("agent:main:" + "k" * 1013)
    session.append([user(f"word {n}") for n in range(5001)])
    with pytest.raises(ApiError, match="1024"):
        daemon.session(session.key + "k").append([user("hi")])
    with pytest.raises(ApiError, match="1024"):
        daemon.request("PATCH", session.path, {"label": "x" * 1025})
    assert len(daemon.get(f"{session.path}/history", limit=10**9)["entries"]) == 5000
    assert len(daemon.get("/v1/search", q="word " * 5000, limit=10**9)["hits"]) == 200


def test_nesting_without_end_is_refused_everywhere(daemon, mock, tmp_path):
    body = '{"model": "m", "messages": [{"role": "user", "content": "hi", "x": %s}]}' % nested(100_000)  # noqa: UP031
    for path in ("/v1/sessions/a/entries", "/v1/import"):
        assert daemon.http.post(path, content=body).status_code == 400
    (tmp_path / "deep.json").write_text(body)
    daemon.fails("compact", tmp_path / "deep.json")
    (tmp_path / "config.json5").write_text("{plugins: {entries: {a: {config: %s}}}}" % nested(100_000))  # noqa: UP031
    daemon.env["TERSELY_HOME"] = str(tmp_path)
    assert "config.json5" in daemon.fails("sessions")


def by_argument(daemon, mock, key, deep):
    asked = call("c")
    asked["tool_calls"][0]["function"]["arguments"] = deep
    daemon.session(key).append([asked, result("c", "done")])


def by_unknown_field(daemon, mock, key, deep):
    daemon.session(key).append([{**assistant("hi"), "vendor": json.loads(deep)}])


def by_schema(daemon, mock, key, deep):
    daemon.session(key).turn("hi", tools=[{"name": "read", "parameters": {"type": "object", **json.loads(deep)}}])


def by_reply(daemon, mock, key, deep):
    mock.script("m", Reply(calls=[Call("read", json.loads(deep))]))
    daemon.session(key).turn("hi")


def by_import(daemon, mock, key, deep):
    daemon.request("POST", "/v1/import", [user("hi"), {**assistant("hi"), "vendor": json.loads(deep)}], key=key)


@pytest.mark.parametrize("way", [by_argument, by_unknown_field, by_schema, by_reply, by_import])
def test_nesting_near_the_limit_is_refused_or_can_be_loaded_again(daemon, mock, way):
    """The store wraps what it is given in a few more levels."""
    taken = []
    for depth in (100, *range(118, 130)):
        try:
            way(daemon, mock, f"depth:{depth}", nested(depth))
            taken.append(depth)
        except ApiError as error:
            assert error.status in (400, 502), error
    assert 100 in taken
    daemon.restart()
    for row in daemon.get("/v1/sessions")["sessions"]:
        assert daemon.session(row["key"]).turn("Are you there?")["reply"] == "ok"


def test_a_store_that_is_in_use_is_not_opened_as_a_transcript(daemon):
    """Closing any descriptor of the file would drop SQLite's locks, and its next reader would delete the WAL."""
    session, store = daemon.session(), daemon.home / "agents/main/sessions.sqlite"
    session.append([user("before")])
    assert daemon.run("import", store, check=False).returncode == 1
    with contextlib.closing(sqlite3.connect(store)) as db:
        db.execute("SELECT count(*) FROM entries").fetchall()
    session.append([user("after")])
    assert daemon.restart().session().said() == [("user", "before"), ("user", "after")]
