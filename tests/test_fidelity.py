"""What a caller sends comes back as it was, or is refused."""

import json

import pytest
from support.chat import assistant, config, user
from support.daemon import ApiError, outcome
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, Call, Reply
from support.mock_agent import Agent, is_compacted
from support.witness import TURN_END

FORMATS = {"openai": CHAT, "anthropic": ANTHROPIC, "responses": RESPONSES}
WORDS = "Meet me at the aardvark."
UNKNOWN_SHAPES = {
    "parts": {"role": "user", "parts": [{"text": WORDS}]},
    "typed parts in a reply": {"role": "assistant", "parts": [{"type": "text", "text": WORDS}]},
    "text": {"role": "user", "text": WORDS},
    "null content": {"role": "user", "content": None, "body": WORDS},
    "empty content": {"role": "user", "content": "", "parts": [{"type": "text", "text": WORDS}]},
    "blocks without a type": {"role": "user", "content": [{"text": WORDS}]},
    "system": {"role": "system", "prompt": WORDS},
    "no role": {"type": "human", "data": {"content": WORDS}},
}


@pytest.mark.parametrize("format", FORMATS)
def test_a_message_in_an_unknown_shape_is_refused_or_reaches_the_model(tersely, format):
    tersely.start()
    lost = []
    for shape, message in UNKNOWN_SHAPES.items():
        session = tersely.session(shape)
        session.append([user("Hello.")])
        stored = outcome(session.post, "entries", format=format, messages=[assistant("Yes?"), message])
        if isinstance(stored, ApiError):
            assert stored.code == "invalid_request" and "[1]" in stored.message and WORDS not in stored.message
            assert session.said() == [("user", "Hello.")]
        elif WORDS not in json.dumps(session.context(format=format)):
            lost.append(shape)
    assert lost == []


def test_a_file_with_a_message_in_an_unknown_shape_is_not_imported_in_silence(tersely, tmp_path):
    tersely.start()
    lost = []
    for n, (shape, message) in enumerate(UNKNOWN_SHAPES.items()):
        path = tmp_path / f"{n}.json"
        path.write_text(json.dumps([user("Hello."), assistant("Yes?"), message]))
        done = tersely.run("import", path, "--key", shape, check=False)
        is_reported = "warning" in done.stderr or done.returncode != 0
        if not is_reported and WORDS not in str(outcome(tersely.session(shape).context)):
            lost.append(shape)
    assert lost == []


def test_a_pi_message_in_an_unknown_shape_is_kept_whole_and_reported(tersely, tmp_path):
    path, message = tmp_path / "pi.jsonl", UNKNOWN_SHAPES["parts"]
    lines = [{"type": "session", "version": 3, "id": "s"}, {"type": "message", "id": "a", "message": message}]
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    done = tersely.start().run("import", path, "--key", "pi")
    assert "`parts`" in done.stdout + done.stderr
    assert tersely.session("pi").entries("message")[0]["message"] == message


@pytest.mark.parametrize("api", APIS)
def test_the_proxy_forwards_a_message_in_an_unknown_shape(tersely, mock, api):
    agent = Agent(tersely.start(config(mock, api)), api)
    for message in UNKNOWN_SHAPES.values():
        agent.history = [user("Hello."), assistant("Yes?"), message]
        agent.post()
        assert mock.requests[-1].raw == json.dumps(agent.body()).encode()
    # The provider is the judge of these, and may well refuse them.
    mock.invalid.clear()


ARGUMENTS = {"order": 2**64 + 1, "debt": -(2**63) - 1, "ids": [{"n": 10**40 + 7}], "small": 7, "ratio": 0.1}
CALLS = {
    "openai": {
        "role": "assistant",
        "tool_calls": [
            {"id": "c", "type": "function", "function": {"name": "pay", "arguments": json.dumps(ARGUMENTS)}}
        ],
    },
    "anthropic": assistant([{"type": "tool_use", "id": "c", "name": "pay", "input": ARGUMENTS}]),
    "responses": {"type": "function_call", "call_id": "c", "name": "pay", "arguments": json.dumps(ARGUMENTS)},
}


def arguments_in(value):
    """Each copy of the call's arguments in some JSON, be it an object or text."""
    if isinstance(value, str):
        return [json.loads(value)] if value.startswith('{"order"') else []
    if isinstance(value, dict) and "order" in value:
        return [value]
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else []
    return [found for item in inner for found in arguments_in(item)]


def assert_exact(value):
    copies = arguments_in(value)
    assert copies and copies == [ARGUMENTS] * len(copies)


@pytest.mark.parametrize("written", FORMATS)
def test_a_large_integer_in_a_call_is_exact_in_every_format_and_for_plugins(tersely, witness, written):
    session = tersely.start(witness.plugins()).session()
    session.post("entries", format=written, messages=[user("Pay."), CALLS[written]])
    session.append([{"role": "tool", "tool_call_id": "c", "content": "Paid."}, assistant("Done.")])
    witness.wait_for(TURN_END)
    assert_exact(witness.named(TURN_END)[0].entries)
    for _ in ("from memory", "from the store"):
        for read in FORMATS:
            assert_exact(session.context(format=read))
        assert_exact(session.history())
        assert_exact(tersely.get(f"{session.path}/entries/{session.entries('message')[1]['id']}"))
        tersely.restart()


@pytest.mark.parametrize("api", APIS)
def test_a_large_integer_in_a_model_s_call_is_exact_for_the_caller_and_the_model(tersely, mock, api):
    session = tersely.start(config(mock, api)).session()
    mock.script("m", *[Reply(calls=[Call("pay", ARGUMENTS)])] * 2)
    [asked] = session.turn("Pay.")["toolCalls"]
    assert_exact(asked)
    assert_exact(dict(session.stream(toolResults=[{"id": asked["id"], "content": "Again."}]))["done"])
    assert_exact(mock.requests[-1].body)


@pytest.mark.parametrize("format", FORMATS)
def test_a_large_integer_in_a_call_is_exact_through_the_proxy(tersely, mock, format):
    agent = Agent(tersely.start(config(mock, FORMATS[format])), FORMATS[format]).recite(12)
    agent.history += [CALLS[format], agent.result("c", "Paid.")]
    agent.ask()
    assert is_compacted(mock.to("m")[-1])
    assert_exact(mock.to("m")[-1].body)
    [listed] = tersely.get("/v1/sessions")["sessions"]
    assert_exact(tersely.session(listed["key"]).history())


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("words", [0, 20_000], ids=["its thinking is dropped", "it is clipped"])
def test_a_large_integer_is_exact_in_a_call_that_the_proxy_rewrites(tersely, mock, api, words):
    agent = Agent(tersely.start(config(mock, api)), api).recite(6)
    mock.script("m", Reply(calls=[Call("pay", ARGUMENTS | {"note": "word " * words})], thinking="Hm."))
    [call_id] = agent.ask()
    agent.history += [agent.result(call_id, "Paid.")]
    if not words:
        [listed] = tersely.get("/v1/sessions")["sessions"]
        session = tersely.session(listed["key"])
        assert session.compact(summary="Earlier.", anchorId=session.entries("message")[9]["id"])["compacted"]
    agent.ask()

    sent = mock.to("m")[-1]
    assert sent.raw != json.dumps(agent.body()).encode()
    [arguments] = arguments_in(sent.body)
    assert {key: arguments[key] for key in ARGUMENTS} == ARGUMENTS


@pytest.mark.parametrize("format", FORMATS)
def test_a_large_integer_in_a_call_is_exact_through_files(tersely, tmp_path, format):
    source, out = tmp_path / "talk.json", tmp_path / "out"
    source.write_text(json.dumps([user("Pay."), CALLS[format]]))
    tersely.start().run("import", source, "--key", "paid")
    assert_exact(tersely.session("paid").context(format="anthropic"))

    tersely.run("export", out)
    [exported] = out.rglob("*.jsonl")
    assert_exact([json.loads(line) for line in exported.read_text().splitlines()])
    tersely.request("DELETE", tersely.session("paid").path)
    tersely.run("import", exported, "--key", "again")
    assert_exact(tersely.session("again").context(format="anthropic"))
