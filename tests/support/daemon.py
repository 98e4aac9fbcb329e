"""Runs the real binary in a state folder of its own."""

import json
import os
import re
import signal
import subprocess
import threading
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import quote

import httpx

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("TERSELY", ROOT / "target/debug/tersely")).resolve()
DEADLINE = 60
PANIC = re.compile(r"thread .* panicked")
# No test may reach a real provider with a developer's key.
KEYS = ("OPENAI_API_KEY", "ANTHROPIC_API_KEY")


class ApiError(Exception):
    def __init__(self, response):
        super().__init__(f"{response.status_code} {response.text}")
        self.status = response.status_code
        error = response.json()["error"]
        self.code, self.message, self.hint = error["code"], error["message"], error["hint"]


def outcome(request, *arguments, **options):
    """What a request gives, or its `ApiError`."""
    try:
        return request(*arguments, **options)
    except ApiError as error:
        return error


class Tersely:
    """The command line and, once started, the daemon."""

    def __init__(self, home):
        self.home, self.process, self.http, self.url = Path(home), None, None, None
        self.env = {name: value for name, value in os.environ.items() if name not in KEYS}
        self.env["TERSELY_HOME"] = str(home)
        self.log, self._logged = [], threading.Condition()

    def configure(self, config):
        """Writes config.json5; a running daemon has taken it up on return."""
        self.home.mkdir(parents=True, exist_ok=True)
        draft = self.home / "config.draft"
        draft.write_text(config if isinstance(config, str) else json.dumps(config))
        draft.replace(self.home / "config.json5")
        if self.process:
            self.post("/v1/reload")

    def run(self, *arguments, check=True, **options):
        command = [BINARY, *map(str, arguments)]
        done = subprocess.run(command, env=self.env, capture_output=True, text=True, timeout=300, **options)
        assert not PANIC.search(done.stderr), done.stderr
        assert not check or done.returncode == 0, done.stderr
        return done

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, "--json", **options).stdout)

    def fails(self, *arguments, **options):
        """The message of a command that must fail, and say what to do."""
        done = self.run(*arguments, check=False, **options)
        assert done.returncode == 1 and "hint: " in done.stderr, (done.returncode, done.stderr)
        return done.stderr

    def start(self, config=None, port=0, **options):
        if config is not None:
            self.configure(config)
        self.launch(port, **options)
        headers = {"authorization": f"Bearer {self.token}"}
        self.http = httpx.Client(base_url=self.url, headers=headers, timeout=120, trust_env=False, verify=False)
        return self

    def launch(self, port=0, **options):
        """Starts the daemon, without a client."""
        self.log = []
        command = [BINARY, "serve", "--port", str(port)]
        self.process = subprocess.Popen(command, env=self.env, stderr=subprocess.PIPE, text=True, **options)
        self._reader = threading.Thread(target=self._read_log, args=(self.process.stderr, self.log), daemon=True)
        self._reader.start()
        self.url = re.search(r"http://[^;]+", self.wait_for_log("listening on"))[0]
        self.token = (self.home / "token").read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        if not self.process:
            return None
        process, self.process = self.process, None
        process.send_signal(how)
        code = process.wait(DEADLINE)
        self._reader.join(DEADLINE)
        if self.http:
            self.http.close()
        assert not any(PANIC.search(line) for line in self.log if line), self.log
        return code

    def restart(self, how=signal.SIGKILL):
        """Comes back on the same port."""
        port = int(self.url.rsplit(":", 1)[1])
        self.stop(how)
        return self.start(port=port)

    def _read_log(self, stream, log):
        with stream:
            for line in stream:
                with self._logged:
                    log.append(line)
                    self._logged.notify_all()
        with self._logged:
            log.append(None)
            self._logged.notify_all()

    def wait_for_log(self, text, count=1):
        """The `count`th line with this text since the last start."""

        def found():
            return [line for line in self.log if line and text in line]

        with self._logged:
            self._logged.wait_for(lambda: len(found()) >= count or None in self.log, DEADLINE)
            assert len(found()) >= count, (text, self.log)
            return found()[count - 1]

    def request(self, method, path, body=None, **params):
        content = None if body is None else json.dumps(body)
        response = self.http.request(method, path, content=content, params=params or None)
        if response.is_error:
            raise ApiError(response)
        return response.json()

    def send(self, method, path, body=None):
        """Writes a request to a connection of its own, whose `getresponse` waits for the answer."""
        connection = HTTPConnection(self.url.removeprefix("http://"), timeout=DEADLINE)
        connection.request(method, path, body and json.dumps(body), {"authorization": f"Bearer {self.token}"})
        return connection

    def get(self, path, **params):
        return self.request("GET", path, **params)

    def post(self, path, **body):
        return self.request("POST", path, body)

    def session(self, key="agent:main:main"):
        return Session(self, key)


class Session:
    def __init__(self, tersely, key):
        self.tersely, self.key, self.path = tersely, key, f"/v1/sessions/{quote(key, safe=':')}"

    def post(self, action, **body):
        return self.tersely.post(f"{self.path}/{action}", **body)

    def append(self, messages, **body):
        return self.post("entries", format="openai", messages=messages, **body)

    def context(self, **body):
        return self.post("context", **body)

    def compact(self, **body):
        return self.post("compact", **body)

    def turn(self, message=None, **body):
        return self.post("turns", **({} if message is None else {"message": message}), **body)

    def stream(self, message=None, **body):
        """A streamed turn's events, as (name, data)."""
        body = {**({} if message is None else {"message": message}), **body, "stream": True}
        with self.tersely.http.stream("POST", f"{self.path}/turns", json=body) as response:
            name = None
            for line in response.iter_lines():
                if line.startswith("event:"):
                    name = line[6:].strip()
                elif line.startswith("data:"):
                    yield name, json.loads(line[5:])

    def describe(self):
        return self.tersely.get(self.path)

    def history(self, **params):
        """Every entry of the branch, oldest first."""
        entries, page = [], {"next": None}
        while not entries or page["next"]:
            before = {"before": page["next"]} if page["next"] else {}
            page = self.tersely.get(f"{self.path}/history", limit=1000, **before, **params)
            if not page["entries"]:
                break
            entries = page["entries"] + entries
        return entries

    def entries(self, kind, **params):
        return [entry for entry in self.history(**params) if entry["type"] == kind]

    def said(self):
        """(role, text) of each stored message."""
        return [(entry["message"]["role"], text_of(entry["message"])) for entry in self.entries("message")]


def text_of(message):
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
