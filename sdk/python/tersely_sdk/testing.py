"""Runs a plugin's logic under pytest, with no WebAssembly: builders for its input, and a host for its imports."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from ._imports import backends
from ._types import (
    Completion,
    Denied,
    Entry,
    Hit,
    Level,
    Origin,
    Plan,
    PluginError,
    Prompt,
    Request,
    Response,
    Role,
    Session,
    ToolCall,
)


def _estimate(text: str) -> int:
    """Near Tersely's estimate for English, but not equal to it."""
    return -(-len(text.encode()) // 3)


def _entry(role: Role, origin: Origin, text: str) -> Entry:
    return Entry("", role, origin, text, [], None, False, "", _estimate(text))


def user(text: str) -> Entry:
    """What a person typed."""
    return _entry("user", "person", text)


def assistant(text: str) -> Entry:
    return _entry("assistant", "model", text)


def call(id: str, name: str, arguments: Any) -> Entry:
    """An assistant message that makes one call."""
    return replace(assistant(""), tool_calls=[ToolCall(id, name, json.dumps(arguments))])


def result(call_id: str, text: str, *, is_error: bool = False) -> Entry:
    return replace(_entry("tool", "tool", text), tool_call_id=call_id, is_error=is_error)


def session() -> Session:
    return Session("agent:main:main", "test", None)


def plan(*entries: Entry, **fields: Any) -> Plan:
    """A manual compaction of these entries, which get the ids `e1`, `e2` and so on. `fields` replace the defaults."""
    defaults = Plan(
        entries=[replace(entry, id=entry.id or f"e{n}") for n, entry in enumerate(entries, 1)],
        split_turn=None,
        first_kept_entry_id=None,
        mid_turn=False,
        previous_summary=None,
        instructions=[],
        identifier_policy="strict",
        token_budget=2000,
        tokens_before=sum(entry.tokens for entry in entries),
        context_budget=24_000,
        reason="manual",
        session=session(),
    )
    return replace(defaults, **fields)


@dataclass(kw_only=True)
class Host:
    """Answers the imports inside a `with` block, and keeps what the plugin writes."""

    settings: dict[str, Any] = field(default_factory=dict)
    state: Any = None
    model: Callable[[Prompt], str | Completion] | None = None
    """Unset, model calls are denied."""
    window: int = 32_000
    history: list[Entry] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    http: Callable[[Request], Response] | None = None
    """Unset, requests are denied."""
    prompts: list[Prompt] = field(default_factory=list)
    logs: list[tuple[Level, str]] = field(default_factory=list)

    def __enter__(self) -> "Host":
        backends.append(self)
        return self

    def __exit__(self, *_: object) -> None:
        backends.pop()

    def log(self, level: Level, message: str) -> None:
        self.logs.append((level, message))

    def get_settings(self) -> str:
        return json.dumps(self.settings)

    def count_tokens(self, text: str) -> int:
        return _estimate(text)

    def get_state(self) -> str | None:
        return None if self.state is None else json.dumps(self.state)

    def set_state(self, text: str) -> None:
        self.state = json.loads(text)

    def get_window(self) -> int:
        self._model()
        return self.window

    def complete(self, prompt: Prompt) -> Completion:
        self.prompts.append(prompt)
        answer = self._model()(prompt)
        if isinstance(answer, Completion):
            return answer
        return Completion(answer, False, _estimate(prompt.system + prompt.user), _estimate(answer))

    def complete_all(self, prompts: list[Prompt]) -> list[Completion | PluginError]:
        answers: list[Completion | PluginError] = []
        for prompt in prompts:
            try:
                answers.append(self.complete(prompt))
            except PluginError as error:
                answers.append(error)
        return answers

    def search(self, query: str, limit: int) -> list[Hit]:
        return [Hit(entry.id, entry.text) for entry in self.history if query.lower() in entry.text.lower()][:limit]

    def read_entries(self, ids: list[str]) -> list[Entry]:
        return [entry for entry in self.history if entry.id in ids]

    def read_file(self, path: str) -> str | None:
        return self.files.get(path)

    def write_file(self, path: str, text: str) -> None:
        self.files[path] = text

    def fetch(self, request: Request) -> Response:
        if self.http is None:
            raise Denied("the test's host has no `http`")
        return self.http(request)

    def _model(self) -> Callable[[Prompt], str | Completion]:
        if self.model is None:
            raise Denied("the test's host has no `model`")
        return self.model
