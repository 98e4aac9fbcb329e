"""A strict model provider on loopback that speaks Chat Completions, Anthropic Messages and Responses.

It records each request, refuses what the real providers refuse, in their words, and otherwise
answers as the test says:

    with Mock(window=8000) as mock:
        mock.reply["m"] = lambda request: Reply(calls=[Call("read", {"path": "a"})])
        mock.script("m", Refuse(429, "slow down"), Reply("done"))  # the next two answers
        ...
        assert mock.invalid == []
"""

import itertools
import json
import socket
import threading
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .mock_replies import Refuse, Reply, render, render_error
from .mock_requests import ANTHROPIC, APIS, CHAT, RESPONSES, Call, InvalidRequest, Request, count_tokens
from .mock_rules import check_compactions, check_effort, check_reasoning_returned, check_route, check_shape, check_size

__all__ = ["ANTHROPIC", "APIS", "CHAT", "RESPONSES", "SUMMARY", "Call", "Mock", "Refuse", "Reply", "count_tokens"]

SUMMARY = """\
## Decisions
- The work went on as planned.

## Open TODOs
- Finish the work.

## Constraints/Rules
- None.

## Pending user asks
- None.

## Exact identifiers
- None."""


class Mock:
    """Every option is also an attribute that a test may change while the server runs.

    window, windows[model]  tokens of input and output together
    max_bytes, max_output   caps on the body and on the output that may be asked for
    alternate               demand one leading system message and alternating roles, as local templates do
    bind_signatures         a thinking signature holds only after the history that it was made with
    usage                   "plain", "zero", or "cached" (the start shared with the model's last request)
    late_overflow           a Responses stream opens with status 200 and then tells of an overflow, as OpenAI's does
    key                     if set, any other key gets 401
    keep                    if set, `requests` holds only this many, for long runs
    pages[path]             JSON for any other path, such as "/props"; the rest get 404
    required_headers        any request that lacks one of these, with its value, gets 400
    efforts[model]          the only thinking levels that the model takes
    deployments             if set, the mock is Azure's dated API, with deployments of these names
    deepseek                models that want all their reasoning back, as any named `deepseek-…` does
    undecryptable           the `encrypted_content` of compaction items that the provider can no longer read

    A model with a slash in its id answers as OpenRouter does, and one named `claude-…` has its version's rules.
    """

    def __init__(
        self,
        window=200_000,
        *,
        max_bytes=32 << 20,
        max_output=None,
        alternate=False,
        bind_signatures=False,
        usage="plain",
        key=None,
        keep=None,
    ):
        self.window, self.windows, self.max_bytes, self.max_output = window, {}, max_bytes, max_output
        self.alternate, self.bind_signatures, self.usage = alternate, bind_signatures, usage
        self.key, self.keep, self.pages, self.late_overflow = key, keep, {}, False
        self.required_headers, self.efforts, self.deployments = {}, {}, None
        self.deepseek, self.undecryptable = set(), set()
        self.reply = {}  # model -> a Reply, a Refuse, a string, or a function from the request to one
        self.requests = []  # calls to a model, in order of arrival
        self.others = []  # requests to any other path
        self.invalid = []  # why each malformed request was refused
        self.overflows = 0
        self._scripts = defaultdict(deque)
        self._last_prefixes = {}
        self._threads = {}
        self._numbers = itertools.count(1)
        self._changed = threading.Condition()
        self._server = _Server(self)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        """Stops listening and drops open connections, as a server that died would."""
        self._server.shutdown()
        self._server.server_close()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def provider(self, api=CHAT, **settings):
        """An entry for `models.providers`."""
        return {"baseUrl": self.url + ("" if api == ANTHROPIC else "/v1"), "api": api, **settings}

    def script(self, model, *answers):
        """Answers for the model's next valid requests, ahead of `reply`."""
        self._scripts[model].extend(answers)

    def to(self, model):
        return [request for request in self.requests if request.model == model]

    def wait_for(self, predicate, timeout=10):
        """The first request, past or future, that satisfies `predicate`. It may be unanswered yet."""
        with self._changed:
            found = self._changed.wait_for(lambda: next(filter(predicate, self.requests), None), timeout)
        assert found, f"none of {len(self.requests)} requests matched within {timeout} s"
        return found

    def _answer(self, request):
        request.refusal = self._judge(request)
        with self._changed:
            self.requests.append(request)
            if self.keep:
                del self.requests[: -self.keep]
            self._changed.notify_all()
            script = self._scripts[request.model]
            answer = request.refusal or (script.popleft() if script else self.reply.get(request.model))
        if callable(answer):
            answer = answer(request)
        if answer is None:
            answer = "ok" if request.model == "m" else SUMMARY
        if isinstance(answer, Refuse):
            request.refusal = answer
            return answer
        reply = Reply(answer) if isinstance(answer, str) else answer
        return replace(
            reply, calls=[replace(call, id=call.id or f"call_{next(self._numbers)}") for call in reply.calls]
        )

    def _judge(self, request):
        try:
            request.read()
            if self.key and request.key != self.key:
                return Refuse(401, f"Incorrect API key provided: {request.key}")
            check_shape(request, self.alternate, self.bind_signatures, self._threads)
        except InvalidRequest as problem:
            self.invalid.append(str(problem))
            return Refuse(400, str(problem))
        is_deepseek = request.api == CHAT and (request.model in self.deepseek or request.model.startswith("deepseek-"))
        if refusal := (
            self._check_headers(request)
            or (self.deployments and check_route(request, self.deployments))
            or check_effort(request, self.efforts.get(request.model))
            or (self.undecryptable and check_compactions(request, self.undecryptable))
            or (is_deepseek and check_reasoning_returned(request))
        ):
            return refusal
        refusal = check_size(request, self.windows.get(request.model, self.window), self.max_bytes, self.max_output)
        self.overflows += refusal is not None
        return refusal

    def _check_headers(self, request):
        lacking = [name for name, value in self.required_headers.items() if request.headers.get(name) != value]
        return Refuse(400, f"{lacking[0]}: header is required") if lacking else None

    def _cached_tokens(self, request):
        if self.usage != "cached":
            return 0
        last, self._last_prefixes[request.model] = self._last_prefixes.get(request.model, []), request.prefixes
        return max((tokens for _, tokens in set(last) & set(request.prefixes)), default=0)


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, mock):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.mock, self.connections = mock, set()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def handle(self):
        self.server.connections.add(self.connection)
        with suppress(ConnectionError):
            super().handle()
        self.server.connections.discard(self.connection)

    def serve(self):
        mock = self.server.mock
        headers = {name.lower(): ", ".join(self.headers.get_all(name)) for name in self.headers}
        raw = self.rfile.read(int(headers.get("content-length", 0)))
        request = Request(self.command, self.path, headers, raw, self.connection)
        if headers.get("upgrade") == "websocket":
            return self.send_json(426, render_error(CHAT, 426, "Use HTTP"))
        if not request.api:
            mock.others.append(request)
            if refusal := mock._check_headers(request):
                return self.send_refusal(CHAT, refusal)
            page = mock.pages.get(self.path.partition("?")[0])
            return (
                self.send_json(404, render_error(CHAT, 404, "Not found")) if page is None else self.send_json(200, page)
            )
        answer = mock._answer(request)
        if isinstance(answer, Refuse) and mock.late_overflow and request.stream and "context window" in answer.message:
            answer = Reply(error=answer.message)
        if isinstance(answer, Refuse):
            return self.send_refusal(request.api, answer)
        usage = (0, 0, 0) if mock.usage == "zero" else (request.tokens, mock._cached_tokens(request), answer.tokens())
        whole, events = render(request, answer, usage, mock.bind_signatures)
        if request.body.get("thread"):
            mock._threads[whole["id"]] = [call.id for call in answer.calls]
        if request.stream:
            return self.send_stream(events, answer)
        if answer.error:
            return self.send_json(500, render_error(request.api, 500, answer.error))
        return self.send_json(200, whole, answer.headers, cut=answer.cut)

    do_GET = do_POST = do_PUT = do_DELETE = serve

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.end_headers()

    def send_json(self, status, body, headers=None, cut=False):
        body = json.dumps(body).encode()
        self.start(status, {"content-type": "application/json", "content-length": len(body), **(headers or {})})
        self.wfile.write(body[: len(body) // 2] if cut else body)
        self.close_connection |= cut

    def send_refusal(self, api, refusal):
        self.send_json(
            refusal.status, render_error(api, refusal.status, refusal.message, **refusal.fields), refusal.headers
        )

    def send_stream(self, events, reply):
        self.start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked", **reply.headers})
        colon, newline = (":", "\r\n") if reply.bytewise else (": ", "\n")
        for at, part in enumerate(events):
            if at and reply.hold:
                reply.hold.wait()
            lines = []
            for name, data in part:
                lines += [f"event{colon}{name}"] if name else []
                lines += [f"data{colon}{data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)}", ""]
            body = "".join(line + newline for line in lines).encode()
            for chunk in [body[i : i + 1] for i in range(len(body))] if reply.bytewise else [body]:
                self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n")
