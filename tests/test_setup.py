"""`tersely setup`."""

import json
import resource
import shutil
import socket
import subprocess
import tomllib
from functools import partial

import pytest
from support.agents import FACT, free_port, last_result, searching
from support.daemon import BINARY

CLAUDE, STATE, CODEX = ".claude/settings.json", ".claude.json", ".codex/config.toml"
PRETTY = '{\n    "model": "opus",\n    "env": {},\n    "permissions": {\n        "allow": ["Read"]\n    }\n}\n'
OWN_SERVER = """\
model_context_window = 400_000

# Above.
[mcp_servers.tersely]
command = 'mine'  # Beside.
# Inside.
[mcp_servers.tersely.env]
A = "1"

[features]
plugins = false
"""
SCRIPT = ".config/opencode/plugins/tersely.js"
TOML = (
    '# Mine.\nmodel = "gpt"  # for now\nmodel_context_window = 400000 # more\n\n[mcp_servers.docs]\ncommand = "docs"\n'
)


@pytest.fixture
def home(tersely, tmp_path):
    home = tmp_path / "user"
    for folder in (".claude", ".codex"):
        (home / folder).mkdir(parents=True)
    tersely.env = {"HOME": str(home), "TERSELY_HOME": str(tersely.home)}
    tersely.configure({"gateway": {"port": free_port()}})
    return home


def contents(home):
    return {str(file.relative_to(home)): file.read_bytes() for file in home.rglob("*") if file.is_file()}


@pytest.mark.parametrize(("agent", "ask"), [("claude", "-p"), ("codex", "exec")])
def test_an_agent_that_is_set_up_needs_no_wrapper_and_no_daemon(desk_for, agent, ask):
    desk = desk_for(agent)
    desk.configure(gateway={"port": free_port()})
    desk.tersely.run("setup", agent)
    desk.run_alone(ask, "Their harbour code is secret.")
    for run in (desk.run_alone, desk.run):
        run(ask, FACT, steps=[searching(agent), "Found."])
        assert FACT in last_result(desk.model.turns[-1]) and "secret" not in desk.model.turns[-1].text
    assert len(desk.sessions()) == 3
    token = (desk.tersely.home / "token").read_bytes()
    assert not any(token in text for text in contents(desk.home).values())


@pytest.mark.parametrize(
    ("agent", "files"),
    [
        *((agent, {}) for agent in ("claude", "codex", "pi", "opencode")),
        ("claude", {CLAUDE: PRETTY, STATE: '{"numStartups": 3, "mcpServers": {"docs": {"command": "docs"}}}'}),
        ("claude", {CLAUDE: "\ufeff" + PRETTY.replace("\n", "\r\n"), STATE: "{}"}),
        ("claude", {CLAUDE: '{"env": {"DISABLE_AUTO_COMPACT": "1"}, "permissions": {"allow": ["mcp__tersely"]}}'}),
        ("claude", {CLAUDE: '{\n\t"env": {\n\t\t"ANTHROPIC_BASE_URL": "https://api.anthropic.com"\n\t}\n}'}),
        ("claude", {CLAUDE: '{"hooks": {"UserPromptSubmit": [{"hooks": []}]}, "env": {"NO_PROXY": "é.test"}}'}),
        ("claude", {CLAUDE: '{"hooks": {"UserPromptSubmit": []}, "permissions": {"allow": []}}'}),
        ("codex", {CODEX: TOML}),
        ("codex", {CODEX: OWN_SERVER, ".codex/.env": "A=1"}),
        ("codex", {CODEX: "\ufeff" + TOML.replace("\n", "\r\n")}),
        ("codex", {CODEX: "# Only tables.\n[features]\nplugins = false"}),
        ("codex", {CODEX: 'mcp_servers = { docs = { command = "docs" } }\n'}),
    ],
)
def test_twice_is_harmless_and_undo_gives_the_same_bytes(tersely, home, agent, files):
    for name, text in files.items():
        (home / name).write_bytes(text.encode())
    before = contents(home)
    preview = tersely.run("setup", agent, "--dry-run").stdout
    assert contents(home) == before

    shown = tersely.run("setup", agent).stdout
    after = contents(home)
    assert shown.splitlines()[:-1] == preview.splitlines()[:-1]
    changed = [name for name in after if after[name] != before.get(name)]
    assert changed and all(str(home / name) in shown for name in changed)
    for name in (name for name in files if "\r\n" in files[name]):
        assert after[name].startswith("\ufeff".encode()) and b"\n" not in after[name].replace(b"\r\n", b"")

    assert "already" in tersely.run("setup", agent).stdout and contents(home) == after
    tersely.run("setup", agent, "--undo")
    assert contents(home) == before
    assert "no set-up" in tersely.run("setup", agent, "--undo").stdout


def test_undo_keeps_what_the_user_has_changed_since(tersely, home):
    tersely.run("setup", "claude")
    settings = json.loads((home / CLAUDE).read_text())
    settings["env"] |= {"ANTHROPIC_BASE_URL": "https://gateway.test", "COLOUR": "teal"}
    settings["permissions"]["allow"].append("Read")
    (home / CLAUDE).write_text(json.dumps(settings))
    assert "yours stays: env.ANTHROPIC_BASE_URL" in tersely.run("setup", "claude", "--undo").stderr
    assert json.loads((home / CLAUDE).read_text()) == {
        "env": {"ANTHROPIC_BASE_URL": "https://gateway.test", "COLOUR": "teal"},
        "permissions": {"allow": ["Read"]},
    }

    tersely.run("setup", "codex")
    (home / CODEX).write_text(f"# Mine.\n{(home / CODEX).read_text()}\n[features]\nplugins = false\n")
    tersely.run("setup", "codex", "--undo")
    text = (home / CODEX).read_text()
    assert tomllib.loads(text) == {"features": {"plugins": False}} and text.startswith("# Mine.\n")


def test_running_it_again_follows_tersely_s_configuration(tersely, home):
    (home / CODEX).write_text(TOML)
    tersely.run("setup", "codex")
    assert tomllib.loads((home / CODEX).read_text())["model_context_window"] > 10_000_000
    port = free_port()
    tersely.configure({"gateway": {"port": port}, "agents": {"defaults": {"compaction": {"enabled": False}}}})
    tersely.run("setup", "codex")
    config = tomllib.loads((home / CODEX).read_text())
    assert config["openai_base_url"] == f"http://127.0.0.1:{port}/proxy/openai;plan=chatgpt;threshold=360000/v1"
    assert config["model_context_window"] == 400_000 and "model_auto_compact_token_limit" not in config


def test_a_link_and_its_targets_permissions_stay(tersely, home, tmp_path):
    target = tmp_path / "dotfiles.toml"
    target.write_text(TOML)
    target.chmod(0o640)
    (home / CODEX).symlink_to(target)
    tersely.run("setup", "codex")
    assert (home / CODEX).is_symlink() and "tersely" in target.read_text() and target.stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize(
    ("agent", "name", "text", "problem"),
    [
        ("claude", CLAUDE, '{"env": {"A": "1"', "settings.json is not valid"),
        ("claude", CLAUDE, '{"model": "opus"} // hush', "no comment or trailing comma"),
        ("claude", CLAUDE, '{"model": "opus",}', "trailing comma at line 1"),
        ("claude", CLAUDE, "[]", "does not hold an object"),
        ("claude", CLAUDE, '{"permissions": {"allow": 3}}', "`allow` is not a list"),
        ("claude", CLAUDE, '{"env": "x"}', "`env` is not an object"),
        ("claude", CLAUDE, '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}', "CLAUDE_CODE_USE_BEDROCK is set"),
        ("claude", CLAUDE, '{"env": {"ANTHROPIC_BASE_URL": "https://hush.test"}}', "/config.json5:\n  { models:"),
        ("codex", CODEX, 'a = 1\nkey = "hush', "on line 2"),
        ("codex", CODEX, 'model_provider = "amazon-bedrock"', "cannot be given another base URL"),
        ("pi", ".pi/agent/extensions/tersely.js", "// Mine.", "is not Tersely's"),
    ],
)
def test_what_cannot_be_set_up_is_left_alone(tersely, home, agent, name, text, problem):
    (home / name).parent.mkdir(parents=True, exist_ok=True)
    (home / name).write_text(text)
    before = contents(home)
    error = tersely.fails("setup", agent)
    assert problem in error and "hush" not in error and contents(home) == before


@pytest.mark.parametrize("agent", ["claude", "codex"])
def test_a_port_that_another_program_holds_is_refused(tersely, home, agent):
    with socket.create_server(("127.0.0.1", 0)) as other:
        tersely.configure({"gateway": {"port": other.getsockname()[1]}})
        assert "another program holds" in tersely.fails("setup", agent) and contents(home) == {}


def test_the_port_of_a_run_that_is_open_will_do(tersely, home):
    assert tersely.run("run", BINARY, "setup", "claude").stderr == ""


@pytest.mark.parametrize("agent", ["claude", "codex", "pi", "opencode"])
def test_a_set_up_is_recognised_without_its_list(tersely, home, agent):
    for again in (False, True):
        tersely.run("setup", agent)
        (tersely.home / f"setup-{agent}.json").unlink()
        if again:
            assert "is gone" in tersely.run("setup", agent).stderr
        assert "no longer" in tersely.run("setup", agent, "--undo").stdout and contents(home) == {}


def test_a_replaced_base_url_is_not_shown_and_comes_back_without_the_list(tersely, home):
    url = "https://gateway.test/hush"
    provider = {"baseUrl": url, "api": "anthropic-messages"}
    tersely.configure({"gateway": {"port": free_port()}, "models": {"providers": {"ours": provider}}})
    (home / CLAUDE).write_text(json.dumps({"env": {"ANTHROPIC_BASE_URL": url}}))
    shown = tersely.run("setup", "claude").stdout
    assert "go on to the provider `ours` at gateway.test" in shown and "hush" not in shown
    (tersely.home / "setup-claude.json").unlink()
    shown = tersely.run("setup", "claude", "--undo").stdout
    assert "env.ANTHROPIC_BASE_URL is back to your own value" in shown and "hush" not in shown
    assert json.loads((home / CLAUDE).read_text()) == {"env": {"ANTHROPIC_BASE_URL": url}}


def test_a_name_added_to_the_base_url_lasts_until_the_undo(tersely, home):
    tersely.run("setup", "claude")
    (home / CLAUDE).write_text((home / CLAUDE).read_text().replace("/proxy/anthropic", "/proxy/anthropic@mine"))
    assert "already" in tersely.run("setup", "claude").stdout and "@mine" in (home / CLAUDE).read_text()
    (home / CLAUDE).write_text((home / CLAUDE).read_text().replace("@mine", "@other"))
    tersely.run("setup", "claude", "--undo")
    assert contents(home) == {}


def test_a_second_set_up_that_fails_halfway_can_be_undone(tersely, home):
    tersely.run("setup", "codex")
    before = contents(home)
    tersely.configure({"gateway": {"port": free_port()}})
    # With no room for a file of this size, only the list is written.
    (home / CODEX).write_bytes(before[CODEX] + b"#" * 100_000)
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (50_000, 50_000))
    assert tersely.run("setup", "codex", check=False, preexec_fn=limit).returncode != 0
    assert (home / CODEX).read_bytes().startswith(before[CODEX])
    assert tersely.run("setup", "codex", "--undo").stderr == ""
    assert tomllib.loads((home / CODEX).read_text()) == {} and not (home / ".codex/.env").exists()


def test_an_edited_script_is_neither_deleted_nor_replaced(tersely, home):
    tersely.run("setup", "opencode")
    (home / SCRIPT).write_text((home / SCRIPT).read_text() + "// Mine.\n")
    before = contents(home)
    assert "you have changed it" in tersely.fails("setup", "opencode")
    done = tersely.run("setup", "opencode", "--undo")
    assert "yours stays" in done.stderr and "no longer" not in done.stdout and contents(home) == before


def test_a_chatgpt_login_needs_its_provider(tersely, home):
    models = {"mode": "replace", "providers": {"openai": {"baseUrl": "https://gateway.test/v1"}}}
    tersely.configure({"gateway": {"port": free_port()}, "models": models})
    tersely.run("setup", "codex")
    assert "plan=" not in (home / CODEX).read_text()
    (home / ".codex/auth.json").write_text('{"tokens": {"access_token": "dummy"}}')
    assert "no provider `chatgpt`" in tersely.fails("setup", "codex")


def test_the_doctor_checks_each_set_up(tersely, home, tmp_path):
    def findings():
        found = json.loads(tersely.run("doctor", "--offline", "--json", check=False).stdout)["findings"]
        return [f"{finding['level']} {finding['message']}" for finding in found if finding["area"] == "agent"]

    port, copy = free_port(), shutil.copy(BINARY, tmp_path / "copy")
    tersely.configure({"gateway": {"port": port}})
    tersely.run("setup", "claude")
    subprocess.run([copy, "setup", "pi"], env=tersely.env, check=True, capture_output=True)
    assert findings() == [f"ok claude: set up to call 127.0.0.1:{port}", "ok pi: set up"]
    copy.unlink()
    assert findings()[1] == f"error pi: it starts {copy}, which is gone"
    with socket.create_server(("127.0.0.1", port)):
        assert findings()[0].startswith("error claude: another program holds")
    tersely.configure({"gateway": {"port": free_port()}})
    assert findings()[0].startswith(f"warning claude: it calls 127.0.0.1:{port}, but")
