"""Nothing that was compacted is out of reach, and a model reaches only its own conversation."""

import asyncio
import json
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from mcp import Client, StdioServerParameters
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import create_mcp_http_client, streamable_http_client
from support.chat import assistant, config, conversation, prose, user
from support.daemon import BINARY
from support.mock import ANTHROPIC, Call, Reply
from support.mock_agent import HTTP, TOOLS, Agent

FACT = "The harbour code is pelican-4471."


def compacted(tersely, key, fact=FACT):
    session = tersely.session(key)
    session.append([user("Note this."), assistant(fact), *conversation(6)])
    assert session.compact()["compacted"]
    return session


def over_mcp(url, token, work, **options):
    async def connect():
        async with (
            create_mcp_http_client({"authorization": f"Bearer {token}"}) as http,
            Client(streamable_http_client(url, http_client=http), **options) as client,
        ):
            return await work(client)

    return asyncio.run(connect())


def mcp_call(url, token, tool, **arguments):
    result = over_mcp(url, token, lambda client: client.call_tool(tool, arguments))
    return ("error: " if result.is_error else "") + result.content[0].text


def first_id(answer):
    return re.match(r"\[(\w+)\]", answer)[1]


def test_the_endpoint_and_the_command_find_what_was_compacted(tersely, mock):
    tersely.start(config(mock))
    session = compacted(tersely, "a")
    compacted(tersely, "b", "Another pelican.")
    [hit] = tersely.get("/v1/search", q="PELICAN", key="a")["hits"]
    assert (hit["key"], hit["entryId"], hit["snippet"]) == ("agent:main:a", session.history()[1]["id"], FACT)
    assert FACT in tersely.run("search", "harbour", "code").stdout
    tersely.stop()
    assert {hit["key"] for hit in tersely.json("search", "pelican")["hits"]} == {"agent:main:a", "agent:main:b"}
    assert tersely.run("search", "albatross").stdout == ""


def test_f27_a_query_is_plain_text_in_any_script(tersely):
    texts = {
        "数据库": "我们昨天迁移了数据库的索引。",
        "パスワード": "新しいパスワードを設定した。",
        "ПРИВЕТ": "Привет, мир",
        "مرحبا": "مرحبا بالعالم",
        "ทดสอบ": "นี่คือการทดสอบระบบ",
        "src/net/io.rs": "See src/net/io.rs:12.",
        'NOT "quoted* (x': 'This is NOT "quoted* (x at all.',
    }
    tersely.start().session().append([user(text) for text in texts.values()])
    for query, text in texts.items():
        assert [hit["snippet"] for hit in tersely.get("/v1/search", q=query)["hits"]] == [text]
    for query in ["", " ", '"', "*", "text:", "NEAR(", "\0"]:
        assert tersely.get("/v1/search", q=query)["hits"] == []


def test_a_turn_offers_the_tools_once_there_is_something_to_recall(tersely, mock):
    tersely.start(config(mock))
    tersely.session("fresh").turn("Hello.")
    assert mock.to("m")[-1].tools == []

    compacted(tersely, "other", "Their pelican is secret.")
    mock.script(
        "m",
        Reply(calls=[Call("search", {"query": "the pelican number"})]),
        lambda request: Reply(calls=[Call("expand", {"id": first_id(request.last.text)})]),
        lambda request: request.last.text,
    )
    assert compacted(tersely, "a").turn("What was the code?")["reply"] == FACT
    assert mock.to("m")[-1].tools == ["search", "expand"] and "secret" not in mock.to("m")[-1].text


def test_a_model_cannot_expand_another_sessions_entry_or_one_from_before_a_reset(tersely, mock):
    tersely.start(config(mock))
    theirs, session = compacted(tersely, "other").history()[1]["id"], compacted(tersely, "a")
    earlier = session.history()[1]["id"]
    session.post("reset")
    compacted(tersely, "a", "Nothing of note.")
    calls = [Call("expand", {"id": theirs}), Call("expand", {"id": earlier}), Call("search", {"query": "harbour"})]
    mock.script("m", Reply(calls=calls))
    session.turn("Look around.")
    assert [message.role for message in mock.to("m")[-1].messages[-3:]] == ["tool"] * 3
    assert "pelican" not in mock.to("m")[-1].text


def test_the_callers_own_search_tool_keeps_its_name(tersely, mock):
    session = compacted(tersely.start(config(mock)), "a")
    mock.script("m", Reply(calls=[Call("search", {"query": "x"})]))
    result = session.turn("Find it.", tools=[{**TOOLS["anthropic-messages"], "name": "search"}])
    assert mock.to("m")[-1].tools == ["search", "history_search", "expand"]
    assert [call["name"] for call in result["toolCalls"]] == ["search"]


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mcp_lists_two_tools_that_take_no_session(tersely, mode):
    tersely.start()
    tools = over_mcp(f"{tersely.url}/mcp/a", tersely.token, lambda client: client.list_tools(), mode=mode).tools
    assert {tool.name: list(tool.input_schema["properties"]) for tool in tools} == {
        "search": ["query"],
        "expand": ["id", "offset"],
    }


def test_mcp_searches_and_pages_through_its_own_session(tersely, mock):
    tersely.start(config(mock))
    long = f"{FACT} {'語' * 3000} {prose(4000)}"
    compacted(tersely, "a", long)
    # The id of their last message is past any of ours.
    theirs = tersely.session("b").append([*conversation(20), user("Their pelican is secret.")])["entryIds"][-1]
    server = (f"{tersely.url}/mcp/agent:main:a", tersely.token)

    found = mcp_call(*server, "search", query="pelican", key="b")
    assert FACT in found and "secret" not in found
    pages, more = [], ["0"]
    while more:
        page, *more = mcp_call(*server, "expand", id=first_id(found), offset=int(more[0].rstrip("]"))).split(
            "\n[There is more: call again with offset "
        )
        pages.append(page)
    assert len(pages) > 1 and "".join(pages) == long
    assert mcp_call(*server, "expand", id=theirs).startswith("error: ")
    assert mcp_call(*server, "search") == "error: `query` must be given, as text"


def test_run_hands_an_agent_recall_for_its_own_branch_and_nothing_else(tersely, mock):
    tersely.start(config(mock))
    lines = tersely.run("run", "--session", "job", "printenv", "TERSELY_MCP_URL", "TERSELY_MCP_TOKEN").stdout
    url, token = lines.split()
    assert "no session" in mcp_call(url, token, "search", query="pelican")

    for fact in ["An abandoned pelican.", FACT]:
        agent = Agent(tersely, provider="mock@job")
        agent.history += [user("Note this."), assistant(fact)]
        agent.recite(12).fetch()
    found = mcp_call(url, token, "search", query="pelican")
    assert FACT in found and "abandoned" not in found

    ping = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "ping"})
    for address, shown in [(url, "wrong"), (f"{tersely.url}/mcp/main", token), (f"{tersely.url}/v1/reload", token)]:
        assert HTTP.post(address, content=ping, headers={"authorization": f"Bearer {shown}"}).status_code == 401


def claude_with(tersely, session, fact, **fields):
    agent = Agent(tersely, ANTHROPIC, headers={"x-claude-code-session-id": session}, **fields)
    agent.history.append(user(fact))
    return agent


def traced_search(tersely, call_id):
    def search(client):
        return client.call_tool("search", {"query": "harbour"}, meta={"claudecode/toolUseId": call_id})

    return over_mcp(f"{tersely.url}/mcp", tersely.token, search).content[0].text


def searches(call_id, **options):
    return Reply(calls=[Call("mcp__tersely__search", {"query": "harbour"}, call_id)], **options)


def test_a_call_reaches_the_conversation_that_made_it_or_none(tersely, mock):
    tersely.start(config(mock, ANTHROPIC))
    mock.script("m", searches("ours"), searches("twice"), searches("twice"))
    for session, fact in [("a", FACT), ("b", "Their harbour is secret."), ("c", "That harbour is secret too.")]:
        claude_with(tersely, session, fact).fetch()
    found = traced_search(tersely, "ours")
    assert FACT in found and "secret" not in found
    assert all("cannot be traced" in traced_search(tersely, call_id) for call_id in ("twice", "unknown"))
    assert HTTP.post(f"{tersely.url}/mcp", content="{}").status_code == 401


def test_subagents_of_the_same_name_each_reach_their_own_conversation(tersely, mock):
    tersely.start(config(mock, ANTHROPIC))
    mock.script("m", searches("ours"), searches("theirs"))
    for session, fact in [("a", FACT), ("b", "Their harbour is secret.")]:
        headers = {"x-claude-code-session-id": session, "x-claude-code-agent-id": "researcher"}
        agent = Agent(tersely, ANTHROPIC, headers=headers)
        agent.history.append(user(fact))
        agent.fetch()
    assert FACT in traced_search(tersely, "ours") and FACT not in traced_search(tersely, "theirs")


def test_earlier_searches_do_not_crowd_out_the_original(tersely, mock):
    tersely.start(config(mock))
    session = compacted(tersely, "a")
    for number in range(10):
        mock.script("m", Reply(calls=[Call("search", {"query": "harbour"}, f"s{number}")]), Reply("Found."))
        session.turn("Look it up.")
    assert [hit["snippet"] for hit in tersely.get("/v1/search", q="harbour")["hits"]] == [FACT]


def test_what_a_script_does_beside_a_search_is_still_found(tersely, mock):
    session = compacted(tersely.start(config(mock)), "a")
    hits = mcp_call(f"{tersely.url}/mcp/a", tersely.token, "search", query="harbour")
    script = "text(await tools.mcp__tersely__search({query: 'harbour'})); run('cat tides.txt')"
    asked = {"id": "c", "type": "function", "function": {"name": "exec", "arguments": json.dumps({"input": script})}}
    answered = {"role": "tool", "tool_call_id": "c", "content": f"{hits}\nThe tides are low."}
    session.append([user("Look."), {"role": "assistant", "tool_calls": [asked]}, answered])
    assert [len(tersely.get("/v1/search", q=word)["hits"]) for word in ("harbour", "tides")] == [1, 2]


def test_a_call_that_runs_while_its_reply_streams_waits_for_it(tersely, mock):
    tersely.start(config(mock, ANTHROPIC))
    mock.script("m", searches("early", hold=(hold := threading.Event())))
    agent = claude_with(tersely, "a", FACT, stream=True)
    call = {"name": "search", "arguments": {"query": "harbour"}, "_meta": {"claudecode/toolUseId": "early"}}
    with ThreadPoolExecutor() as pool, bridge(tersely) as server:
        reply = pool.submit(agent.post)
        mock.wait_for(lambda request: request.stream)
        for message in [{"id": 1, "method": "tools/call", "params": call}, {"id": 2, "method": "tools/list"}]:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)
        assert json.loads(server.stdout.readline())["id"] == 2
        hold.set()
        assert FACT in server.stdout.readline() and reply.result().status_code == 200


def bridge(tersely):
    return subprocess.Popen([BINARY, "mcp"], env=tersely.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("mode", ["auto", "legacy"])
def test_mcp_over_standard_input_needs_no_daemon(tersely, mode):
    async def use():
        server = StdioServerParameters(command=str(BINARY), args=["mcp"], env=tersely.env)
        async with Client(stdio_client(server), mode=mode) as client:
            return (await client.list_tools()).tools, await client.call_tool("search", {"query": "harbour"})

    tools, result = asyncio.run(use())
    assert [tool.name for tool in tools] == ["search", "expand"] and "cannot be traced" in result.content[0].text
