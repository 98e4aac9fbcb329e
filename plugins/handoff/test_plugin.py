import pytest
from plugin import summarize
from tersely_sdk import Completion, Denied, Failed, count_tokens
from tersely_sdk.testing import Host, call, plan, result, user


def test_a_short_history_takes_one_call_with_the_configured_template():
    entries = user("Fix the build"), call("c1", "bash", {"run": "make"}), result("c1", "No rule", is_error=True)
    with Host(model=lambda _: "The note", settings={"template": "Write a haiku."}) as host:
        summary = summarize(plan(*entries, previous_summary="Set up CI", instructions=["Focus on make"]))
    [prompt] = host.prompts
    assert (summary.text, summary.details) == ("The note", {"chunks": 1})
    assert prompt.system.startswith("Write a haiku.")
    assert prompt.system.endswith("Focus on make")
    assert all(part in prompt.user for part in ["Set up CI", 'bash({"run": "make"})', "[tool, failed]\nNo rule"])


def test_a_long_history_is_read_whole_in_prompts_that_fit():
    with Host(model=lambda _: "Some notes. " * 60, window=2000) as host:
        summary = summarize(plan(user("§" * 30_000), user("The end")))
        assert all(count_tokens(each.system + each.user) + each.max_tokens <= 2000 for each in host.prompts)
    assert summary.details["chunks"] > 10
    assert sum(prompt.user.count("§") for prompt in host.prompts) == 30_000
    assert ["## Goal" in prompt.system for prompt in host.prompts].index(True) == len(host.prompts) - 1


@pytest.mark.parametrize(
    ("model", "error"),
    [(None, Denied), (lambda _: Completion("Half a", cut_off=True), Failed), (lambda prompt: prompt.user, Failed)],
    ids=["no grant", "cut off", "notes that never shrink"],
)
def test_gives_no_partial_summary(model, error):
    with Host(model=model, window=2000), pytest.raises(error):
        summarize(plan(user("word " * 5000)))
