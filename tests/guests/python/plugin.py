"""Several plugins in one component, since each takes long to compile. The tests put the imported ones beside it.

The compaction's instructions name an act; with none, the scaffolds answer.
"""

import datetime
import json
import random
import time
from dataclasses import asdict

from extension.plugin import remind
from handoff.plugin import summarize as handoff
from hook.plugin import before_compact as pin
from provider.plugin import summarize as list_said
from tersely_sdk import (
    Cancel,
    CustomMessage,
    Declined,
    Denied,
    Plugin,
    Prompt,
    Summary,
    Supply,
    history,
    http,
    model,
    settings,
    workspace,
)

plugin = Plugin("python", needs=["model", "history", "workspace:write"])


def explode(_plan):
    raise ValueError("no such luck")


def late_import(_plan):
    from fractions import Fraction

    return f"{Fraction(2, 4)} {datetime.datetime.strptime('1999', '%Y').year}"


def decline(_plan):
    raise Declined("not today")


def imports(plan):
    print("a line for", "the log")
    workspace.write("note.md", "café")
    reply = http.fetch(settings()["url"], method="POST", headers={"x-probe": "1"}, body="café")
    found = history.read(hit.entry_id for hit in history.search("tabs", 1))
    details = {
        "model": model.complete(Prompt(user="ping", max_tokens=5)).text,
        "all": [answer.text for answer in model.complete_all([Prompt(user="ping", max_tokens=5)] * 2)],
        "history": [[entry.origin, entry.text] for entry in found],
        "files": [workspace.read("note.md"), workspace.read("absent.md")],
        "http": [reply.status, reply.json()],
    }
    return Summary(json.dumps(details), {"entries": len(plan.entries)})


def denials(_plan):
    try:
        return str(history.search("tabs"))
    except Denied as error:
        [answer] = model.complete_all([Prompt(user="ping", max_tokens=5)])
        return f"{error}\n{type(answer).__name__}: {answer}"


def echo(plan):
    entries = [
        [e.role, e.origin, e.text, [asdict(call) for call in e.tool_calls], e.tool_call_id] for e in plan.entries[:4]
    ]
    return json.dumps([entries, plan.reason, plan.identifier_policy, plan.session.key])


ACTS = {
    "throw": explode,
    "decline": decline,
    "wrong-type": lambda _: 42,
    "half-a-character": lambda _: "half \ud83d",
    "random": lambda _: str(random.random()),
    "sleep": lambda _: time.sleep(3600),
    "spin": lambda _: sum(iter(int, 1)),
    "file": lambda _: open("plugin.py").read(),  # noqa: SIM115
    "late-import": late_import,
    "imports": imports,
    "denials": denials,
    "echo": echo,
    "handoff": handoff,
}


@plugin.provider
def summarize(plan):
    return next((ACTS[act] for act in plan.instructions if act in ACTS), list_said)(plan)


@plugin.hook
def before_compact(plan):
    if "cancel" in plan.instructions:
        return Cancel("not now")
    if "supply" in plan.instructions:
        return Supply(Summary("the hook's own", {"by": "hook"}))
    return pin(plan)


plugin.on_after_compaction(remind)
plugin.on_session_start(lambda session: [CustomMessage(f"Welcome to {session.key}", display=True)])
