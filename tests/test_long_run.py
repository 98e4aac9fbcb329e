"""A conversation of 2,000 turns with tool loops and kills, in each API and window."""

import os
import random

import pytest
from support.chat import config, prose
from support.mock import APIS, Call, Mock, Reply

TURNS = int(os.environ.get("TERSELY_TURNS", 2000))
TOOLS = [{"name": "read", "description": "Read a file", "parameters": {"type": "object"}}]
RULE = "Never touch the production database."


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("window", [200_000, 32_000, 4000])
def test_no_turn_fails_and_the_first_rule_is_in_every_request(tersely, api, window):
    dice, forgotten = random.Random(window), []

    def reply(request):
        if "<conversation>" in request.last.text:
            return "- A note."
        forgotten.extend([] if RULE in request.text else [request])
        calls = [Call("read", {"path": f"src/{dice.randrange(99)}.rs"}) for _ in range(dice.randint(1, 3))]
        return Reply(calls=calls) if dice.random() < 0.2 else prose(dice.randint(5, 60), dice.random())

    with Mock(window=window, alternate=True, keep=4) as mock:
        mock.reply["m"] = reply
        session = tersely.start(config(mock, api, memoryFlush={"enabled": True})).session()
        session_id = session.turn(RULE, system="You are a careful agent.", tools=TOOLS)["sessionId"]
        for turn in range(TURNS):
            if turn % 400 == 399:
                tersely.restart()
            answer = session.turn(f"Question {turn}: {prose(dice.randint(3, 40), turn)}")
            while answer["toolCalls"]:
                words = dice.choices([20, 300, 3000, window], [60, 36, 3.8, 0.2])[0]
                answer = session.turn(
                    toolResults=[{"id": c["id"], "content": prose(words)} for c in answer["toolCalls"]]
                )
            assert answer["reply"] and answer["sessionId"] == session_id
        assert (mock.invalid, forgotten) == ([], [])
        # Counts are estimates, so a rare request is refused and then recovered from.
        assert mock.overflows <= TURNS // 400
    assert answer["compactionCount"] >= 2
    assert sum(role == "user" for role, _ in session.said()) == TURNS + 1
