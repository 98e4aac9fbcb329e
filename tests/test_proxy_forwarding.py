"""The proxy passes on what it need not or cannot change, and keeps keys where they belong."""

import gzip
import json
import socket
import threading

import pytest
import zstandard
from support.chat import config, user
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, Call, Mock, Reply
from support.mock_agent import HTTP, PATHS, Agent, is_compacted

every_api = pytest.mark.parametrize("api", APIS)
LIMIT = 128 << 20


def unmanaged(tersely):
    return tersely.get("/v1/status")["counters"]["proxyUnmanaged"]


def with_key(settings, key):
    settings["models"]["providers"]["mock"]["apiKey"] = key
    return settings


def first_line_after(tersely, head):
    """The status line of the answer to a request whose body is never sent."""
    with socket.create_connection(("127.0.0.1", int(tersely.url.rsplit(":", 1)[1])), timeout=30) as connection:
        connection.sendall(f"{head}\r\nhost: localhost\r\n\r\n".encode())
        return connection.makefile().readline()


@every_api
def test_f28_a_request_that_needs_no_change_goes_byte_for_byte(tersely, mock, api):
    agent = Agent(tersely.start(config(mock, api)), api, future_field={"x": [1e3, None]}).recite(2, name="é \ud83d")
    raw = json.dumps(agent.body(), indent="\t").encode() + b"\r\n"
    mock.reply["m"] = Reply("NO_REPLY", headers={"request-id": "r1"})
    response = agent.post(raw, PATHS[api] + "?beta=true&a=%20b", anthropic_beta="one,two", x_tersely_session="s")

    [sent] = mock.requests
    assert (sent.raw, sent.path, sent.key) == (raw, PATHS[api] + "?beta=true&a=%20b", "client-key")
    assert sent.headers["anthropic-beta"] == "one,two" and "x-tersely-session" not in sent.headers
    assert response.headers["request-id"] == "r1" and "NO_REPLY" in response.text and unmanaged(tersely) == 0


@every_api
def test_f29_a_stream_passes_as_it_comes_and_its_reply_is_stored(tersely, mock, api):
    hold = threading.Event()
    mock.reply["m"] = Reply(["héllo", " there"], calls=[Call("read", {"path": "a"})], bytewise=True, hold=hold)
    agent = Agent(tersely.start(config(mock, api)), api, provider="mock@s", stream=True).recite(0)
    with HTTP.stream("POST", agent.base_url + PATHS[api], json=agent.body()) as response:
        received = b""
        for chunk in response.iter_raw():
            received += chunk
            if b" there" in received:
                hold.set()
    assert b"\r\n\r\n" in received and b"data: " not in received
    tersely.stop()
    assert tersely.start().session("proxy:mock:s").said() == [("user", "And now?"), ("assistant", "héllo there")]


def test_f29_a_cut_stream_is_not_stored_and_a_client_that_leaves_hangs_up_upstream(tersely, mock):
    hold = threading.Event()
    mock.script("m", Reply("half", cut=True), Reply("held", hold=hold))
    agent = Agent(tersely.start(config(mock)), provider="mock@s", stream=True).recite(0)
    assert "[DONE]" not in agent.post().text
    with HTTP.stream("POST", agent.base_url + PATHS[CHAT], json=agent.body()) as response:
        next(response.iter_raw())
    assert mock.requests[1].hung_up()
    hold.set()
    assert tersely.session("proxy:mock:s").said() == [("user", "And now?")]


@pytest.mark.parametrize(("encoding", "compress"), [("gzip", gzip.compress), ("zstd", zstandard.compress)])
def test_a_compressed_body_goes_on_as_it_came_until_it_must_change(tersely, mock, encoding, compress):
    agent = Agent(tersely.start(config(mock, RESPONSES)), RESPONSES)
    for turns in (1, 12):
        raw = compress(json.dumps(agent.recite(turns).body()).encode())
        assert agent.post(raw, content_encoding=encoding).status_code == 200
        sent = mock.to("m")[-1]
        assert (sent.raw == raw, "content-encoding" in sent.headers, not is_compacted(sent)) == (turns == 1,) * 3


@pytest.mark.parametrize(
    ("raw", "headers"),
    [
        (b"", {}),
        (b'{"model": "m", "messages": [', {}),
        (b"\xff\xfe{}", {}),
        (b'{"model": "m", "messages": "hello"}', {}),
        (b'{"model": "m", "messages": [{"role": "secret-role", "content": "hello"}]}', {}),
        (b'{"messages": [{"role": "user", "content": "hello"}]}', {}),
        (b'{"model": "m", "messages": [{"role": "user", "content": ' + b"[" * 500 + b"]" * 500 + b"}]}", {}),
        (b"not gzip", {"content_encoding": "gzip"}),
        (b"\x0b\x02\x80{}\x03", {"content_encoding": "br"}),
    ],
    ids=["empty", "cut", "not UTF-8", "no list", "unknown role", "no model", "deep", "bad gzip", "brotli"],
)
def test_a_body_that_cannot_be_read_gets_the_providers_own_error(tersely, mock, raw, headers):
    response = Agent(tersely.start(config(mock))).post(raw, **headers)
    assert (response.status_code, response.json()["error"]["message"]) == (400, mock.invalid.pop())
    assert mock.requests[0].raw == raw and unmanaged(tersely) == 1
    assert "secret-role" not in (tersely.home / "tersely.log").read_text()


@pytest.mark.parametrize("fields", [{"previous_response_id": "resp_1"}, {"conversation": "conv_1"}])
def test_server_side_history_is_forwarded_and_counted(tersely, mock, fields):
    agent = Agent(tersely.start(config(mock, RESPONSES, window=4000)), RESPONSES, **fields).recite(8)
    agent.fetch()
    assert mock.requests[0].body == agent.body() and unmanaged(tersely) == 1
    assert tersely.get("/v1/sessions")["sessions"] == []


def test_f28_other_paths_are_forwarded_and_their_404_changes_nothing(tersely, mock):
    agent = Agent(tersely.start(config(mock, ANTHROPIC)), ANTHROPIC).recite(12)
    mock.pages["/v1/models"] = {"data": []}
    assert HTTP.get(f"{agent.base_url}/v1/models").json() == {"data": []}
    assert agent.post(path="/v1/messages/count_tokens?beta=true").status_code == 404
    assert json.loads(mock.others[-1].raw) == agent.body() and unmanaged(tersely) == 2
    agent.fetch()


def test_a_websocket_gets_426_and_a_body_over_the_limit_413_at_once(tersely, mock):
    agent = Agent(tersely.start(config(mock)))
    assert " 426 " in first_line_after(tersely, "GET /proxy/mock/v1/responses HTTP/1.1\r\nupgrade: WebSocket")
    assert " 413 " in first_line_after(
        tersely, f"POST /proxy/mock/v1/responses HTTP/1.1\r\ncontent-length: {LIMIT + 1}"
    )
    assert agent.post(zstandard.compress(b" " * (LIMIT + 1)), content_encoding="zstd").status_code == 413
    assert mock.requests == mock.others == []


def test_f28_a_20_mb_body_goes_on_whole(tersely, mock):
    agent = Agent(tersely.start(config(mock)))
    image = {"url": "data:image/png;base64," + "A" * (20 << 20)}
    agent.history.append(user([{"type": "image_url", "image_url": image}]))
    agent.fetch()
    assert [request.body == agent.body() for request in mock.requests] == [True] and unmanaged(tersely) == 0


def test_an_unknown_or_dead_provider_is_an_error_that_says_what_to_do(tersely, mock):
    tersely.start(config(mock))
    unknown = Agent(tersely, provider="nobody").recite(0).post()
    assert unknown.status_code == 404 and "mock" in unknown.json()["error"]["hint"]
    mock.close()
    dead = Agent(tersely).recite(0).post()
    assert dead.status_code == 502 and mock.url in dead.json()["error"]["message"]


@every_api
def test_a_clients_key_writes_the_summary_and_is_never_stored_or_logged(tersely, mock, api):
    key = "client-key-2f9c1d7e"
    agent = Agent(tersely.start(with_key(config(mock, api, model=None), "configured")), api, key=key).recite(12)
    agent.fetch()
    assert len(mock.requests) > 1 and {(r.model, r.api, r.key) for r in mock.requests} == {("m", api, key)}
    mock.key = "another"
    assert agent.post().status_code == 401
    tersely.stop()
    assert not any(key.encode() in path.read_bytes() for path in tersely.home.rglob("*") if path.is_file())


@pytest.mark.parametrize(("configured", "used"), [("own", "own"), ("${TERSELY_TEST_UNSET}", "client-key")])
def test_f25_the_summary_model_uses_its_own_key_if_it_has_one(tersely, mock, configured, used):
    Agent(tersely.start(with_key(config(mock), configured))).recite(12).fetch()
    assert {(request.model, request.key) for request in mock.requests} == {("s", used), ("m", "client-key")}


def test_a_clients_key_goes_to_no_other_provider(tersely, mock):
    with Mock() as other:
        settings = config(mock, model="other/s")
        settings["models"]["providers"]["other"] = other.provider()
        Agent(tersely.start(settings)).recite(12).fetch()
        assert other.requests and {request.key for request in other.requests + other.others} == {None}


@pytest.mark.parametrize(
    ("api", "headers"),
    [
        (ANTHROPIC, {"authorization": "Bearer sk-ant-oat01-plan"}),
        (RESPONSES, {"authorization": "Bearer plan", "chatgpt-account-id": "a"}),
    ],
)
def test_a_subscription_token_is_only_forwarded(tersely, mock, api, headers):
    settings = config(mock, api, model=None, agent={"contextTokens": 8000})
    del settings["models"]["providers"]["mock"]["models"]
    Agent(tersely.start(settings), api, key=None, provider="mock@s", headers=headers).recite(12).fetch()

    [sent] = mock.requests
    assert is_compacted(sent) and headers.items() <= sent.headers.items()
    assert {probe.key for probe in mock.others} == {None}
    [compaction] = tersely.session("proxy:mock:s").entries("compaction", all=True)
    assert compaction["tersely"]["provider"] == "digest"


def test_the_configured_key_is_only_for_a_caller_with_the_token_which_goes_no_further(tersely, mock):
    token = tersely.start(with_key(config(mock), "configured")).token
    for headers, sent in [
        ({}, None),
        ({"authorization": "Bearer mine"}, "mine"),
        ({"authorization": f"Bearer {token}"}, "configured"),
        ({"x-api-key": token}, "configured"),
        ({"x-goog-api-key": token}, "configured"),
        ({"x-tersely-token": token}, "configured"),
        ({"x-tersely-token": token, "authorization": "Bearer mine"}, "mine"),
        ({"x-tersely-token": "wrong"}, None),
    ]:
        Agent(tersely, key=None, headers=headers).recite(0).fetch()
        assert mock.requests[-1].key == sent and token not in str(mock.requests[-1].headers), headers


def test_a_caller_from_elsewhere_needs_the_token(tersely, mock):
    agent = Agent(tersely.start(config(mock)), headers={"x-forwarded-for": "192.0.2.1"}).recite(0)
    assert agent.post().status_code == 401 and mock.requests == []
    assert agent.post(x_tersely_token=tersely.token).status_code == 200
