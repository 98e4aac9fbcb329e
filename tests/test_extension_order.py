"""A session's events reach an extension once each, in order, and each sees the state that the last one left.

No path goes around a hook, and no plugin gets what a rejected configuration would give it.
"""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.chat import assistant, call, config, conversation, result, user
from support.daemon import DEADLINE, ApiError, outcome
from support.mock import ANTHROPIC, APIS, SUMMARY, Refuse
from support.mock_agent import Agent
from support.witness import COMPACTED, HOOK, PROMPT, START, TURN_END


@pytest.fixture
def session(tersely, mock, witness):
    return tersely.start(config(mock, top=witness.plugins())).session()


def assert_each_follows_the_last(events):
    assert [event.state for event in events] == [None, *(event.number for event in events[:-1])]


def hold_summaries(mock):
    release = threading.Event()
    mock.reply["s"] = lambda _: release.wait(DEADLINE) and SUMMARY
    return release


def test_concurrent_appends_reach_an_extension_one_at_a_time_in_the_order_stored(session, witness):
    witness.linger = 0.02
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: session.append([user(f"Note {n}.")]), range(24)))
    witness.wait_for(PROMPT, 24)

    assert_each_follows_the_last(witness.events())
    assert [event.name for event in witness.events()] == [START, *[PROMPT] * 24]
    assert [event.texts for event in witness.named(PROMPT)] == [[text] for _, text in session.said()]


@pytest.mark.parametrize("by_hand", [False, True], ids=["background", "by hand"])
def test_a_compaction_does_not_bring_back_the_state_that_it_began_with(session, mock, witness, by_hand):
    release = hold_summaries(mock)
    session.append(conversation(4))
    with ThreadPoolExecutor() as pool:
        if by_hand:
            pool.submit(session.compact)
            mock.wait_for(lambda request: request.model == "s")
        while not (by_hand or session.describe()["compacting"]):
            session.append(conversation(1, words=50))
            session.turn("Go on.")
        for n in range(3):
            session.turn(f"Question {n}.")
        release.set()
    witness.wait_for(COMPACTED)
    session.turn("And now?")

    assert_each_follows_the_last(witness.events())
    assert len(witness.named(COMPACTED)) == len(session.entries("compaction", all=True))


def test_a_compaction_that_is_discarded_is_not_announced(session, mock, witness):
    release = hold_summaries(mock)
    session.append(conversation(4))
    with ThreadPoolExecutor() as pool:
        pool.submit(outcome, session.compact)
        mock.wait_for(lambda request: request.model == "s")
        assert session.compact(summary="This one came first.")["compacted"]
        release.set()
    session.turn("And now?")

    assert len(witness.named(COMPACTED)) == len(session.entries("compaction", all=True))
    assert_each_follows_the_last(witness.events())


@pytest.mark.parametrize("api", APIS)
def test_a_proxy_client_that_answers_at_once_does_not_overtake_the_end_of_its_last_turn(tersely, mock, witness, api):
    witness.linger = 0.05
    agent = Agent(tersely.start(config(mock, api, top=witness.plugins())), api)
    for n in range(8):
        agent.turn(f"Question {n}.")
    witness.wait_for(TURN_END, 8)

    assert_each_follows_the_last(witness.events())
    assert [event.name for event in witness.events()] == [START, *[PROMPT, TURN_END] * 8]


def test_a_proxy_conversation_that_goes_on_beside_its_compaction_keeps_one_state(tersely, mock, witness):
    release = hold_summaries(mock)
    agent = Agent(tersely.start(config(mock, top=witness.plugins())))
    agent.turn("Hello.")
    session = tersely.session(witness.calls[0].key)
    while not session.describe()["compacting"]:
        agent.turn("More. " * 100)
    for n in range(3):
        agent.turn(f"Question {n}.")
    witness.wait_for(TURN_END, len(agent.history) // 2)
    release.set()
    tersely.wait_for_log("compaction complete")
    agent.turn("And now?")

    assert len(witness.named(COMPACTED)) == 1
    assert_each_follows_the_last(witness.events())


UNPROMPTED = {
    "heartbeat": lambda session: session.turn("Anything new?", heartbeat=True),
    "second answer": lambda session: session.append([assistant("One more thing.")]),
    "tool loop": lambda session: session.append([call("late"), result("late", "Built."), assistant("It built.")]),
}


@pytest.mark.parametrize("unprompted", UNPROMPTED)
def test_a_turn_that_no_person_began_ends_with_its_own_entries_only(session, witness, unprompted):
    session.turn("Hello.")
    UNPROMPTED[unprompted](session)
    UNPROMPTED["heartbeat"](session)
    witness.wait_for(TURN_END, 3)

    delivered = [entry["id"] for event in witness.named(TURN_END) for entry in event.entries]
    assert delivered == [entry["id"] for entry in session.entries("message")]


@pytest.mark.parametrize("api", APIS)
def test_proxy_conversations_that_open_alike_each_get_their_own_events_and_injected_text(tersely, mock, witness, api):
    tersely.start(config(mock, api, top=witness.plugins()))
    notes = iter(["Note for the first.", "Note for the second."])
    witness.acts = lambda call: [{"say": next(notes)}] if call.name == PROMPT and call.texts == ["Hello."] else []
    first, second = Agent(tersely, api), Agent(tersely, api)
    mock.script("m", "Good morning.", "Good evening.")

    def notes_sent(agent, text):
        agent.turn(text)
        witness.wait_for(TURN_END, len(mock.requests))
        return [which for which in ("first", "second") if f"Note for the {which}." in mock.requests[-1].text]

    assert notes_sent(first, "Hello.") == ["first"]
    assert notes_sent(second, "Hello.") == ["second"]
    assert notes_sent(first, "Go on.") == ["first"]
    assert notes_sent(second, "Go on.") == ["second"]

    events = witness.events()
    assert [event.name for event in events] == [*[START, PROMPT, TURN_END] * 2, *[PROMPT, TURN_END] * 2]
    assert_each_follows_the_last(events[0:3] + events[6:8])
    assert_each_follows_the_last(events[3:6] + events[8:10])


@pytest.mark.parametrize(
    "openings",
    [[[user("Hello."), {"role": "system", "content": "Be brief."}]] * 2, [[user("Rules."), user(x)] for x in "AB"]],
    ids=["a note after the prompt", "a shared first message"],
)
def test_a_proxy_conversation_starts_afresh_whatever_its_opening_shares(tersely, mock, witness, openings):
    tersely.start(config(mock, top=witness.plugins()))
    witness.acts = lambda call: [{"say": f"Note {len(mock.requests)}."}] if call.name == PROMPT else []
    mock.script("m", "Good morning.", "Good evening.")
    for number, opening in enumerate(openings):
        agent = Agent(tersely)
        agent.history = list(opening)
        agent.ask()
        witness.wait_for(TURN_END, number + 1)

    assert "Note 1." in mock.requests[1].text and "Note 0." not in mock.requests[1].text
    assert [event.name for event in witness.events()] == [START, PROMPT, TURN_END] * 2


def test_the_retries_of_several_failed_requests_are_no_new_events(tersely, mock, witness):
    tersely.start(config(mock, top=witness.plugins()))
    mock.script("m", Refuse(429, "Slow down."), Refuse(429, "Slow down."))
    agents = [Agent(tersely, headers={"x-tersely-session": "shared"}) for _ in "AB"]
    for agent, task in zip(agents, "AB", strict=True):
        agent.history = [user(task)]
        assert agent.post().status_code == 429
    for agent in agents:
        agent.ask()
    witness.wait_for(TURN_END, 2)
    assert len(witness.named(PROMPT)) == 2


def test_a_slow_event_of_one_subagent_holds_up_no_other(tersely, mock, witness):
    tersely.start(config(mock, ANTHROPIC, top=witness.plugins()))
    release = threading.Event()
    witness.acts = lambda call: [] if "Slow." not in call.texts or release.wait(DEADLINE) else None

    def subagent(name):
        return Agent(tersely, ANTHROPIC, headers={"x-claude-code-session-id": "one", "x-claude-code-agent-id": name})

    with ThreadPoolExecutor() as pool:
        slow = pool.submit(subagent("a").turn, "Slow.")
        witness.wait_for(PROMPT)
        subagent("b").turn("Quick.")
        assert not slow.done()
        release.set()


def test_what_an_extension_says_of_a_branch_stays_there_after_a_rewind(session, witness):
    kept = session.append([user("Hello."), assistant("Good morning.")])["entryIds"][-1]
    witness.linger, witness.acts = 0.3, lambda call: [{"say": "About the secret."}]
    with ThreadPoolExecutor() as pool:
        pool.submit(session.append, [user("A secret.")])
        witness.wait_for(PROMPT)
        session.post("leaf", entryId=kept)
    assert "secret" not in json.dumps(session.context()["messages"])


@pytest.mark.parametrize("way_in", ["session API", "proxy"])
def test_a_veto_holds_for_every_one_of_many_concurrent_requests(tersely, session, mock, witness, way_in):
    witness.acts, witness.linger = lambda call: [{"cancel": "under audit"}] if call.name == HOOK else [], 0.05
    session.append(conversation(20))
    agent = Agent(tersely).recite(15)

    def refusal(_):
        return str(agent.post().text if way_in == "proxy" else outcome(session.context))

    with ThreadPoolExecutor(8) as pool:
        refusals = list(pool.map(refusal, range(16)))
    assert sum("context_overflow" in text and "under audit" in text for text in refusals) == 16
    assert mock.requests == [] and witness.named(COMPACTED) == []
    for listed in tersely.get("/v1/sessions")["sessions"]:
        assert tersely.session(listed["key"]).entries("compaction", all=True) == []


@pytest.mark.parametrize("flaw", [{"model": "nowhere/m"}, {"compaction": {"provider": "absent"}}], ids=str)
@pytest.mark.parametrize(
    "change",
    [{"allow": ["workspace"]}, {"config": {"provider": {"say": "Changed."}}}, {"enabled": False}],
    ids=lambda change: next(iter(change)),
)
def test_a_rejected_configuration_changes_nothing_for_a_plugin(tersely, mock, witness, change, flaw):
    def settings(agent=None, **entry):
        entry = {"config": {"provider": {"read": "notes.md"}}, **entry}
        return config(mock, agent=agent, top={"plugins": {"entries": {"unruly": entry}}})

    session = tersely.start(settings()).session()
    session.append(conversation(4))
    for _ in range(3):
        with pytest.raises(ApiError):
            tersely.configure(settings(flaw, **change))
        attempts = session.compact(provider="unruly", preview=True)["attempts"]
        assert "plugins.entries.unruly.allow" in json.dumps(attempts)


def test_plugins_and_the_record_agree_on_which_tools_failed(session, witness):
    # The output, its flag where the format has one, and whether that is a failure.
    outputs = [
        ("Error: no such file", None, True),
        ("fatal: not a repository", None, True),
        ("Traceback (most recent call last):\nKeyError: 1", None, True),
        ("linking stopped\nExit code: 2", None, True),
        ("<tool_use_error>File has not been read yet.</tool_use_error>", None, True),
        ("It went badly", True, True),
        ("Error: is the first word of this file", False, False),
        ("linking done\nExit code: 0", None, False),
    ]
    session.append([user("Try them all.")])
    for n, (text, flag, _) in enumerate(outputs):
        asked = {"type": "tool_use", "id": f"c{n}", "name": f"probe_{n}", "input": {}}
        answered = {"type": "tool_result", "tool_use_id": f"c{n}", "content": text}
        answered |= {} if flag is None else {"is_error": flag}
        session.post("entries", format="anthropic", messages=[assistant([asked]), user([answered])])
    session.append([assistant("That was all."), user("Thanks. " * 400), assistant("Welcome. " * 2000)])
    summary = session.compact(summary="Things were tried.")["summary"]

    expected = [failed for *_, failed in outputs]
    assert [entry["is_error"] for entry in witness.named(HOOK)[0].entries[2:17:2]] == expected
    assert [f"probe_{n}" in summary for n in range(len(outputs))] == expected
