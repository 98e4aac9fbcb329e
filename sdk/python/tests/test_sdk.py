import random

import pytest
from tersely_sdk import Denied, Plugin, Prompt, clip, count_tokens, history, http, model, set_state, workspace
from tersely_sdk.testing import Host, plan, user


def test_clip_gives_the_longest_part_that_fits():
    chance = random.Random(1)
    with Host():
        for _ in range(500):
            text, tokens = "".join(chance.choices("ab é😀", k=chance.randrange(80))), chance.randrange(40)
            starts, ends = [text[:n] for n in range(len(text) + 1)], [text[n:] for n in range(len(text) + 1)]
            for keep, parts in [("start", starts), ("end", ends)]:
                assert clip(text, tokens, keep) == max((p for p in parts if count_tokens(p) <= tokens), key=len)


def test_a_plugin_exports_what_it_defines_and_each_only_once():
    plugin = Plugin("notes")
    plugin.on_turn_end(print)
    plugin.hook(print)
    assert plugin.exports() == {"extension", "hook"}
    with pytest.raises(TypeError, match="used twice"):
        plugin.hook(print)


def test_an_import_outside_a_call_says_what_to_do():
    with pytest.raises(RuntimeError, match=r"testing\.Host"):
        count_tokens("early")


def test_the_test_host_keeps_writes_and_denies_what_it_was_not_given():
    with Host(history=plan(user("Use TABS"), user("Hello")).entries) as host:
        workspace.write("a.md", "text")
        set_state({"seen": (1, 2)})
        assert [entry.text for entry in history.read(hit.entry_id for hit in history.search("tabs"))] == ["Use TABS"]
        assert isinstance(model.complete_all([Prompt(user="ping", max_tokens=1)])[0], Denied)
        with pytest.raises(Denied):
            http.fetch("http://localhost/")
    assert (host.files, host.state) == ({"a.md": "text"}, {"seen": [1, 2]})
