"""Write Tersely plugins in Python. In `plugin.py`:

    from tersely_sdk import Plan, Plugin

    plugin = Plugin("requests")

    @plugin.provider
    def summarize(plan: Plan) -> str:
        return "\\n".join(entry.text for entry in plan.entries if entry.origin == "person")

Each call gets a fresh instance, so nothing lasts between calls except `set_state`.
`tersely_sdk.testing` runs a plugin's logic with no WebAssembly.
"""

from ._imports import clip, count_tokens, history, http, log, model, set_state, settings, state, workspace
from ._plugin import Plugin
from ._types import (
    Cancel,
    Compacted,
    Completion,
    CustomMessage,
    Decision,
    Declined,
    Denied,
    Entry,
    Failed,
    Hit,
    Plan,
    PluginError,
    Proceed,
    Prompt,
    Request,
    Response,
    Session,
    Summary,
    Supply,
    ToolCall,
)

__all__ = [
    "Cancel",
    "Compacted",
    "Completion",
    "CustomMessage",
    "Decision",
    "Declined",
    "Denied",
    "Entry",
    "Failed",
    "Hit",
    "Plan",
    "Plugin",
    "PluginError",
    "Proceed",
    "Prompt",
    "Request",
    "Response",
    "Session",
    "Summary",
    "Supply",
    "ToolCall",
    "clip",
    "count_tokens",
    "history",
    "http",
    "log",
    "model",
    "set_state",
    "settings",
    "state",
    "workspace",
]
