"""What a test can make the mock answer, and how each API writes it."""

import hashlib
import itertools
import threading
from dataclasses import dataclass, field

from .mock_requests import ANTHROPIC, CHAT, RESPONSES, Call, count_tokens

ANTHROPIC_ERRORS = {
    401: "authentication_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_numbers = itertools.count(1)


@dataclass
class Reply:
    text: str | list[str] = ""  # a list gives the streamed pieces
    calls: list[Call] = field(default_factory=list)
    thinking: str | None = None  # signed, in the APIs that sign it
    stop: str | None = None  # "length", a provider's own word such as "refusal", or as the calls imply
    compaction: str | None = None  # in Responses, the encrypted content of a compaction item
    cut: bool = False  # the body ends with no end event
    error: str | None = None  # an error event after the content, with status 200
    bytewise: bool = False  # one byte a chunk, with CRLF and no space after `data:`
    hold: threading.Event | None = None  # the stream pauses after the content until this is set
    headers: dict = field(default_factory=dict)

    def pieces(self):
        return _halves(self.text) if isinstance(self.text, str) else self.text

    def tokens(self):
        calls = (call.name + call.arguments_text() for call in self.calls)
        return count_tokens("".join([*self.pieces(), self.thinking or "", *calls]))


@dataclass
class Refuse:
    status: int
    message: str = "Refused."
    headers: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)  # more of the error, such as its `code` or Google's `details`


def sign(request, thinking, at, bind):
    """The signature of thinking in the reply that stands at `at` among the request's messages."""
    prefix = request.prefixes[at][0] if bind else ""
    return hashlib.sha256(f"{request.api}\0{request.model}\0{prefix}\0{thinking}".encode()).hexdigest()


def render_error(api, status, message, **fields):
    kind = "api_error" if status >= 500 else "invalid_request_error"
    if api == ANTHROPIC:
        return {"type": "error", "error": {"type": ANTHROPIC_ERRORS.get(status, kind), "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None, **fields}}


def render(request, reply, usage, bind):
    """The reply as one body, and as lists of (event name, data): the content, then any ending."""
    signature = None if reply.thinking is None else sign(request, reply.thinking, len(request.messages), bind)
    write = {CHAT: _chat, ANTHROPIC: _anthropic, RESPONSES: _responses}[request.api]
    whole, content, ending = write(request, reply, signature, *usage)
    if reply.error:
        flat = {"type": "error", "code": "server_error", "message": reply.error, "param": None}
        error = flat if request.api == RESPONSES else render_error(request.api, 500, reply.error)
        ending = [error]
    parts = [content] if reply.cut else [content, ending]
    return whole, [[(None if request.api == CHAT else event["type"], event) for event in part] for part in parts]


def _halves(text):
    return [half for half in (text[: len(text) // 2], text[len(text) // 2 :]) if half]


def _chat(request, reply, signature, prompt, cached, output):
    usage = {"prompt_tokens": prompt, "completion_tokens": output, "total_tokens": prompt + output}
    usage["prompt_tokens_details"] = {"cached_tokens": cached}
    finish = reply.stop or ("tool_calls" if reply.calls else "stop")
    head = {"id": f"chatcmpl-{next(_numbers)}", "created": 0, "model": request.model}
    message = {"role": "assistant", "content": "".join(reply.pieces()) or None}
    deltas = [{"role": "assistant", "content": ""}]
    if reply.thinking and "/" in request.model:
        # OpenRouter, whose ids name the maker: the text in pieces, and then one signature for all of it.
        detail = {"type": "reasoning.text", "format": "anthropic-claude-v1", "index": 0}
        message["reasoning"] = reply.thinking
        message["reasoning_details"] = [{**detail, "text": reply.thinking, "signature": signature}]
        deltas += [{"reasoning": h, "reasoning_details": [{**detail, "text": h}]} for h in _halves(reply.thinking)]
        deltas.append({"reasoning_details": [{**detail, "signature": signature}]})
    elif reply.thinking:
        message["reasoning_content"] = reply.thinking
        deltas += [{"reasoning_content": half} for half in _halves(reply.thinking)]
    deltas += [{"content": piece} for piece in reply.pieces()]
    for index, call in enumerate(reply.calls):
        sent = {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_text()}}
        message.setdefault("tool_calls", []).append(sent)
        deltas.append({"tool_calls": [{**sent, "index": index, "function": {"name": call.name, "arguments": ""}}]})
    # The arguments of parallel calls are interleaved.
    for halves in itertools.zip_longest(*(_halves(call.arguments_text()) for call in reply.calls)):
        deltas += [
            {"tool_calls": [{"index": i, "function": {"arguments": half}}]} for i, half in enumerate(halves) if half
        ]

    def chunk(delta, finish=None):
        return {
            **head,
            "object": "chat.completion.chunk",
            "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
        }

    wants_usage = (request.body.get("stream_options") or {}).get("include_usage")
    ending = [chunk({}, finish), *([{**chunk({}), "choices": [], "usage": usage}] if wants_usage else []), "[DONE]"]
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return {**head, "object": "chat.completion", "choices": [choice], "usage": usage}, list(map(chunk, deltas)), ending


def _anthropic(request, reply, signature, prompt, cached, output):
    usage = {"input_tokens": prompt - cached, "cache_read_input_tokens": cached, "cache_creation_input_tokens": 0}
    stop = "max_tokens" if reply.stop == "length" else reply.stop or ("tool_use" if reply.calls else "end_turn")
    head = {"id": f"msg_{next(_numbers)}", "type": "message", "role": "assistant", "model": request.model}
    head |= {"content": [], "stop_reason": None, "stop_sequence": None, "usage": {**usage, "output_tokens": 0}}
    blocks, events = [], [{"type": "message_start", "message": head}, {"type": "ping"}]

    def add(block, blank, deltas):
        index = len(blocks)
        blocks.append(block)
        events.append({"type": "content_block_start", "index": index, "content_block": block | blank})
        events.extend({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        events.append({"type": "content_block_stop", "index": index})

    if signature:
        deltas = [{"type": "thinking_delta", "thinking": half} for half in _halves(reply.thinking)]
        deltas.append({"type": "signature_delta", "signature": signature})
        add(
            {"type": "thinking", "thinking": reply.thinking, "signature": signature},
            {"thinking": "", "signature": ""},
            deltas,
        )
    if pieces := reply.pieces():
        add(
            {"type": "text", "text": "".join(pieces)}, {"text": ""}, [{"type": "text_delta", "text": p} for p in pieces]
        )
    for call in reply.calls:
        deltas = [{"type": "input_json_delta", "partial_json": half} for half in _halves(call.arguments_text())]
        add({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}, {"input": {}}, deltas)
    last = {
        "type": "message_delta",
        "delta": {"stop_reason": stop, "stop_sequence": None},
        "usage": {"output_tokens": output},
    }
    whole = head | {"content": blocks, "stop_reason": stop, "usage": {**usage, "output_tokens": output}}
    return whole, events, [last, {"type": "message_stop"}]


def _responses(request, reply, signature, prompt, cached, output):
    head = {"id": f"resp_{next(_numbers)}", "object": "response", "created_at": 0, "model": request.model}
    head |= {"status": "in_progress", "output": [], "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    items, events = [], [{"type": "response.created", "response": head}]

    def add(prefix, item, blank, steps):
        item["id"] = f"{prefix}_{next(_numbers)}" + ("_r" if signature and items else "")
        place = {"output_index": len(items)}
        items.append(item)
        events.append({"type": "response.output_item.added", **place, "item": item | blank})
        events.extend({"type": f"response.{kind}", "item_id": item["id"], **place, **step} for kind, step in steps)
        events.append({"type": "response.output_item.done", **place, "item": item})

    if signature:
        part, at = {"type": "summary_text", "text": reply.thinking}, {"summary_index": 0}
        steps = [("reasoning_summary_part.added", {**at, "part": part | {"text": ""}})]
        steps += [("reasoning_summary_text.delta", {**at, "delta": half}) for half in _halves(reply.thinking)]
        steps += [("reasoning_summary_part.done", {**at, "part": part})]
        add("rs", {"type": "reasoning", "summary": [part], "encrypted_content": signature}, {"summary": []}, steps)
    if pieces := reply.pieces():
        part, at = {"type": "output_text", "text": "".join(pieces), "annotations": []}, {"content_index": 0}
        steps = [("content_part.added", {**at, "part": part | {"text": ""}})]
        steps += [("output_text.delta", {**at, "delta": piece, "logprobs": []}) for piece in pieces]
        steps += [
            ("output_text.done", {**at, "text": part["text"], "logprobs": []}),
            ("content_part.done", {**at, "part": part}),
        ]
        item = {"type": "message", "role": "assistant", "status": "completed", "content": [part]}
        add("msg", item, {"status": "in_progress", "content": []}, steps)
    if reply.compaction:
        add("cmp", {"type": "compaction", "encrypted_content": reply.compaction}, {}, [])
    for call in reply.calls:
        arguments = call.arguments_text()
        if call.free_form:
            item = {"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": arguments}
            add("ctc", item, {"input": ""}, [("custom_tool_call_input.delta", {"delta": arguments})])
            continue
        steps = [("function_call_arguments.delta", {"delta": half}) for half in _halves(arguments)]
        steps += [("function_call_arguments.done", {"name": call.name, "arguments": arguments})]
        item = {
            "type": "function_call",
            "call_id": call.id,
            "name": call.name,
            "arguments": arguments,
            "status": "completed",
        }
        item |= {"namespace": call.namespace} if call.namespace else {}
        add("fc", item, {"status": "in_progress", "arguments": ""}, steps)

    usage = {"input_tokens": prompt, "output_tokens": output, "total_tokens": prompt + output}
    usage["input_tokens_details"] = {"cached_tokens": cached, "cache_write_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    if reply.stop:
        reason = "max_output_tokens" if reply.stop == "length" else reply.stop
        whole |= {"status": "incomplete", "incomplete_details": {"reason": reason}}
    ending = [{"type": f"response.{whole['status']}", "response": whole}]
    for number, event in enumerate(events + ending):
        event["sequence_number"] = number
    return whole, events, ending
