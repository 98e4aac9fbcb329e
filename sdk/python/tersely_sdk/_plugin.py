"""A plugin's description and functions. Each decorator returns its function as it is, for tests to call."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeVar

from ._types import Compacted, CustomMessage, Decision, Entry, Plan, Session, Summary

Messages = Iterable[CustomMessage] | None

OnPlan = TypeVar("OnPlan", bound=Callable[[Plan], str | Summary])
OnCompact = TypeVar("OnCompact", bound=Callable[[Plan], Decision | None])
OnStart = TypeVar("OnStart", bound=Callable[[Session], Messages])
OnEntries = TypeVar("OnEntries", bound=Callable[[Session, list[Entry]], Messages])
OnCompacted = TypeVar("OnCompacted", bound=Callable[[Session, Compacted], Messages])
Handler = TypeVar("Handler", bound=Callable[..., Any])


class Plugin:
    """`id` is its name in the configuration. `needs` asks for grants, which only the configuration gives."""

    def __init__(self, id: str, *, label: str = "", version: str = "0.1.0", needs: Sequence[str] = ()) -> None:
        if isinstance(needs, str):
            raise TypeError(f"`needs` is a list, such as [{needs!r}]")
        self.id = id
        self.label = label or id
        self.version = version
        self.needs = list(needs)
        self.handlers: dict[str, Callable[..., Any]] = {}

    def provider(self, function: OnPlan) -> OnPlan:
        """Writes summaries. An error, empty text or text over the budget hands over to the built-in summariser."""
        return self._add("provider", function)

    def hook(self, function: OnCompact) -> OnCompact:
        """Has a say before each compaction. None proceeds."""
        return self._add("hook", function)

    def on_session_start(self, function: OnStart) -> OnStart:
        """A transcript begins."""
        return self._add("on_session_start", function)

    def on_before_prompt_build(self, function: OnEntries) -> OnEntries:
        """A turn is about to go to the model, with these new entries."""
        return self._add("on_before_prompt_build", function)

    def on_turn_end(self, function: OnEntries) -> OnEntries:
        """The model gave its final answer; these are the turn's entries that are still live."""
        return self._add("on_turn_end", function)

    def on_after_compaction(self, function: OnCompacted) -> OnCompacted:
        """A compaction was stored."""
        return self._add("on_after_compaction", function)

    def on_before_reset(self, function: OnEntries) -> OnEntries:
        """The transcript is about to be replaced; these are its live entries."""
        return self._add("on_before_reset", function)

    def exports(self) -> set[str]:
        """The interfaces that the component exports, beside `about`."""
        return {"extension" if name.startswith("on_") else name for name in self.handlers}

    def _add(self, name: str, function: Handler) -> Handler:
        if name in self.handlers:
            raise TypeError(f"`@plugin.{name}` is used twice; a plugin has one of each")
        self.handlers[name] = function
        return function


def load() -> Plugin:
    """The author's plugin."""
    plugin = getattr(importlib.import_module("plugin"), "plugin", None)
    if not isinstance(plugin, Plugin):
        raise TypeError('plugin.py must define `plugin = Plugin("its-id")`')
    return plugin
