"""The app that componentize-py builds: it finds each export here by its class name."""

import functools
import importlib
import io
import sys
from collections.abc import Callable
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

from componentize_py_types import Err
from wit_world.imports import types

from . import _imports, _plugin, _snapshot
from ._bindings import ERRORS, Imports, checked, optional, string
from ._report import report
from ._types import Cancel, Compacted, CustomMessage, Level, Plan, Proceed, Session, Summary, Supply

EVENTS = {
    "Event_SessionStart": "on_session_start",
    "Event_BeforePromptBuild": "on_before_prompt_build",
    "Event_TurnEnd": "on_turn_end",
    "Event_AfterCompaction": "on_after_compaction",
    "Event_BeforeReset": "on_before_reset",
}

plugin = _plugin.load()
project = Path(str(sys.modules["plugin"].__file__)).parent
_snapshot.prepare(project)

# Bindings exist only for what the plugin exports.
wit: dict[str, Any] = {
    name: importlib.import_module(f"wit_world.exports.{name}") for name in ["about", *plugin.exports()]
}
if "extension" in wit:
    wit["extension"].Compacted = Compacted
manifest = wit["about"].Manifest(
    string(plugin.id), string(plugin.label), string(plugin.version), [string(need) for need in plugin.needs]
)

# Last, since an import that is called while the snapshot is made would trap.
_imports.backends.append(Imports())


class _Log(io.StringIO):
    """Makes a line of the plugin's log of what `print` and `logging` write."""

    def __init__(self, level: Level) -> None:
        super().__init__()
        self.level = level

    def write(self, text: str) -> int:
        written = super().write(text)
        if text.endswith("\n"):
            self.flush()
        return written

    def flush(self) -> None:
        if self.tell():
            _imports.log(self.getvalue().removesuffix("\n"), self.level)
            self.seek(0)
            self.truncate()


stdout, stderr = _Log("info"), _Log("warn")


def _lower_error(error: BaseException) -> Any:
    for case, kind in ERRORS.items():
        if isinstance(error, kind):
            return case(string(str(error)))
    cause, text = f"{type(error).__name__}: {error}", report(error, project)
    # The cause comes first too, so that it survives where only one line is shown.
    return types.Error_Failed(string(text if text == cause else f"{cause}\n{text}"))


def _export(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def guarded(*arguments: Any) -> Any:
        try:
            with redirect_stdout(stdout), redirect_stderr(stderr):
                return function(*arguments)
        except BaseException as error:
            failure = _lower_error(error)
        finally:
            stdout.flush()
            stderr.flush()
        raise Err(failure)

    return guarded


def _summary(value: object) -> Any:
    if isinstance(value, str):
        value = Summary(value)
    if not isinstance(value, Summary):
        raise TypeError(f"a summary is a str or a Summary, not {type(value).__name__}")
    return types.Summary(string(value.text), None if value.details is None else _imports.to_json(value.details))


class About:
    def describe(self) -> Any:
        return manifest


class Provider:
    @_export
    def summarize(self, plan: Plan) -> Any:
        return _summary(plugin.handlers["provider"](plan))


class Hook:
    @_export
    def session_before_compact(self, plan: Plan) -> Any:
        hook = wit["hook"]
        match plugin.handlers["hook"](plan):
            case None:
                return hook.Decision_Proceed(hook.Advice(None, []))
            case Proceed(instructions=instructions, pins=pins):
                return hook.Decision_Proceed(hook.Advice(optional(instructions), [string(pin) for pin in pins]))
            case Cancel(reason):
                return hook.Decision_Cancel(string(reason))
            case Supply(summary, first_kept):
                return hook.Decision_Supply(hook.Replacement(_summary(summary), optional(first_kept)))
            case other:
                raise TypeError(f"a hook returns Proceed, Cancel, Supply or None, not {type(other).__name__}")


class Extension:
    @_export
    def on_event(self, session: Session, event: Any) -> Any:
        handler = plugin.handlers.get(EVENTS[type(event).__name__])
        messages = handler(session, *vars(event).values()) if handler else None
        lower = wit["extension"].CustomMessage
        return [lower(string(checked(each, CustomMessage).text), bool(each.display)) for each in messages or ()]
