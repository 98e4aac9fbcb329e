"""`tersely compact`."""

import functools
import importlib.util
import json
import re
import signal
import subprocess
import threading

import pytest
from support.chat import assistant, config, conversation, prose, user
from support.daemon import BINARY, ROOT
from support.mock import SUMMARY, Refuse


@pytest.fixture
def chat(tmp_path):
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([{"role": "system", "content": "Be brief."}, *conversation(30)]))
    return path


def test_the_readmes_first_command_needs_no_key_and_no_config(tersely):
    command = re.search(r"^cargo run .*-- (compact \S+)", (ROOT / "README.md").read_text(), re.M)[1]
    printed = tersely.run(*command.split(), cwd=ROOT).stdout
    before, after = (int(n.replace(",", "")) for n in re.search(r"([\d,]+) → ([\d,]+) tokens", printed).groups())
    assert after < before / 5 and "summary by digest" in printed
    for needed in ("Never edit a migration that already exists.", "410 Gone", "dead end", "tests/test_gone.py"):
        assert needed in printed
    assert [path.name for path in tersely.home.iterdir()] == ["cache"]


def test_every_corpus_file_fits_its_budget_in_a_shape_that_a_strict_model_accepts(tersely, shared):
    spec = importlib.util.spec_from_file_location("strict_model", shared / "tools/strict_model.py")
    strict = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(strict)
    paths = [path for kind in ("pi", "claude-code", "codex") for path in (shared / "corpus" / kind).iterdir()]
    assert paths
    for path in paths:
        messages = json.loads(tersely.run("compact", path, "--budget", 24000, "--to", "openai").stdout)
        assert strict.shape_error(messages) is None, path
        assert sum(map(strict.tokens_of, messages)) <= 24000, path


def test_a_budget_keeps_the_instructions_and_the_newest_messages_as_they_were(tersely, chat):
    original = json.loads(chat.read_text())
    with chat.open() as stdin:
        messages = json.loads(tersely.run("compact", "-", "--budget", 6000, "--to", "openai", stdin=stdin).stdout)
    kept = len(messages) - 2
    assert messages[0] == original[0] and "<summary>" in messages[1]["content"]
    assert kept > 0 and messages[2:] == original[-kept:]
    anthropic = json.loads(tersely.run("compact", chat, "--budget", 6000, "--to", "anthropic").stdout)
    assert "Be brief." in json.dumps(anthropic["system"]) and anthropic["messages"][0]["role"] == "user"


def test_a_file_that_fits_is_left_as_it_is(tersely, chat):
    assert tersely.json("compact", chat, "--budget", 100_000)["compacted"] is False
    printed = tersely.run("compact", chat, "--budget", 100_000, "--to", "openai").stdout
    assert json.loads(printed) == json.loads(chat.read_text())


def test_jsonl_holds_the_originals_and_is_compacted_from_them_again(tersely, chat, tmp_path):
    written = tmp_path / "out.jsonl"
    written.write_text(tersely.run("compact", chat, "--budget", 6000, "--to", "jsonl").stdout)
    kinds = [json.loads(line)["type"] for line in written.read_text().splitlines()]
    assert kinds == ["session", *["message"] * 121, "compaction"]
    assert tersely.json("compact", written)["summary"] == tersely.json("compact", chat)["summary"]


def test_the_daemon_compacts_the_same_history_the_same_way(tersely, chat):
    def without_ids(value):
        """Also without the day, which only the daemon knows."""
        return re.sub(r"All on [\d-]+:\\n| \(\d{4}-[\d-]+\)", "", re.sub(r"\b[em](?=\d+\b)", "ID", json.dumps(value)))

    session = tersely.start().session()
    session.append(json.loads(chat.read_text()))
    from_file = tersely.json("compact", chat)
    preview = session.compact(preview=True)
    assert without_ids(preview["summary"]) == without_ids(from_file["summary"])
    assert preview["tokensBefore"] == from_file["tokensBefore"]
    fitted = json.loads(tersely.run("compact", chat, "--budget", 12000, "--to", "openai").stdout)
    assert without_ids(session.context(budget=12000)["messages"]) == without_ids(fitted)


def test_the_model_summarises_with_the_focus_text(tersely, chat, mock):
    tersely.configure(config(mock))
    result = tersely.json("compact", chat, "--focus", "dwell on module 7")
    assert result["provider"] == "summarizeInStages" and result["summary"].startswith(SUMMARY.strip())
    assert all("dwell on module 7" in request.text and not request.tools for request in mock.requests)


@pytest.mark.parametrize(("act", "outcome"), [("trap", "crashed"), ("spin", "crashed"), ("empty", "failed")])
def test_w4_a_provider_that_traps_hangs_or_returns_nothing_falls_back(tersely, chat, mock, guests, act, outcome):
    plugin = {"config": {"provider": act}, "cpuMs": 300}
    tersely.configure(config(mock, top={"plugins": {"entries": {"unruly": plugin}}}))
    done = tersely.run("compact", chat, "--provider", guests / "unruly.wasm", "--json")
    result = json.loads(done.stdout)
    tried = [(attempt["provider"], attempt["outcome"]) for attempt in result["attempts"]]
    assert tried == [("unruly", outcome), ("summarizeInStages", "ok")]
    assert result["provider"] == "summarizeInStages" and f"unruly {outcome}" in done.stderr


def test_f03_a_failing_model_is_an_error_unless_a_budget_must_be_met(tersely, chat, mock):
    tersely.configure(config(mock))
    mock.reply["s"] = Refuse(401, "bad key")
    assert "bad key" in tersely.fails("compact", chat)
    result = tersely.json("compact", chat, "--budget", 6000)
    assert (result["provider"], result["standIn"]) == ("digest", True)


def test_f07_an_interrupt_starts_no_fallback(tersely, chat, mock):
    tersely.configure(config(mock))
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(60) and SUMMARY
    command = [BINARY, "compact", chat, "--budget", "6000"]
    # A shell's background jobs ignore the signal, and pass that on.
    heed = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    with subprocess.Popen(command, env=tersely.env, stdout=subprocess.PIPE, preexec_fn=heed) as process:
        mock.wait_for(lambda request: request.model == "s")
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == b"" and process.wait() != 0
    release.set()


def test_f27_any_script_and_stray_escapes_come_through_as_valid_json(tersely, tmp_path):
    messages = [user("漢" * 10_000), assistant("🦀" * 3000), user("nul \0 line \u2028 lone \ud83d \x1b[2J")]
    path = tmp_path / "chat.json"
    path.write_text(json.dumps([*messages, assistant("好"), user("👍🏽" * 4000)]))
    assert 20_000 < tersely.json("compact", path)["tokensBefore"] < 60_000
    for budget in range(2000, 2004):
        fitted = json.loads(tersely.run("compact", path, "--budget", budget, "--to", "openai").stdout)
        assert "nul \0 line \u2028 lone \ufffd" in fitted[0]["content"] and "trimmed" in fitted[-1]["content"]
    assert "\x1b" not in tersely.run("compact", path).stdout


def test_a_torn_line_is_named_and_the_rest_is_read(tersely, sample, tmp_path):
    lines = sample.read_text().splitlines()
    lines[9] = lines[9][:50]
    path = tmp_path / "torn.jsonl"
    path.write_text(text := "\n".join(lines))
    done = tersely.run("compact", path)
    assert "line 10" in done.stderr and "410 Gone" in done.stdout and path.read_text() == text


@pytest.mark.parametrize(
    ("content", "arguments", "cause"),
    [
        ("", [], "empty"),
        ('{"hello": 1}', [], "format"),
        (None, ["--budget", "50"], "needs a budget of about"),
        (None, ["--provider", "nobody"], "nobody"),
        (None, ["--provider", "chat.json"], "component"),
        (None, ["--model", "nowhere/x"], "nowhere"),
        (None, ["--provider", "summarizeInStages"], "no model"),
        (json.dumps([{"role": "system", "content": prose(3000)}, user("Hi")]), ["--budget", "2000"], "instructions"),
    ],
    ids=["empty", "format", "budget", "provider", "component", "model", "no-model", "instructions"],
)
def test_bad_input_gets_the_cause_and_the_next_step(tersely, chat, content, arguments, cause):
    if content is not None:
        chat.write_text(content)
    message = tersely.fails("compact", chat, *arguments, cwd=chat.parent)
    assert cause in message and len(message.splitlines()) == 2


def test_eval_compares_providers_with_and_without_the_record(tersely, sample, mock):
    tersely.configure(config(mock))
    arguments = ["eval", sample, "--window", 16000, "--provider", "digest", "--provider", "summarizeInStages"]
    digest, bare_digest, model, bare_model = tersely.json(*arguments)["results"]
    assert [line["record"] for line in (digest, bare_digest)] == [True, False]
    assert digest["compactions"] > 2 and digest["failedRequests"] == 0
    for kind in ("names", "userLines"):
        assert model[kind]["lost"] < bare_model[kind]["lost"] / 2 and bare_model[kind]["examples"]
    assert digest["notes"]["lost"] < model["notes"]["lost"] and digest["billedTokens"] < model["billedTokens"]
    table = tersely.run("eval", sample, "--window", 8000).stdout
    assert "NAMES LOST" in table and "for example" in table and "literal recall" in table
