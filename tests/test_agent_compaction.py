"""The real Claude Code and Codex do one long piece of work twice: by `tersely run`, and on their own compaction.

Both use their default settings. `pytest -s` prints what each way kept, and the tokens that it sent.
"""

import re
from dataclasses import dataclass
from itertools import pairwise

import pytest
from support.agents import CODEX_CONFIG, FACT, Desk, calling, delegating, last_result, running, searching
from support.chat import prose
from support.mock import Call, Mock, Reply

ROOT_RULE = "Indent with three spaces in this repository."
NESTED_RULE = "Prices in this folder are whole cents."
SKILL_LISTING = "Cuts a release of the shop"
SKILL_BODY = "Sign the tag with the lighthouse key."
OPEN_TODO = "Rewrite the refund ledger"
REPORT = "The leak is in the basket cache."
REQUEST = "Carry out the plan, and read every log."
WORK = {
    "project instructions": ROOT_RULE,
    "nested instructions": NESTED_RULE,
    "list of skills": SKILL_LISTING,
    "invoked skill": SKILL_BODY,
    "open to-do": OPEN_TODO,
    "subagent's report": REPORT,
    "open request": REQUEST,
}
SKILL = f"---\nname: release\ndescription: {SKILL_LISTING}\n---\n{SKILL_BODY}\n"
LOGS_A_ROUND = 3


def write_logs(desk, count):
    """Each is about 7,000 tokens, which neither agent cuts short. The fact is in the middle of the first."""
    for n in range(count):
        desk.write(
            desk.project / f"logs/{n}.txt", f"{prose(2200, n)}\n{FACT if n == 0 else ''}\n{prose(2200, -n - 1)}\n"
        )
    paths = [str(desk.project / f"logs/{n}.txt") for n in range(count)]
    return [paths[at : at + LOGS_A_ROUND] for at in range(0, count, LOGS_A_ROUND)]


class ClaudeCode:
    name, label = "claude", "Claude Code in shop: Plan the release."
    go_on = ("-p", "--continue", "--permission-mode", "acceptEdits")

    @staticmethod
    def point_at_mock(desk):
        desk.env["ANTHROPIC_BASE_URL"] = desk.mock.url

    def work(self, desk, run):
        desk.write(desk.project / "CLAUDE.md", ROOT_RULE)
        desk.write(desk.project / "till/CLAUDE.md", NESTED_RULE)
        desk.write(desk.project / "till/prices.txt", "tea 250")
        desk.write(desk.project / ".claude/skills/release/SKILL.md", SKILL)
        desk.env["CLAUDE_CODE_ENABLE_TODO_TOOLS"] = "1"
        planning = [
            calling("Read", file_path=str(desk.project / "till/prices.txt")),
            calling("Skill", skill="release"),
            calling("ToolSearch", query="select:TaskCreate"),
            calling("TaskCreate", subject=OPEN_TODO, description="After the logs."),
            "That is the plan.",
        ]
        run("-p", "--permission-mode", "plan", "Plan the release.", steps=planning)

        desk.model.subagent_steps.append(REPORT)
        reading = [
            Reply("Reading.", calls=[Call("Bash", {"command": f"cat {path}"}) for path in paths], thinking="More.")
            for paths in write_logs(desk, 156)
        ]
        run(*self.go_on, REQUEST, steps=[*delegating(self.name, "Find the leak."), *reading, "All read."])

    @staticmethod
    def kept(request):
        text = request.text
        return {
            "present mode": text.rfind("Plan mode is active") <= text.rfind("Exited Plan Mode"),
            "working directory": "Primary working directory" in text,
            "list of deferred tools": "WebFetch" in text,
            "list of subagents": "Available agent types" in text,
            "loaded tool": any(
                tool["name"] == "TaskCreate"
                and (not tool.get("defer_loading") or b'"tool_name":"TaskCreate"' in request.raw)
                for tool in request.body["tools"]
            ),
        }


class Codex:
    name, label = "codex", "Codex in till: Plan the $release."
    go_on = ("exec", "--cd", "till", "--sandbox", "danger-full-access", "resume", "--last")

    @staticmethod
    def point_at_mock(desk):
        desk.write(desk.home / ".codex/config.toml", f'{CODEX_CONFIG}openai_base_url = "{desk.mock.url}/v1"\n')

    def work(self, desk, run):
        desk.write(desk.project / "AGENTS.md", ROOT_RULE)
        desk.write(desk.project / "till/AGENTS.md", NESTED_RULE)
        desk.write(desk.project / ".agents/skills/release/SKILL.md", SKILL)
        config = desk.home / ".codex/config.toml"
        desk.write(config, f"{config.read_text()}tools.update_plan.enabled = true\n")
        plan = f"await tools.update_plan({{plan: [{{step: '{OPEN_TODO}', status: 'pending'}}]}})"
        planning = [running(plan), "That is the plan."]
        run("exec", "--cd", "till", "--sandbox", "read-only", "Plan the $release.", steps=planning)

        desk.model.subagent_steps.append(REPORT)
        read = "text((await tools.exec_command({{cmd: 'cat {}', login: false}})).output)"
        reading = [
            Reply(
                "Reading.", calls=[Call("exec", read.format(path), free_form=True) for path in paths], thinking="More."
            )
            for paths in write_logs(desk, 108)
        ]
        run(*self.go_on, REQUEST, steps=[*delegating(self.name, "Find the leak."), *reading, "All read."])

    @staticmethod
    def kept(request):
        return {
            "present mode": re.findall(r"`sandbox_mode` is `([a-z-]+)`", request.text)[-1:] == ["danger-full-access"],
            "working directory": "/till</cwd>" in request.text,
            "tools": "functions" in request.tools,
        }


@dataclass
class Outcome:
    kept: list[set[str]]  # in the first request after each compaction
    sizes: list[tuple[int, int]]  # of the requests before and after each
    input_tokens: int
    uncached_tokens: int  # those that no earlier request began with


def kept_in(agent, request):
    found = {name: text in request.text for name, text in WORK.items()} | agent.kept(request)
    return {name for name, is_there in found.items() if is_there}


def outcome(agent, desk):
    compacted = [(before, after) for before, after in pairwise(desk.model.turns) if after.tokens < before.tokens * 0.7]
    cache, uncached = set(), 0
    for request in desk.mock.requests:
        uncached += request.tokens - max((tokens for _, tokens in cache & set(request.prefixes)), default=0)
        cache |= set(request.prefixes)
    sent = sum(request.tokens for request in desk.mock.requests)
    sizes = [(before.tokens, after.tokens) for before, after in compacted]
    return Outcome([kept_in(agent, after) for _, after in compacted], sizes, sent, uncached)


@pytest.mark.parametrize("agent", [ClaudeCode(), Codex()], ids=lambda agent: agent.name)
def test_three_compactions_keep_all_that_the_agents_own_keep(agent, tersely, tmp_path):
    with Mock(window=1_000_000) as mock:
        desk = Desk(agent.name, tersely, mock, tmp_path / "alone")
        agent.point_at_mock(desk)
        agent.work(desk, desk.run_alone)
        own = outcome(agent, desk)
        assert len(own.kept) >= 3 and desk.model.own_compactions

    with Mock(window=1_000_000, bind_signatures=True) as mock:
        desk = Desk(agent.name, tersely, mock, tmp_path / "behind")
        agent.work(desk, desk.run)
        ours = outcome(agent, desk)
        for way, result in [("alone", own), ("behind Tersely", ours)]:
            always = sorted(set.intersection(*result.kept))
            print(f"\n{agent.name} {way}: {result.input_tokens:,} input tokens, {result.uncached_tokens:,} uncached")
            print(f"  before and after: {result.sizes}\n  always kept: {', '.join(always)}")
        assert mock.invalid == [] and mock.overflows == 0
        assert len(ours.kept) >= 3 and desk.model.own_compactions == []

        # A new run finds the summaries, and recall finds what they left out.
        summaries = len(desk.model.summaries)
        desk.run(*agent.go_on, "What was the harbour code?", steps=[searching(agent.name), "Found."])
        assert FACT not in desk.model.turns[-2].text and FACT in last_result(desk.model.turns[-1])
        assert len(desk.model.summaries) == summaries

        [session] = desk.sessions()
        assert (session["label"], session["compactionCount"]) == (agent.label, len(ours.kept))
        assert "unmanaged" not in (tersely.home / "tersely.log").read_text()

        everything = {*WORK, *agent.kept(desk.model.turns[0])}
        assert [set().union(*own.kept) - kept for kept in ours.kept] == [set()] * len(ours.kept)
        assert [everything - kept for kept in ours.kept] == [set()] * len(ours.kept)
