from plugin import summarize
from tersely_sdk.testing import Host, assistant, plan, result, user


def test_lists_what_was_said_and_leaves_out_tool_output():
    with Host():
        summary = summarize(plan(user("Fix the\nbuild"), result("c1", "3,000 lines"), assistant("Fixed.")))
    assert summary == "- user: Fix the build\n- assistant: Fixed."
