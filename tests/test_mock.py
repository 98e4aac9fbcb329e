"""The mock is only worth its strictness if the official SDKs can talk to it and it refuses what it claims to."""

import threading

import anthropic
import openai
import pytest
from support.mock import ANTHROPIC, APIS, CHAT, RESPONSES, Call, Mock, Reply

ASK = {"role": "user", "content": "hi"}


def exchange(mock, api, history, stream):
    """Sends `history` with the official SDK, and returns it with the reply and a result for each call."""
    if api == ANTHROPIC:
        client = anthropic.Anthropic(base_url=mock.url, api_key="k", max_retries=0).messages
        call = {"model": "m", "max_tokens": 50, "messages": history}
        if stream:
            with client.stream(**call) as events:
                reply = events.get_final_message()
        else:
            reply = client.create(**call)
        results = [
            {"type": "tool_result", "tool_use_id": b.id, "content": "r"} for b in reply.content if b.type == "tool_use"
        ]
        return [
            *history,
            {"role": "assistant", "content": reply.content},
            {"role": "user", "content": results or "more"},
        ]
    client = openai.OpenAI(base_url=mock.url + "/v1", api_key="k", max_retries=0)
    if api == CHAT:
        if stream:
            with client.chat.completions.stream(model="m", messages=history) as events:
                reply = events.get_final_completion()
        else:
            reply = client.chat.completions.create(model="m", messages=history)
        message = reply.choices[0].message
        return [
            *history,
            message,
            *({"role": "tool", "tool_call_id": c.id, "content": "r"} for c in message.tool_calls or []),
        ]
    if stream:
        with client.responses.stream(model="m", input=history) as events:
            reply = events.get_final_response()
    else:
        reply = client.responses.create(model="m", input=history)
    calls = [item for item in reply.output if item.type == "function_call"]
    return [
        *history,
        *reply.output,
        *({"type": "function_call_output", "call_id": c.call_id, "output": "r"} for c in calls),
    ]


@pytest.fixture
def model():
    with Mock(bind_signatures=True) as mock:
        calls = [Call("read", {"path": "é"}), Call("list")]
        mock.script("m", Reply("Looking 👀", calls, thinking="hmm", bytewise=True))
        yield mock


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_the_sdk_sends_back_is_seen_whole(model, api, stream):
    exchange(model, api, exchange(model, api, [ASK], stream), stream)
    _, reply, *results = model.requests[-1].messages
    assert (reply.text, reply.thinking[0][0]) == ("Looking 👀", "hmm")
    assert [(call.name, call.arguments) for call in reply.calls] == [("read", {"path": "é"}), ("list", {})]
    assert [message.results[0].id for message in results] == [call.id for call in reply.calls]


@pytest.mark.parametrize("api", APIS)
def test_broken_histories_are_refused(model, api):
    history = exchange(model, api, [ASK], stream=False)
    broken = [history[:-1], [ASK, history[-1]], [{"role": "user", "content": " "}], [{**ASK, "content": "x" * 800_000}]]
    if api != CHAT:
        broken.append([{**ASK, "content": "another opening"}, *history[1:]])
    for messages in broken:
        with pytest.raises((openai.BadRequestError, anthropic.BadRequestError)):
            exchange(model, api, messages, stream=False)
    assert (len(model.invalid), model.overflows) == (len(broken) - 1, 1)


def test_a_client_that_leaves_is_noticed():
    with Mock() as mock:
        mock.reply["m"] = Reply("partial", hold=threading.Event())
        client = openai.OpenAI(base_url=mock.url + "/v1", api_key="k")
        with client.chat.completions.create(model="m", messages=[ASK], stream=True):
            request = mock.wait_for(lambda request: request.last.text == "hi")
            assert not request.hung_up(timeout=0)
        assert request.hung_up()
        mock.reply["m"].hold.set()


def test_a_thread_goes_on_only_with_the_results_that_it_awaits(model):
    client = anthropic.Anthropic(base_url=model.url, api_key="k", max_retries=0).messages

    def send(content, **thread):
        messages = [{"role": "user", "content": content}]
        return client.create(model="m", max_tokens=50, messages=messages, extra_body={"thread": thread})

    reply = send("hi", type="create")
    results = [{"type": "tool_result", "tool_use_id": b.id} for b in reply.content if b.type == "tool_use"]
    for changed in ["The results, as text.", results[:1]]:
        with pytest.raises(anthropic.BadRequestError, match="without `tool_result`"):
            send(changed, type="continue", previous_message_id=reply.id)
    assert send(results, type="continue", previous_message_id=reply.id).content[0].text == "ok"


def test_a_compaction_item_is_refused_once_it_cannot_be_decrypted():
    with Mock() as mock:
        history = [ASK, {"type": "compaction", "id": "cmp_1", "encrypted_content": "QUJD"}, ASK]
        exchange(mock, RESPONSES, history, stream=False)
        mock.undecryptable.add("QUJD")
        with pytest.raises(openai.BadRequestError) as refused:
            exchange(mock, RESPONSES, history, stream=False)
        assert refused.value.code == "invalid_encrypted_content"


def test_as_azure_it_serves_the_sdks_azure_client_and_no_other():
    with Mock() as mock:
        mock.deployments = ["m"]
        azure = openai.AzureOpenAI(azure_endpoint=mock.url, api_key="k", api_version="2024-10-21", max_retries=0)
        assert azure.chat.completions.create(model="m", messages=[ASK]).choices[0].message.content == "ok"
        assert azure.responses.create(model="m", input="hi").output_text == "ok"
        with pytest.raises(openai.NotFoundError):
            exchange(mock, CHAT, [ASK], stream=False)
