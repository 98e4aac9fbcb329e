"""`tersely setup`."""

import json
import tomllib

import pytest
from support.agents import FACT, free_port, last_result, searching

CLAUDE, STATE, CODEX = ".claude/settings.json", ".claude.json", ".codex/config.toml"
PRETTY = (
    '{\n    "model": "opus", // for now\n    "env": {},\n    "permissions": {\n        "allow": ["Read"]\n    }\n}\n'
)
TOML = (
    '# Mine.\nmodel = "gpt"  # for now\nmodel_context_window = 400000 # more\n\n[mcp_servers.docs]\ncommand = "docs"\n'
)


@pytest.fixture
def home(tersely, tmp_path):
    home = tmp_path / "user"
    for folder in (".claude", ".codex"):
        (home / folder).mkdir(parents=True)
    tersely.env = {"HOME": str(home), "TERSELY_HOME": str(tersely.home)}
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
        ("codex", {CODEX: TOML}),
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
    tersely.configure({"gateway": {"port": 7500}, "agents": {"defaults": {"compaction": {"enabled": False}}}})
    tersely.run("setup", "codex")
    config = tomllib.loads((home / CODEX).read_text())
    assert config["openai_base_url"] == "http://127.0.0.1:7500/proxy/openai;plan=chatgpt;threshold=360000/v1"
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
        ("claude", CLAUDE, "[]", "does not hold an object"),
        ("claude", CLAUDE, '{"permissions": {"allow": 3}}', "`allow` is not a list"),
        ("claude", CLAUDE, '{"env": "x"}', "`env` is not an object"),
        ("claude", CLAUDE, '{"env": {"CLAUDE_CODE_USE_BEDROCK": 1}}', "CLAUDE_CODE_USE_BEDROCK is set"),
        ("claude", CLAUDE, '{"env": {"ANTHROPIC_BASE_URL": "https://hush.test"}}', "models.providers"),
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
