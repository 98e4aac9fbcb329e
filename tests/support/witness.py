"""A server on loopback to which the `unruly` guest reports each call, and which tells it what to do.

As an extension, the guest is told to keep each call's number as its state. So a call's `state` names the
call that it followed, and a lost update shows as two calls that followed the same one.
"""

import itertools
import json
import threading
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from .daemon import DEADLINE

START, PROMPT, TURN_END, COMPACTED = "session-start", "before-prompt-build", "turn-end", "after-compaction"
HOOK = "hook"


@dataclass
class PluginCall:
    number: int  # from the witness's clock
    name: str  # `hook`, or an event's name
    key: str
    transcript: str
    entries: list[dict]  # id, text, is_error, and the arguments of each call
    state: int | None

    @property
    def texts(self):
        return [entry["text"] for entry in self.entries]


class Witness:
    """`acts` is a function from a call to more acts for the guest. `linger` holds each call open for that many
    seconds, or until another begins, which gives calls that should not overlap the chance to."""

    def __init__(self):
        self.calls, self.acts, self.linger = [], lambda call: [], 0
        self.clock = itertools.count(1)
        self._changed = threading.Condition()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.witness = self
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def plugins(self):
        """The part of the configuration that has the guest report here."""
        address = f"127.0.0.1:{self._server.server_port}"
        report = {"report": f"http://{address}/"}
        entry = {"allow": [f"http:{address}"], "config": {"hook": report, "extension": report}}
        return {"plugins": {"entries": {"unruly": entry}}}

    def events(self):
        return [call for call in self.calls if call.name != HOOK]

    def named(self, name):
        return [call for call in self.calls if call.name == name]

    def wait_for(self, name, count=1):
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.named(name)) >= count, DEADLINE), (name, self.calls)

    def _answer(self, report):
        with self._changed:
            call = PluginCall(next(self.clock), **report)
            self.calls.append(call)
            self._changed.notify_all()
            self._changed.wait_for(lambda: self.calls[-1] is not call, self.linger)
        return [*([] if call.name == HOOK else [{"setState": str(call.number)}]), *self.acts(call)]


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


class _Handler(BaseHTTPRequestHandler):
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_POST(self):
        # An abort can end a guest in the middle of its request.
        with suppress(ConnectionError, json.JSONDecodeError):
            report = json.loads(self.rfile.read(int(self.headers["content-length"])))
            body = json.dumps(self.server.witness._answer(report)).encode()
            self.send_response(200)
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)
