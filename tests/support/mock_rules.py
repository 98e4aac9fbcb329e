"""What the mock refuses, worded as the provider of each API words it."""

import re
from itertools import pairwise

from .mock_replies import Refuse, sign
from .mock_requests import ANTHROPIC, CHAT, RESPONSES, require

UNANSWERED = {
    CHAT: "An assistant message with 'tool_calls' must be followed by tool messages responding to each id: {}",
    ANTHROPIC: "`tool_use` ids were found without `tool_result` blocks immediately after: {}",
    RESPONSES: "No tool output found for function call {}.",
}
UNASKED = {
    CHAT: "Messages with role 'tool' must be a response to a preceding message with 'tool_calls': {}",
    ANTHROPIC: "unexpected `tool_use_id` found in `tool_result` blocks: {}",
    RESPONSES: "No tool call found for function call output with call_id {}.",
}
BAD_SIGNATURE = {
    CHAT: "Provider returned error: Invalid `signature` in `thinking` block",
    ANTHROPIC: "Invalid `signature` in `thinking` block",
    RESPONSES: "The encrypted content for a reasoning item could not be verified.",
}
CALL_IDS = {CHAT: re.compile(r".{1,40}"), ANTHROPIC: re.compile(r"[a-zA-Z0-9_-]+"), RESPONSES: re.compile(r".{1,64}")}
ANTHROPIC_FIELDS = {
    "text": {"text", "citations"},
    "image": {"source"},
    "thinking": {"thinking", "signature"},
    "redacted_thinking": {"data"},
    "tool_use": {"id", "name", "input", "caller", "toolset_name"},
    "tool_result": {"tool_use_id", "content", "is_error", "status", "toolset_name"},
}
MAX_CACHE_MARKERS = 4
CLAUDE_EFFORTS = ["low", "medium", "high", "xhigh", "max"]
OPENAI_EFFORTS = ["none", "minimal", *CLAUDE_EFFORTS]


def check_size(request, window, max_bytes, max_output):
    prompt, output, is_anthropic = request.tokens, request.max_output or 0, request.api == ANTHROPIC
    if len(request.raw) > max_bytes:
        return Refuse(413, "Request exceeds the maximum size" if is_anthropic else "Request Entity Too Large")
    if max_output and output > max_output:
        if is_anthropic:
            return Refuse(
                400, f"max_tokens: {output} > {max_output}, which is the maximum allowed number of output tokens"
            )
        return Refuse(
            400, f"max_tokens is too large: {output}. This model supports at most {max_output} completion tokens."
        )
    # From 4.5 on, Claude takes any output limit, and stops at the window's end.
    if prompt + (0 if is_anthropic and request.claude_version >= (4, 5) else output) <= window:
        return None
    if request.api == RESPONSES:
        return Refuse(
            400, "Your input exceeds the context window of this model. Please adjust your input and try again."
        )
    if is_anthropic and prompt > window:
        return Refuse(400, f"prompt is too long: {prompt} tokens > {window} maximum")
    if is_anthropic:
        return Refuse(400, f"input length and `max_tokens` exceed context limit: {prompt} + {output} > {window}")
    size = f"your messages resulted in {prompt} tokens"
    if output:
        size = f"you requested {prompt + output} tokens ({prompt} in the messages, {output} in the completion)"
    return Refuse(400, f"This model's maximum context length is {window} tokens. However, {size}.")


def check_route(request, deployments):
    """Azure's dated API has Chat Completions under a deployment, Responses beside them, and no `/v1`."""
    path, _, query = request.path.partition("?")
    routes = ["/openai/responses", *(f"/openai/deployments/{name}/chat/completions" for name in deployments)]
    if path not in routes or "api-version=" not in query:
        return Refuse(404, "Resource not found")
    return None if "api-key" in request.headers else Refuse(401, "Access denied due to missing subscription key.")


def check_effort(request, supported):
    """`supported` is None for all that the API has. A client can learn of fewer only by asking."""
    if supported is None:
        supported = CLAUDE_EFFORTS if request.api == ANTHROPIC else OPENAI_EFFORTS
        supported = [level for level in supported if (level, request.claude_version) != ("xhigh", (4, 6))]
    if request.effort in (None, *supported):
        return None
    if not supported:
        return Refuse(400, "Unsupported parameter: 'reasoning.effort' is not supported with this model.")
    if request.api == ANTHROPIC:
        listed = ", ".join(sorted(supported))
        return Refuse(400, f"This model does not support effort level '{request.effort}'. Supported levels: {listed}.")
    problem = f"Unsupported value: '{request.effort}' is not supported with the '{request.model}' model."
    return Refuse(400, f"{problem} Supported values are: {', '.join(map(repr, supported))}.")


def check_compactions(request, undecryptable):
    for item in request.body.get("input", []):
        if isinstance(item, dict) and item.get("type") == "compaction" and item["encrypted_content"] in undecryptable:
            problem = f"The encrypted content for item {item.get('id')} could not be verified."
            reason = "Reason: Encrypted content could not be decrypted or parsed."
            return Refuse(400, f"{problem} {reason}", fields={"code": "invalid_encrypted_content"})
    return None


def check_reasoning_returned(request):
    """With tools, DeepSeek wants the field on every earlier reply, if only empty."""
    replies = [message for message in request.body["messages"] if message["role"] == "assistant"]
    if request.tools and any("reasoning_content" not in reply for reply in replies):
        return Refuse(400, "The `reasoning_content` in the thinking mode must be passed back to the API.")
    return None


def check_shape(request, alternate, bind_signatures, threads):
    """Raises `InvalidRequest`. `threads` has the ids of the calls in each reply that a thread may go on from."""
    # The rest of such a history is on the provider's side.
    if request.body.get("previous_response_id") or request.body.get("conversation"):
        return
    thread = request.body.get("thread") or {}
    if thread.get("type") == "continue":
        require(thread.get("previous_message_id"), "thread.continue.previous_message_id: Field required")
        # A test may go on from a reply that it made up, whose calls are then taken on trust.
        answered = [result.id for message in request.messages for result in message.results]
        _check_pairs(request, threads.get(thread["previous_message_id"], answered))
        _check_anthropic(request)
        return
    require(any(message.role == "user" for message in request.messages), "At least one user message is required.")
    for at, message in enumerate(request.messages):
        is_empty = not (message.text.strip() or message.calls or message.results or message.images)
        # Anthropic's and Responses' own blocks, such as a server tool's, are not in the view.
        may_be_empty = {CHAT: (), ANTHROPIC: ("assistant", "system"), RESPONSES: ("assistant",)}[request.api]
        require(not is_empty or message.role in may_be_empty, f"messages.{at}: empty content")
    _check_pairs(request)
    _check_signatures(request, bind_signatures)
    if request.api == ANTHROPIC:
        _check_anthropic(request)
    if request.api == RESPONSES:
        _check_responses(request.body["input"])
    if alternate and request.api != RESPONSES:
        _check_alternation(request)


def _check_pairs(request, awaited=()):
    awaited, seen = set(awaited), set()
    for message in request.messages:
        for result in message.results:
            require(result.id in awaited, UNASKED[request.api].format(result.id))
            awaited.remove(result.id)
        require(message.results or not awaited, UNANSWERED[request.api].format(awaited and sorted(awaited)))
        for call in message.calls:
            require(CALL_IDS[request.api].fullmatch(call.id), f"Invalid tool call id: {call.id!r}")
            # Only Anthropic minds an id that an earlier reply used.
            require(call.id not in (seen if request.api == ANTHROPIC else awaited), f"ids must be unique: {call.id}")
            awaited.add(call.id)
            seen.add(call.id)
    require(not awaited, UNANSWERED[request.api].format(sorted(awaited)))


def _check_signatures(request, bind):
    for at, message in enumerate(request.messages):
        for text, signature in message.thinking:
            if request.api == CHAT and signature is None:
                continue
            require(signature == sign(request, text, at, bind), BAD_SIGNATURE[request.api])


def _check_anthropic(request):
    body = request.body
    require(request.max_output, "max_tokens: Field required")
    blocks = [*(body.get("tools") or []), *_blocks(body.get("system"))]
    for at, message in enumerate(body["messages"]):
        content = _blocks(message["content"])
        fields = {"role", "content", *(["output_config", "clear_at"] if message["role"] == "system" else [])}
        require(set(message) <= fields, f"messages.{at}: Extra inputs are not permitted")
        require(content or "output_config" in message, f"messages.{at}: all messages must have non-empty content")
        if message["role"] == "system":
            sides = (body["messages"][:at][::-1], body["messages"][at:])
            before, after = (next((m["role"] for m in side if m["role"] != "system"), None) for side in sides)
            require(before == "user" and after != "user", f"messages.{at}: role 'system' must follow a 'user' message")
        for block in [
            *content,
            *(inner for b in content if b["type"] == "tool_result" for inner in _blocks(b.get("content"))),
        ]:
            kind = block["type"]
            extra = set(block) - {"type", "cache_control"} - ANTHROPIC_FIELDS.get(kind, set(block))
            require(not extra, f"messages.{at}.content.{kind}: Extra inputs are not permitted: {sorted(extra)}")
            require(kind != "text" or block["text"].strip(), "text content blocks must contain non-whitespace text")
            require("thinking" not in kind or "cache_control" not in block, "thinking blocks cannot be cached")
            blocks.append(block)
    markers = sum(bool(block.get("cache_control")) for block in blocks)
    require(markers <= MAX_CACHE_MARKERS, f"A maximum of 4 blocks with cache_control may be provided. Found {markers}.")

    thinking = body.get("thinking") or {}
    if thinking.get("type") == "enabled":
        require(1024 <= thinking["budget_tokens"] < request.max_output, "thinking.budget_tokens is out of range")
        asked = max((at for at, m in enumerate(request.messages) if m.role == "user"), default=len(request.messages))
        opening = request.messages[asked + 1 : asked + 2]
        require(not opening or opening[0].thinking, "Expected `thinking` or `redacted_thinking`, but found `tool_use`.")


def _blocks(content):
    return [{"type": "text", "text": content}] if content and isinstance(content, str) else content or []


def _check_responses(items):
    """The mock names an item `…_r` if reasoning came before it in its reply."""
    reasoned = False
    for item, following in pairwise([] if isinstance(items, str) else [*items, {"role": "user"}]):
        if item.get("type") == "reasoning":
            reasoned = True
            require(_is_reply(following), "Item of type 'reasoning' was provided without its required following item.")
        needs_reasoning = (item.get("id") or "").endswith("_r")
        require(reasoned or not needs_reasoning, "Item was provided without its required 'reasoning' item.")
        reasoned &= _is_reply(following)


def _is_reply(item):
    return item.get("role", "assistant") == "assistant" and not item.get("type", "").endswith("_output")


def _check_alternation(request):
    roles = [message["role"] for message in request.body["messages"]]
    roles = roles[1:] if roles[0] == "system" else roles
    require(not {"system", "developer"} & set(roles), "System message must be at the beginning.")
    repeats = any(first == second != "tool" for first, second in pairwise(roles))
    require(roles[0] == "user" and not repeats, "Conversation roles must alternate user/assistant/user/assistant/...")
