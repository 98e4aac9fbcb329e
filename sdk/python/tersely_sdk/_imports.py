"""What a plugin can ask of Tersely. The answers come from the component's imports, or from a test's host."""

import json
from bisect import bisect_right
from collections.abc import Iterable, Mapping
from typing import Any, Literal, Protocol

from ._types import Completion, Entry, Hit, Level, PluginError, Prompt, Request, Response


class Backend(Protocol):
    """The imports of `plugin.wit`. An error is raised as a `PluginError`."""

    def log(self, level: Level, message: str) -> None: ...
    def get_settings(self) -> str: ...
    def count_tokens(self, text: str) -> int: ...
    def get_state(self) -> str | None: ...
    def set_state(self, text: str) -> None: ...
    def get_window(self) -> int: ...
    def complete(self, prompt: Prompt) -> Completion: ...
    def complete_all(self, prompts: list[Prompt]) -> list[Completion | PluginError]: ...
    def search(self, query: str, limit: int) -> list[Hit]: ...
    def read_entries(self, ids: list[str]) -> list[Entry]: ...
    def read_file(self, path: str) -> str | None: ...
    def write_file(self, path: str, text: str) -> None: ...
    def fetch(self, request: Request) -> Response: ...


backends: list[Backend] = []
"""The last one answers."""


def _backend() -> Backend:
    if not backends:
        raise RuntimeError("Tersely answers only during a call; in a test, use `with testing.Host():`")
    return backends[-1]


def to_json(value: Any) -> str:
    return json.dumps(value, allow_nan=False)


def log(message: object, level: Level = "info") -> None:
    """Writes a line to the plugin's log, as `print` does."""
    _backend().log(level, str(message))


def settings() -> dict[str, Any]:
    """`plugins.entries.<id>.config`, which is `{}` if unset."""
    config: dict[str, Any] = json.loads(_backend().get_settings())
    return config


def state(default: Any = None) -> Any:
    """The plugin's own state on this branch of this session."""
    text = _backend().get_state()
    return default if text is None else json.loads(text)


def set_state(value: Any) -> None:
    """Replaces that state with a JSON value when the operation commits. A preview or a failed call discards it."""
    _backend().set_state(to_json(value))


def count_tokens(text: str) -> int:
    """Tersely's estimate, by which budgets are checked."""
    return _backend().count_tokens(text)


def clip(text: str, tokens: int, keep: Literal["start", "end"] = "start") -> str:
    """The longest start or end of `text` within `tokens`."""

    def part(length: int) -> str:
        return text[:length] if keep == "start" else text[len(text) - length :]

    # Doubling first makes the cost follow the result, not the text.
    most = min(max(tokens, 1) * 4, len(text))
    while count_tokens(part(most)) <= tokens:
        if most == len(text):
            return text
        most = min(most * 2, len(text))
    return part(bisect_right(range(1, most), tokens, key=lambda length: count_tokens(part(length))))


class Model:
    """The summary model. Needs the grant `model`."""

    def window(self) -> int:
        """The window in tokens, which a prompt and its answer must fit."""
        return _backend().get_window()

    def complete(self, prompt: Prompt) -> Completion:
        """One call, with retries."""
        return _backend().complete(prompt)

    def complete_all(self, prompts: Iterable[Prompt]) -> list[Completion | PluginError]:
        """Several calls at once, answered in order. A call that fails has its error in its place."""
        return _backend().complete_all(list(prompts))


class History:
    """The originals of this branch, compacted or not. Needs the grant `history`."""

    def search(self, query: str, limit: int = 10) -> list[Hit]:
        """Finds entries by plain text, best first."""
        return _backend().search(query, limit)

    def read(self, ids: Iterable[str]) -> list[Entry]:
        """An id that is not on this branch is left out."""
        return _backend().read_entries(list(ids))


class Workspace:
    """Text files in the agent's workspace, by relative path."""

    def read(self, path: str) -> str | None:
        """None if there is no such file. Needs the grant `workspace`."""
        return _backend().read_file(path)

    def write(self, path: str, text: str) -> None:
        """Replaces a file when the operation commits. Needs the grant `workspace:write`."""
        _backend().write_file(path, text)


class Http:
    """HTTP to named hosts. Needs the grant `http:<host>`."""

    def fetch(
        self, url: str, *, method: str = "GET", headers: Mapping[str, str] | None = None, body: str | bytes = b""
    ) -> Response:
        """Any status is an answer; redirects are not followed."""
        data = body.encode() if isinstance(body, str) else body
        return _backend().fetch(Request(method, url, list((headers or {}).items()), data))


model = Model()
history = History()
workspace = Workspace()
http = Http()
