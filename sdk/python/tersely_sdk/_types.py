"""The contract's values.

The runtime builds the ones that come from Tersely by position, so their fields keep the order of `plugin.wit`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

Role = Literal["system", "developer", "user", "assistant", "tool"]
Origin = Literal["person", "harness", "model", "tool"]
Reason = Literal["manual", "threshold", "overflow", "bytes"]
IdentifierPolicy = Literal["strict", "off", "custom"]
Level = Literal["debug", "info", "warn", "error"]


class PluginError(Exception):
    """Why a call gave no answer. Any other exception is reported as `Failed`, with its traceback."""


class Declined(PluginError):
    """The plugin chose not to act; the next provider is tried."""


class Denied(PluginError):
    """A grant is missing or used up. The text names the key that would allow the call."""


class Failed(PluginError):
    """A failure that needs no traceback."""


@dataclass(slots=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """JSON text."""


@dataclass(slots=True)
class Entry:
    """One message. Thinking, images and provider blocks are left out."""

    id: str
    """Cite it in a summary, and the agent can look the original up."""
    role: Role
    origin: Origin
    """Harnesses send text of their own in the user's role, so quote only `person` as the user."""
    text: str
    tool_calls: list[ToolCall]
    tool_call_id: str | None
    """For a tool result, the id of its call."""
    is_error: bool
    timestamp: str
    """ISO 8601, or empty where the source had none."""
    tokens: int


@dataclass(slots=True)
class Session:
    key: str
    """Such as `agent:main:main`. It outlasts resets."""
    id: str
    model: str | None


@dataclass(slots=True)
class Plan:
    """A compaction that is about to happen."""

    entries: list[Entry]
    """What the summary replaces, oldest first."""
    split_turn: int | None
    """If the cut falls inside a turn, the index in `entries` where that turn starts."""
    first_kept_entry_id: str | None
    mid_turn: bool
    """Whether the agent is between a request and its final answer."""
    previous_summary: str | None
    """The last summary, which the new one replaces too."""
    instructions: list[str]
    identifier_policy: IdentifierPolicy
    token_budget: int
    """The most that the summary may take, as `count_tokens` counts."""
    tokens_before: int
    context_budget: int
    """What the whole context must fit in."""
    reason: Reason
    session: Session


@dataclass(slots=True)
class Summary:
    text: str
    details: Any = None
    """Any JSON value. It is stored with the compaction and never sent to a model."""


@dataclass(slots=True, kw_only=True)
class Proceed:
    """Lets the compaction go on."""

    instructions: str | None = None
    pins: Sequence[str] = ()
    """The ids of entries that every later summary quotes."""


@dataclass(slots=True)
class Cancel:
    """No compaction now. A request that then cannot fit fails."""

    reason: str


@dataclass(slots=True)
class Supply:
    """Uses this summary and asks no provider."""

    summary: str | Summary
    first_kept_entry_id: str | None = None
    """One of the plan's entries, to keep it and all after it."""


Decision = Proceed | Cancel | Supply


@dataclass(slots=True)
class CustomMessage:
    """Appended to the session. It reaches the model in the user's role."""

    text: str
    display: bool = False
    """Whether people see it too."""


@dataclass(slots=True)
class Compacted:
    summary: str
    provider: str
    tokens_before: int
    tokens_after: int


@dataclass(slots=True, kw_only=True)
class Prompt:
    system: str = ""
    user: str
    max_tokens: int


@dataclass(slots=True)
class Completion:
    text: str
    cut_off: bool = False
    """Whether `max_tokens` ended the text."""
    input_tokens: int = 0
    output_tokens: int = 0


@dataclass(slots=True)
class Hit:
    entry_id: str
    snippet: str


@dataclass(slots=True)
class Request:
    method: str
    url: str
    headers: list[tuple[str, str]]
    body: bytes


@dataclass(slots=True)
class Response:
    status: int
    headers: list[tuple[str, str]]
    body: bytes

    def text(self) -> str:
        return self.body.decode(errors="replace")

    def json(self) -> Any:
        return json.loads(self.body)
