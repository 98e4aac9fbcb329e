"""Joins the SDK to the imports that componentize-py generates. It loads only inside a component.

A value of the wrong type traps at the boundary with no traceback, so all that goes out is checked first.
"""

from collections.abc import Callable
from typing import Any, TypeVar, get_args

from componentize_py_types import Err
from wit_world.imports import history, host, http, model, types, workspace

from . import _types
from ._types import Completion, Declined, Denied, Entry, Failed, Hit, Level, PluginError, Prompt, Request, Response

T = TypeVar("T")

ERRORS = {types.Error_Declined: Declined, types.Error_Denied: Denied, types.Error_Failed: Failed}

# The runtime looks these constructors up once the app has loaded. With the SDK's own in their place,
# entries are built once rather than built and then converted.
for record in ("ToolCall", "Entry", "Session", "Plan"):
    setattr(types, record, getattr(_types, record))
for enum in ("Role", "Origin", "Reason", "IdentifierPolicy"):
    setattr(types, enum, get_args(getattr(_types, enum)).__getitem__)
model.Completion = Completion
history.Hit = Hit
http.Response = Response


def checked(value: Any, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise TypeError(f"expected {kind.__name__}, got {type(value).__name__}")
    return value


def string(value: Any) -> str:
    """Lone surrogates, which JSON can hold, become `?`."""
    return checked(value, str).encode(errors="replace").decode()


def optional(value: Any) -> str | None:
    return None if value is None else string(value)


def u32(value: Any) -> int:
    if not 0 <= checked(value, int) < 2**32:
        raise ValueError(f"{value} is out of range")
    return int(value)


def _error(error: Any) -> PluginError:
    return ERRORS[type(error)](error.value)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except Err as error:
        raise _error(error.value) from None


def _prompt(prompt: Prompt) -> Any:
    return model.Prompt(string(checked(prompt, Prompt).system), string(prompt.user), u32(prompt.max_tokens))


class Imports:
    def log(self, level: Level, message: str) -> None:
        host.log(host.Level[level.upper()], string(message))

    def get_settings(self) -> str:
        return _call(host.settings)

    def count_tokens(self, text: str) -> int:
        return _call(host.count_tokens, string(text))

    def get_state(self) -> str | None:
        return _call(host.get_state)

    def set_state(self, text: str) -> None:
        host.set_state(text)

    def get_window(self) -> int:
        return _call(model.window)

    def complete(self, prompt: Prompt) -> Completion:
        return _call(model.complete, _prompt(prompt))

    def complete_all(self, prompts: list[Prompt]) -> list[Completion | PluginError]:
        answers = model.complete_all([_prompt(prompt) for prompt in prompts])
        return [_error(answer.value) if isinstance(answer, Err) else answer.value for answer in answers]

    def search(self, query: str, limit: int) -> list[Hit]:
        return _call(history.search, string(query), u32(limit))

    def read_entries(self, ids: list[str]) -> list[Entry]:
        return _call(history.read, [string(id) for id in ids])

    def read_file(self, path: str) -> str | None:
        return _call(workspace.read, string(path))

    def write_file(self, path: str, text: str) -> None:
        _call(workspace.write, string(path), string(text))

    def fetch(self, request: Request) -> Response:
        headers = [(string(name), string(value)) for name, value in request.headers]
        lowered = http.Request(string(request.method), string(request.url), headers, checked(request.body, bytes))
        return _call(http.fetch, lowered)
