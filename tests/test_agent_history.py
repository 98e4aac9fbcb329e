"""What an agent depends on, as the strict mock gets it after a compaction."""

import json

import pytest
from support.chat import assistant, config, prose, user
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, Refuse
from support.mock_agent import Agent, is_compacted, reads_then_answers

RULES = "<system-reminder>\nContents of /w/db/CLAUDE.md:\n\nAmounts are cents.\n</system-reminder>"


@pytest.fixture(autouse=True)
def model(mock):
    mock.reply["m"] = reads_then_answers


def start(tersely, mock, api, **fields):
    return Agent(tersely.start(config(mock, api)), api, **fields)


def compactions(tersely):
    [session] = tersely.get("/v1/sessions")["sessions"]
    return tersely.session(session["key"]).entries("compaction", all=True)


def last_sent(mock):
    request = mock.to("m")[-1]
    assert is_compacted(request)
    return request.body.get("messages") or request.body["input"]


def exchange(name, result, call_id="toolu_1"):
    call = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
    return [assistant([call]), user([{"type": "tool_result", "tool_use_id": call_id, "content": result}])]


@pytest.mark.parametrize("api", APIS)
def test_instructions_in_a_result_stay_with_their_call_across_a_restart(tersely, mock, api):
    mock.alternate, mock.reply["m"] = True, lambda request: reads_then_answers(request, thinking="Hm.")
    agent = start(tersely, mock, api)
    agent.turn("Look at the schema.", f"create table orders\n\n{RULES}")
    agent.work(15)
    tersely.restart()
    agent.work(15, start=15)

    assert len(compactions(tersely)) >= 3
    results = [result.text for message in mock.to("m")[-1].messages for result in message.results]
    assert RULES in results[0] and "create table" not in results[0]


def test_anthropics_settings_keep_their_newest_values_in_a_valid_place(tersely, mock):
    agent = start(tersely, mock, ANTHROPIC)
    effort = lambda level: {"role": "system", "content": [], "output_config": {"effort": level}}  # noqa: E731
    removal = {"type": "tool_removal", "tool": {"type": "tool_reference", "name": "read"}}
    loaded = [{"type": "tool_reference", "tool_name": "deploy"}]
    agent.history += [user("Begin."), effort("max"), *exchange("ToolSearch", loaded), effort("low")]
    agent.history += [assistant("Ok."), user("Quickly."), {"role": "system", "content": [removal]}]
    agent.history += [
        {"role": "system", "content": "Answer in French.", "clear_at": "next_user_message"},
        assistant("Oui."),
    ]
    agent.recite(12).fetch()

    sent = last_sent(mock)
    system = [message for message in sent if message["role"] == "system"]
    assert [message["output_config"] for message in system if "output_config" in message] == [{"effort": "low"}]
    assert removal in system[-1]["content"] and sent[2]["content"][0]["content"] == loaded
    assert not any("French" in request.text for request in mock.requests[1:])

    [session] = tersely.get("/v1/sessions")["sessions"]
    context = tersely.session(session["key"]).context(format="anthropic", peek=True)["messages"]
    assert [message.get("output_config") for message in context].count({"effort": "low"}) == 1


def test_responses_settings_keep_their_newest_values(tersely, mock):
    agent = start(tersely, mock, RESPONSES)
    update = lambda **settings: {"type": "configuration_update", **settings}  # noqa: E731
    deploy = {"type": "function", "name": "deploy", "parameters": {"type": "object"}}
    search = [
        {"type": "tool_search_call", "call_id": "s1", "execution": "client", "arguments": {"query": "mail"}},
        {"type": "tool_search_output", "call_id": "s1", "execution": "client", "tools": [deploy | {"name": "mail"}]},
    ]
    updates = [
        update(reasoning={"effort": "high"}),
        update(tools={"add": [deploy]}),
        update(tools={"remove": [{"type": "function", "name": "deploy"}]}),
        update(reasoning={"effort": "low"}),
    ]
    agent.history += [user("Begin."), *search, assistant("Ok."), *updates]
    agent.recite(12).fetch()

    assert [item for item in last_sent(mock) if item.get("type", "message") != "message"] == [*search, *updates[1:]]


def test_a_document_is_counted_summarised_named_and_found(tersely, mock):
    agent = start(tersely, mock, ANTHROPIC)
    source = {"type": "text", "media_type": "text/plain", "data": f"{prose(1500)} The deposit is quintuple."}
    agent.history += [user([{"type": "document", "title": "lease.txt", "source": source}]), assistant("Kept.")]
    agent.recite(10).fetch()

    assert "document lease.txt" in json.dumps(last_sent(mock))
    assert any("quintuple" in request.text for request in mock.requests if request.model != "m")
    assert len(tersely.get("/v1/search", q="quintuple")["hits"]) == 1


def test_deferred_tools_take_no_room(tersely, mock):
    tools = [{"name": f"crm_{n}", "description": prose(200), "input_schema": {}} for n in range(40)]
    session = tersely.start(config(mock, ANTHROPIC)).session()
    session.append([user("Hello.")])
    assert session.context(budget=2000, tools=[tool | {"defer_loading": True} for tool in tools])["tokens"] < 100

    mock.window = 100_000
    agent = Agent(tersely, ANTHROPIC, tools=[tool | {"defer_loading": True} for tool in tools])
    agent.recite(3).fetch()
    assert mock.requests[-1].body["messages"] == agent.history


def test_a_thread_that_the_provider_holds_goes_through_unchanged(tersely, mock):
    agent = start(tersely, mock, ANTHROPIC, thread={"type": "create"})
    agent.history.append(user("Read it."))
    reply = agent.fetch()
    agent.fields["thread"] = {"type": "continue", "previous_message_id": reply["id"]}
    agent.history = [agent.result(reply["content"][-1]["id"], "42")]
    agent.fetch()
    assert mock.requests[-1].body == agent.body()


@pytest.mark.parametrize("turns", [0, 12], ids=["in the tail", "carried"])
def test_a_compaction_item_that_cannot_be_decrypted_is_left_out_from_then_on(tersely, mock, turns):
    agent = start(tersely, mock, RESPONSES)
    agent.history += [user("Begin."), {"type": "compaction", "id": "cmp_1", "encrypted_content": "QUJD"}]
    agent.recite(turns).fetch()
    assert "QUJD" in mock.to("m")[-1].raw.decode()

    mock.undecryptable.add("QUJD")
    agent.work(12)
    assert sum(isinstance(request.refusal, Refuse) for request in mock.requests) == 1


def test_a_reminder_that_moves_to_the_newest_message_does_not_cost_the_summary(tersely, mock):
    mode = {"type": "text", "text": "<system-reminder>\n# Plan Mode - System Reminder\nRead only.\n</system-reminder>"}
    agent = start(tersely, mock, CHAT, headers={"x-tersely-session": "s"})
    agent.history.append(user([{"type": "text", "text": "Plan it."}, mode]))
    for n in range(12):
        agent.ask()
        agent.history += [agent.result(agent.history[-1]["tool_calls"][0]["id"], prose(500, n)), user("Tool loaded.")]
    agent.ask()
    assert "Read only." in json.dumps(last_sent(mock))

    summaries = len(compactions(tersely))
    agent.history[0] = user("Plan it.")
    agent.history += [
        agent.result(agent.history[-1]["tool_calls"][0]["id"], "ok"),
        user([{"type": "text", "text": "On."}, mode]),
    ]
    agent.ask()
    assert is_compacted(mock.to("m")[-1]) and len(compactions(tersely)) == summaries


def test_a_history_that_is_seen_late_is_not_dated_today(tersely, mock):
    agent = start(tersely, mock, CHAT)
    agent.history += [user("The plumber comes tomorrow."), assistant("Noted.")]
    agent.work(12)
    quotes = [line for line in compactions(tersely)[-1]["summary"].splitlines() if line.startswith("- [")]
    assert quotes[0].endswith("] The plumber comes tomorrow.") and "] (20" in quotes[1]
