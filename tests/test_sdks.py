"""Plugins in each language, scaffolded and built outside the checkout, at work in the real daemon."""

import functools
import json
import re
import shutil

import pytest
from support.chat import assistant, call, config, conversation, result, user
from support.daemon import ROOT, Tersely
from support.toolchains import TOOLS, shell

KINDS = ["provider", "hook", "extension"]
every_language = pytest.mark.parametrize("language", ["rust", "python", "js", "c"])
python_and_js = pytest.mark.parametrize("language", ["python", "js"])

RULE = "Remember to use tabs in every café file."
OPENING = [user(RULE), call("c1", path="a.rs"), result("c1", "fn a() {}"), assistant("Noted.")]


class Workshop:
    """Builds each project once. Its cache is shared, so each is compiled once too."""

    def __init__(self, folder):
        self.folder, self.tersely = folder, Tersely(folder / "home")
        self.tersely.env |= TOOLS
        self.build = functools.cache(self._build)

    def _build(self, project):
        self.tersely.run("plugin", "build", project)
        report = self.tersely.json("plugin", "inspect", project / "plugin.wasm")
        return {**report, "path": str(project / "plugin.wasm")}

    def scaffold(self, language, kind):
        project = self.folder / language / kind
        if not project.exists():
            self.tersely.run("plugin", "new", project, "--lang", language, "--kind", kind)
        return project

    def example(self, name, into="examples"):
        project = self.folder / into / name
        if not project.exists():
            shutil.copytree(ROOT / "plugins" / name, project, ignore=shutil.ignore_patterns(".*", "node_modules"))
        return project

    def combined(self, language):
        """The three scaffolds and the acts of tests/guests, in one component."""
        for kind in KINDS:
            self.scaffold(language, kind)
        if language == "python":
            self.example("handoff", into="python")
        shutil.copytree(ROOT / "tests/guests" / language, self.folder / language, dirs_exist_ok=True)
        return self.build(self.folder / language)

    def plugin(self, language, kind):
        return self.combined(language) if language == "python" else self.build(self.scaffold(language, kind))


@pytest.fixture(scope="module")
def workshop(tmp_path_factory):
    return Workshop(tmp_path_factory.mktemp("workshop"))


@pytest.fixture
def serve(tersely, workshop, mock):
    """Starts the daemon with one plugin, and gives a session with a history."""

    def serve(plugin, compaction=None, turns=10, **settings):
        shutil.rmtree(tersely.home / "cache")
        (tersely.home / "cache").symlink_to(workshop.tersely.home / "cache")
        provider = plugin["id"] if "provider" in plugin["exports"] else "digest"
        entries = {plugin["id"]: {"path": plugin["path"], **settings}}
        tersely.start(config(mock, top={"plugins": {"entries": entries}}, provider=provider, **(compaction or {})))
        session = tersely.session()
        session.append(OPENING + conversation(turns))
        return session

    return serve


def answer(session, act):
    done = session.compact(instructions=act, preview=True)
    assert all(attempt["outcome"] == "ok" for attempt in done["attempts"]), done["attempts"]
    return done["account"]


def failure(session, act):
    done = session.compact(instructions=act, preview=True)
    assert done["provider"] == "summarizeInStages"
    [failed] = [attempt for attempt in done["attempts"] if attempt["outcome"] != "ok"]
    return failed


def pinned(session):
    entries = {entry["id"]: entry for entry in session.history()}
    pins = [entry for entry in entries.values() if "pinned" in json.dumps(entry.get("data"))]
    return [json.dumps(entries[pin["data"]["entryId"]], ensure_ascii=False) for pin in pins]


@every_language
@pytest.mark.parametrize("kind", KINDS)
def test_a_scaffold_passes_the_unit_tests_that_its_readme_names(workshop, language, kind):
    project = workshop.scaffold(language, kind)
    [command] = re.findall(r"unit tests with `(.+?)`", (project / "README.md").read_text())
    # The checkout's tools stand in for the project's own; the tutorial's test installs them for real.
    setup = "mkdir -p node_modules && ln -s ../.tersely/sdk node_modules/tersely-sdk\n" if language == "js" else ""
    assert re.search(r"1 passed|pass 1|^ok$", shell(setup + command.removeprefix(".venv/bin/"), project), re.MULTILINE)


@every_language
@pytest.mark.parametrize("kind", KINDS)
def test_a_scaffold_exports_only_its_kind_and_conforms(workshop, language, kind):
    plugin = workshop.plugin(language, kind)
    assert plugin["exports"] == (KINDS if language == "python" else [kind])
    workshop.tersely.run("plugin", "test", plugin["path"])


@every_language
def test_w2_a_provider_compacts_a_session_twice(workshop, serve, language):
    plugin = workshop.plugin(language, "provider")
    session = serve(plugin)
    assert session.compact()["provider"] == plugin["id"]
    session.append(conversation(3, start=10, words=20))
    second = session.compact()
    assert second["compacted"] and second["provider"] == plugin["id"]
    assert re.search(r"- user: Request 9:.*- user: Request 12:", second["account"], re.DOTALL)


@every_language
def test_a_hook_pins_an_entry(workshop, serve, language):
    session = serve(workshop.plugin(language, "hook"))
    assert session.compact()["compacted"]
    [pin] = pinned(session)
    assert RULE in pin


@every_language
def test_an_extension_adds_messages_and_its_state_outlasts_a_restart(workshop, serve, tersely, language):
    session = serve(workshop.plugin(language, "extension"))
    session.compact()
    tersely.restart()
    session.append(conversation(3, start=10))
    session.compact()
    assert "Compaction 2 is done" in json.dumps(session.context()["messages"])


@python_and_js
def test_values_cross_the_boundary_whole(workshop, serve, language):
    session = serve(workshop.combined(language))
    calls = [{"id": "c1", "name": "read", "arguments": '{"path": "a.rs"}'}]
    entries, *rest = json.loads(answer(session, "echo"))
    assert [entry for entry in entries if entry[1] != "harness"][:3] == [
        ["user", "person", RULE, [], None],
        ["assistant", "model", "", calls, None],
        ["tool", "tool", "fn a() {}", [], "c1"],
    ]
    assert rest == ["manual", "strict", session.key]
    assert answer(session, "half-a-character") in ("half ?", "half \ufffd")
    assert f"Welcome to {session.key}" in json.dumps(session.entries("custom_message"))


@python_and_js
def test_every_import_answers(workshop, serve, tersely, mock, language):
    mock.reply["s"], mock.pages["/page"] = "pong", {"drink": "thé"}
    allow = ["model", "history", "workspace", "workspace:write", mock.url.replace("//", "")]
    session = serve(workshop.combined(language), allow=allow, config={"url": f"{mock.url}/page"})
    assert json.loads(session.compact(instructions="imports")["account"]) == {
        "model": "pong",
        "all": ["pong", "pong"],
        "history": [["person", RULE]],
        "files": ["café", None],
        "http": [200, {"drink": "thé"}],
    }
    [sent] = [request for request in mock.others if request.path == "/page"]
    assert (sent.raw.decode(), sent.headers["x-probe"]) == ("café", "1")
    assert re.search(r'"entries": \d+', json.dumps(session.entries("compaction")))
    assert "a line for the log" in tersely.run("plugin", "inspect", language).stdout


@python_and_js
def test_w2_w9_an_import_without_its_grant_raises_denied(workshop, serve, language):
    search, complete_all = answer(serve(workshop.combined(language)), "denials").split("\nDenied: ")
    assert "`history`" in search and "`model`" in complete_all
    assert f"plugins.entries.{language}.allow" in search


@python_and_js
def test_a_hook_cancels_or_supplies(workshop, serve, language):
    session = serve(workshop.combined(language))
    cancelled = session.compact(instructions="cancel")
    assert not cancelled["compacted"] and "not now" in cancelled["reason"]
    assert answer(session, "supply") == "the hook's own"


@python_and_js
def test_w5_an_exception_is_a_typed_error_with_the_authors_own_lines(workshop, serve, language):
    session = serve(workshop.combined(language))
    [source] = (ROOT / "tests/guests" / language).glob("plugin.*")
    line = next(n for n, text in enumerate(source.read_text().splitlines(), 1) if "no such luck" in text)
    frame = (
        f'"plugin.py", line {line}, in explode\n    raise' if language == "python" else f"explode (plugin.ts:{line})"
    )

    thrown = failure(session, "throw")
    assert thrown["outcome"] == "failed"
    assert re.match(rf"plugin `{language}` failed in \S*summarize\S*: \w+Error: no such luck\n", thrown["error"])
    assert frame in thrown["error"] and "tersely_sdk" not in thrown["error"]
    assert failure(session, "decline")["outcome"] == "declined"
    assert "TypeError" in failure(session, "wrong-type")["error"]


@pytest.mark.parametrize(
    ("language", "act", "limit"),
    [("python", "sleep", "timeoutMs"), ("python", "spin", "cpuMs"), ("js", "spin", "cpuMs")],
)
def test_w3_a_sleep_or_a_spin_ends_by_the_deadline(workshop, serve, language, act, limit):
    session = serve(workshop.combined(language), **{limit: 1500})
    stopped = failure(session, act)
    assert stopped["outcome"] == "crashed" and f"plugins.entries.{language}.{limit}" in stopped["hint"]
    assert "- user: Request 9" in answer(session, "nothing special")


@python_and_js
def test_the_snapshot_does_not_freeze_random_numbers(workshop, serve, language):
    session = serve(workshop.combined(language))
    numbers = {float(answer(session, "random")) for _ in range(8)}
    assert len(numbers) == 8 and all(0 <= number < 1 for number in numbers)


def test_python_finds_late_imports_and_no_files(workshop, serve):
    session = serve(workshop.combined("python"))
    assert answer(session, "late-import") == "1/2 1999"
    assert "FileNotFoundError" in failure(session, "file")["error"]


def test_js_explains_an_async_function(workshop, serve):
    assert "remove `async`" in failure(serve(workshop.combined("js")), "async")["error"]


def test_the_handoff_example_reads_a_long_history_in_chunks_that_fit(workshop, serve, mock):
    mock.reply["s"] = lambda request: "The handoff." if "Sum up." in request.system else "Some notes."
    session = serve(workshop.combined("python"), turns=60, allow=["model"], config={"template": "Sum up."})
    assert answer(session, "handoff") == "The handoff."
    *chunks, final = mock.to("s")
    assert len(chunks) > 2 and mock.overflows == 0
    assert all(any(f"Request {n}:" in chunk.text for chunk in chunks) for n in range(60))
    assert final.text.count("Some notes.") == len(chunks)


def test_the_house_rules_example_defers_in_mid_task_but_not_for_ever(workshop, serve, tersely):
    plugin = workshop.build(workshop.example("house-rules"))
    session = serve(plugin, {"threshold": 3000}, turns=8, config={"maxDeferrals": 1})
    session.append([user("Now the next module."), call("c2", path="b.rs"), result("c2", "fn b() {}")])
    session.context()
    tersely.wait_for_log("compaction complete")
    assert session.entries("compaction") == []

    # A restart ends the pause after a cancel, and the count must outlast it.
    tersely.restart()
    session.context()
    tersely.wait_for_log("compaction complete")
    [pin] = pinned(session)
    assert RULE in pin and len(session.entries("compaction")) == 1
