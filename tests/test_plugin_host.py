"""Plugins in the real daemon, and the commands that install and check them."""

import hashlib
import json
import os
import queue
import re
import resource
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import assistant, call, config, conversation, result, user
from support.daemon import BINARY, DEADLINE, ROOT, Tersely
from support.mock import Reply
from support.toolchains import TOOLS


@pytest.fixture(scope="session")
def compiled(tmp_path_factory, guests):
    first = Tersely(tmp_path_factory.mktemp("home"))
    for plugin in ("digest", guests / "unruly.wasm", guests / "todo-list.wasm"):
        first.run("plugin", "inspect", plugin)
    return first.home / "cache"


@pytest.fixture
def unruly(tersely, guests):
    """Installs the test guest, and gives the path of its file."""
    tersely.run("plugin", "install", guests / "unruly.wasm")
    return tersely.home / "plugins/unruly.wasm"


def plugins(acts=None, **settings):
    return {"plugins": {"entries": {"unruly": {"config": acts or {}, **settings}}}}


def filled(tersely, key="agent:main:main"):
    session = tersely.session(key)
    session.append(conversation(10))
    return session


def report(tersely, plugin="unruly"):
    return next((each for each in tersely.get("/v1/plugins")["plugins"] if each["id"] == plugin), None)


def logged(tersely):
    return [line["message"] for line in report(tersely)["logs"]]


def until(condition):
    """The daemon looks at its files twice a second, and announces no change to a plugin."""
    deadline = time.monotonic() + DEADLINE
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return value


def test_w7_a_changed_file_is_reloaded_and_a_bad_one_leaves_the_old_running(tersely, unruly):
    session, good = filled(tersely.start()), unruly.read_bytes()

    def account():
        return session.compact(provider="unruly", preview=True)["account"]

    assert account().startswith("An unruly summary")
    unruly.write_bytes(good[:1000])
    assert "not a valid component" in until(lambda: report(tersely)["fault"])["message"]
    assert account().startswith("An unruly summary")
    listed = tersely.run("plugin", "list")
    assert "running an older version" in listed.stdout and "not a valid component" in listed.stderr

    unruly.write_bytes(good.replace(b"An unruly summary", b"A renewed summary"))
    until(lambda: account().startswith("A renewed summary"))
    assert report(tersely)["fault"] is None
    assert sum("not a valid component" in line for line in tersely.log) == 1

    unruly.unlink()
    until(lambda: report(tersely) is None)


def test_w7_a_wrecked_cache_does_not_stop_a_running_daemon(tersely, unruly):
    session = filled(tersely.start())
    for artifact in (tersely.home / "cache/plugins").glob("*.cwasm"):
        artifact.write_bytes(b"junk")
    assert session.compact(provider="unruly")["provider"] == "unruly"


def test_w9_a_denial_names_the_key_and_a_saved_grant_applies_without_a_restart(tersely, unruly, mock):
    acts = {"provider": {"complete": "Sum it up."}}
    session = filled(tersely.start(config(mock, provider="unruly", top=plugins(acts))))
    denied = session.compact(preview=True)
    attempt = next(each for each in denied["attempts"] if each["outcome"] == "failed")
    assert 'add "model" to `plugins.entries.unruly.allow`' in attempt["error"]
    assert denied["provider"] == "summarizeInStages"
    assert not any("Sum it up." in request.text for request in mock.requests)

    granted = config(mock, provider="unruly", top=plugins(acts, allow=["model"]))
    (tersely.home / "config.json5").write_text(json.dumps(granted))
    until(lambda: report(tersely)["allow"] == ["model"])
    mock.reply["s"] = "The model's own words."
    assert session.compact()["account"] == "The model's own words."
    assert report(tersely)["modelTokens"] > 0


def test_state_lasts_through_compactions_and_restarts_and_belongs_to_its_session(tersely, unruly):
    tersely.start(plugins({"provider": "count"}))
    for count in (1, 2, 3):
        assert filled(tersely).compact(provider="unruly")["account"] == f"count {count}"
        tersely.restart()
    assert filled(tersely, "agent:main:other").compact(provider="unruly")["account"] == "count 1"


def test_a_preview_or_a_failure_discards_what_a_plugin_wrote(tersely, unruly, tmp_path):
    workspace, writes = tmp_path / "workspace", ["count", {"write": ["notes/today.md", "Noted."]}]

    def settings(acts):
        agents = {"agents": {"defaults": {"workspace": str(workspace)}}}
        return {**agents, **plugins({"provider": acts}, allow=["workspace:write"])}

    session = filled(tersely.start(settings(writes)))
    assert session.compact(provider="unruly", preview=True)["account"] == "count 1"
    tersely.configure(settings([*writes, "trap"]))
    assert session.compact(provider="unruly")["provider"] != "unruly"
    assert not (workspace / "notes").exists() and session.entries("custom") == []

    tersely.configure(settings(writes))
    assert filled(tersely).compact(provider="unruly")["account"] == "count 1"
    assert (workspace / "notes/today.md").read_text() == "Noted."


def test_history_reaches_compacted_originals_and_no_other_session(tersely, unruly):
    tersely.start(plugins({"provider": [{"say": "Found:"}, {"search": "zeppelin"}]}, allow=["history"]))
    tersely.session("agent:main:other").append([user("Another zeppelin, of another person.")])
    session = tersely.session()
    session.append([user("The zeppelin lands at noon."), assistant("Noted.")])
    assert filled(tersely).compact()["compacted"]
    found = filled(tersely).compact(provider="unruly")["account"]
    assert "lands at noon" in found and "another person" not in found


@pytest.mark.parametrize("reason", ["manual", "threshold", "overflow"])
def test_w6_hooks_run_once_before_and_extensions_once_after(tersely, unruly, mock, reason):
    acts = {"hook": {"say": "Keep the module names."}, "extension": {"say": "Afterwards."}, "on": "after-compaction"}
    session = tersely.start(config(mock, top=plugins(acts))).session()
    if reason == "threshold":
        for turn in range(100):
            session.append(conversation(1, turn))
            session.context()
            if any(line.startswith("hook") for line in logged(tersely)) or "compaction start" in "".join(tersely.log):
                break
    else:
        session.append(conversation(30))
        session.compact() if reason == "manual" else session.context()
    tersely.wait_for_log("compaction complete")

    before, after = [line for line in logged(tersely) if line.startswith("hook") or "after-compaction" in line]
    assert re.fullmatch(rf"hook {reason} [1-9]\d+", before) and after == "extension after-compaction"
    assert "Keep the module names." in mock.to("s")[0].text
    assert [entry["content"] for entry in session.entries("custom_message")] == ["Afterwards."]


@pytest.mark.parametrize(
    "act, outcome",
    [
        ("sleep", "crashed"),
        ("trap", "crashed"),
        ({"supply": {"text": " "}}, "failed"),
        ({"supply": {"text": "word " * 50_000}}, "failed"),
        ({"supply": {"text": "Mine.", "firstKept": "no-such-entry"}}, "failed"),
    ],
    ids=["hangs", "traps", "blank", "too long", "unknown cut"],
)
def test_w6_a_bad_hook_is_skipped_and_reported(tersely, unruly, act, outcome):
    compacted = filled(tersely.start(plugins({"hook": act}, timeoutMs=1000))).compact()
    assert [(each["provider"], each["outcome"]) for each in compacted["attempts"]] == [
        ("unruly", outcome),
        ("digest", "ok"),
    ]


def test_w6_a_hooks_cut_never_parts_a_result_from_its_call(tersely, unruly):
    session = filled(tersely.start())
    last_result = session.entries("message")[-2]["id"]
    tersely.configure(plugins({"hook": {"supply": {"text": "Mine.", "firstKept": last_result}}}))
    assert session.compact()["account"] == "Mine."
    assert [message["role"] for message in session.context()["messages"]] == ["user", "assistant", "tool", "assistant"]


def test_an_extension_hears_each_event_of_a_session(tersely, unruly, mock):
    acts = {"extension": {"say": "It is Tuesday."}, "on": "before-prompt-build"}
    session = tersely.start(config(mock, top=plugins(acts))).session()
    session.turn("Hello.")
    assert "It is Tuesday." in mock.to("m")[0].text
    session.post("reset")
    events = ["session-start", "before-prompt-build", "turn-end", "before-reset"]
    assert logged(tersely)[:4] == [f"extension {event}" for event in events]


def test_w3_other_sessions_are_served_while_a_guest_spins_on_each_core(tersely, unruly, mock):
    acts = {"provider": [{"complete": "About to spin."}, "spin"]}
    tersely.start(config(mock, top=plugins(acts, allow=["model"], cpuMs=600_000)))
    mock.reply["s"] = Reply("Go on.")
    stuck = [filled(tersely, f"agent:main:stuck-{core}") for core in range(min(os.cpu_count(), 16))]
    with ThreadPoolExecutor(len(stuck)) as pool:
        spinning = [pool.submit(session.compact, provider="unruly") for session in stuck]
        try:
            until(lambda: len(mock.to("s")) == len(stuck))
            other = filled(tersely)
            assert other.compact(provider="digest")["compacted"]
            assert other.turn("Still there?")["reply"] == "ok"
            assert not any(each.done() for each in spinning)
        finally:
            assert tersely.stop() == 0


def test_the_example_restores_a_to_do_list(tersely, guests):
    tersely.start().run("plugin", "install", guests / "todo-list.wasm")
    todos = [{"content": "parse", "status": "completed"}, {"content": "print", "status": "pending"}]
    session = tersely.session()
    session.append([user("Plan it."), call("plan", "TodoWrite", todos=todos), result("plan", "Saved.")])
    for _ in range(2):
        filled(tersely).compact()
        assert session.context()["messages"][-1]["content"].endswith("- [x] parse\n- [ ] print")
        tersely.restart()


COMMENTED = """\
// My settings.
{
  gateway: { port: 7500 }, // not the usual one
  plugins: {
    entries: {
      /* for tests */
      unruly: { allow: ['history'], cpuMs: 0x100, },
    },
  },
}
"""


@pytest.mark.parametrize("text", [COMMENTED, "\ufeff" + COMMENTED.replace("\n", "\r\n")], ids=["plain", "windows"])
def test_install_and_remove_change_only_the_grants_in_the_configuration(tersely, guests, tmp_path, text):
    linked = tmp_path / "dotfiles.json5"
    linked.write_bytes(text.encode())
    (tersely.home / "config.json5").symlink_to(linked)
    tersely.run("plugin", "install", guests / "unruly.wasm", "--allow", "model,history", "--allow", "model")
    assert linked.read_bytes().decode() == text.replace("['history']", "['history', \"model\"]")
    tersely.run("plugin", "remove", "unruly")
    assert linked.read_bytes().decode() == text.replace("allow: ['history'], ", "")
    assert [each["id"] for each in tersely.json("plugin", "list")["plugins"]] == ["digest"]


@pytest.mark.parametrize("text", [None, "", "// Nothing yet.", "{}", "{ // None.\n}"])
def test_w9_install_grants_only_what_it_is_told_and_list_shows_it(tersely, guests, text):
    if text is not None:
        tersely.configure(text)
    assert "--allow model,history" in tersely.run("plugin", "install", guests / "unruly.wasm").stderr
    assert tersely.json("plugin", "inspect", "unruly")["allow"] == []
    assert "Updated" in tersely.run("plugin", "install", guests / "unruly.wasm", "--allow", "model").stdout
    listed = tersely.run("plugin", "list").stdout
    assert re.search(r"unruly +0.1.0 +provider, hook, extension +model +0 +0 +lacks history", listed)
    assert re.search(r"digest +0.1.0 +provider +none", listed)
    assert (text or "").strip("{} \n") in (tersely.home / "config.json5").read_text()


def test_w9_a_file_with_an_installed_id_gets_its_grants_only_when_told(tersely, unruly, guests, tmp_path, sample):
    other, installed = tmp_path / "other.wasm", unruly.read_bytes()
    other.write_bytes(installed.replace(b"An unruly summary", b"A namesake's text"))
    tersely.configure(plugins({"provider": {"say": "Configured."}}, allow=["model", "history"]))
    done = tersely.run("compact", sample, "--provider", other)
    assert "A namesake's text" in done.stdout and "not the installed `unruly`" in done.stderr
    assert tersely.json("plugin", "inspect", other)["allow"] == []

    assert "--allow model,history" in tersely.fails("plugin", "install", other, "--allow", "model")
    assert unruly.read_bytes() == installed
    tersely.run("plugin", "install", guests / "unruly.wasm")
    tersely.run("plugin", "install", other, "--allow", "model,history")
    assert "Configured." in tersely.run("compact", sample, "--provider", other).stdout


def test_a_refused_install_changes_nothing(tersely, unruly, guests, tmp_path):
    junk, example = tmp_path / "junk.wasm", guests / "todo-list.wasm"
    junk.write_bytes(unruly.read_bytes()[:1000])
    shutil.move(unruly, unruly.with_name("todo-list.wasm"))
    for arguments, cause in [
        ([junk], f"{junk}: it is not a valid component"),
        ([tmp_path / "gone.wasm"], "No such file"),
        ([guests / "digest.wasm"], "taken by digest (bundled)"),
        ([example, "--sha256", "0" * 64], hashlib.sha256(example.read_bytes()).hexdigest()),
        ([example], "holds another plugin"),
    ]:
        assert cause in tersely.fails("plugin", "install", *arguments, "--allow", "model")
    assert "unknown grant `net`" in tersely.run("plugin", "install", example, "--allow", "net", check=False).stderr
    assert os.listdir(unruly.parent) == ["todo-list.wasm"] and not (tersely.home / "config.json5").exists()

    tersely.run("plugin", "remove", "unruly")
    tersely.run("plugin", "install", example, "--sha256", hashlib.sha256(example.read_bytes()).hexdigest().upper())


def test_remove_refuses_what_is_needed_and_leaves_the_users_own_file(tersely, guests, tmp_path):
    own = shutil.copy(guests / "unruly.wasm", tmp_path)
    tersely.configure({**plugins(path=own), "agents": {"defaults": {"compaction": {"provider": "unruly"}}}})
    for plugin, cause in [("unruly", "configured provider"), ("digest", "part of Tersely"), ("../token", "no plugin")]:
        assert cause in tersely.fails("plugin", "remove", plugin)
    tersely.start(plugins(path=own)).run("plugin", "remove", "unruly")
    assert os.path.exists(own) and report(tersely) is None


def test_w5_inspect_shows_a_crash_and_the_log(tersely, unruly):
    filled(tersely.start(plugins({"provider": [{"print": "last words"}, "trap"]}))).compact(provider="unruly")
    shown = tersely.run("plugin", "inspect", "unruly").stdout
    for part in ["of which 1 failed", "crashed in provider.summarize", "the unruly guest gave up", "print last words"]:
        assert part in shown


def test_the_bundled_and_example_plugins_pass_the_conformance_run(tersely, guests):
    for plugin in ("digest", guests / "todo-list.wasm"):
        assert "passed all" in tersely.run("plugin", "test", plugin).stdout


@pytest.mark.parametrize(
    "acts, problem",
    [
        ({"provider": "echo"}, "the plan's budget is 30"),
        ({"provider": "empty"}, "answered in none"),
        ({"hook": {"pin": ["e1"]}}, 'it pinned "e1"'),
        ({"hook": {"supply": {"text": "Mine.", "firstKept": "x"}}}, 'it cut at "x"'),
        ({"extension": "trap", "on": "before-reset"}, "the unruly guest gave up"),
    ],
)
def test_the_conformance_run_finds_faults(tersely, unruly, acts, problem):
    tersely.configure(plugins(acts))
    done = tersely.run("plugin", "test", "unruly", check=False)
    assert done.returncode == 1 and problem in done.stdout


def test_dev_runs_again_at_each_save_and_outlives_a_broken_build(tersely, tmp_path, sample):
    project, lines = tmp_path / "draft", queue.Queue()
    tersely.run("plugin", "new", project, "--lang", "rust")

    def save(body):
        code = f"impl Provider for P {{ fn summarize(_: Plan) -> Result<Summary> {{ {body} }} }}"
        (project / "next").write_text(f"use tersely_sdk::*; struct P; {code} export!(P: Provider);")
        (project / "next").replace(project / "src/lib.rs")

    def shown(text):
        output = ""
        while text not in output or "Watching" not in output[output.index(text) :]:
            output += lines.get(timeout=300)
        return output

    save('log(Level::Info, "a note"); set_state(&7)?; Ok("First try.".into())')
    command = [BINARY, "plugin", "dev", project, sample]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, env={**tersely.env, **TOOLS}, **options) as dev:
        threading.Thread(target=lambda: [*map(lines.put, dev.stdout)], daemon=True).start()
        try:
            first = shown("First try.")
            assert "summary by draft" in first and "info  a note" in first and "State:\n  7" in first
            save("not Rust")
            shown("the build failed")
            save('panic!("second thoughts")')
            assert "draft crashed" in shown("second thoughts")
        finally:
            dev.terminate()


def test_the_manuals_configuration_is_accepted(tersely):
    manual = (ROOT / "docs/plugin-contract.md").read_text()
    tersely.start(re.search(r"```json5\n(.*?)```", manual, re.DOTALL)[1])
    assert tersely.get("/v1/plugins")["plugins"][0]["id"] == "digest"


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs the limits of another process")
def test_a_load_that_failed_for_want_of_open_files_is_tried_again(tersely, guests, tmp_path):
    path = tmp_path / "unruly.wasm"
    tersely.run("plugin", "install", guests / "todo-list.wasm")
    tersely.start(plugins(path=str(path)))
    assert report(tersely)["fault"]
    limits = resource.prlimit(tersely.process.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(tersely.process.pid, resource.RLIMIT_NOFILE, (3, limits[1]))
    shutil.copy(guests / "unruly.wasm", tmp_path / "draft").replace(path)
    tersely.wait_for_log("unruly.wasm: Too many open files")
    assert report(tersely, "todo-list"), "a folder that cannot be listed keeps its plugins"
    resource.prlimit(tersely.process.pid, resource.RLIMIT_NOFILE, limits)
    until(lambda: report(tersely)["fault"] is None)
