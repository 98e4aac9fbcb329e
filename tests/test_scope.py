"""What is learnt serves only the credential or the model that it came from, and agents share nothing."""

import pytest
from support.chat import config, conversation, image, user
from support.daemon import ApiError, outcome
from support.mock import Refuse
from support.mock_agent import Agent, is_compacted

# With the model's window listed, and not: a refusal with a figure lowers either, and one without gives a guess.
REFUSALS = {
    "a stated limit": ("m", "This model's maximum context length is 4000 tokens. However, you sent 5000 tokens."),
    "no figure": ("unlisted", "Your input exceeds the context window of this model."),
}


@pytest.fixture
def roomy(tersely, mock):
    mock.window, mock.reply["unlisted"] = 100_000, "ok"
    return tersely.start(config(mock))


def send_long_history(tersely, way_in, model):
    if way_in == "turn":
        tersely.session().append(conversation(20))
        tersely.session().turn("Go on.", model=f"mock/{model}")
    else:
        key = tersely.token if way_in == "the daemon's token" else way_in
        Agent(tersely, key=key, model=model).recite(15, name="parcel").ask()


@pytest.mark.parametrize("other", ["another-key", "the daemon's token", "turn"])
@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_limit_that_one_key_ran_into_does_not_bind_another(roomy, mock, refusal, other):
    model, words = REFUSALS[refusal]
    mock.reply[model] = lambda sent: Refuse(400, words) if sent.key == "small-plan" and sent.tokens > 4000 else "ok"
    Agent(roomy, key="small-plan", model=model).recite(7).ask()
    assert is_compacted(mock.to(model)[-1])

    send_long_history(roomy, other, model)
    assert not is_compacted(mock.to(model)[-1])

    refused = sum(sent.refusal is not None for sent in mock.to(model))
    Agent(roomy, key="small-plan", model=model).recite(15, name="letter").ask()
    if refusal == "a stated limit":
        assert sum(sent.refusal is not None for sent in mock.to(model)) == refused, "its own key has learnt it"


@pytest.mark.parametrize("later", ["the daemon's token", "turn"])
def test_a_request_that_asked_for_too_much_output_says_nothing_of_the_window(roomy, mock, later):
    _, words = REFUSALS["no figure"]
    mock.window = 1_000_000
    mock.reply["unlisted"] = lambda sent: Refuse(400, words) if (sent.max_output or 0) > 90_000 else "ok"
    assert Agent(roomy, key=roomy.token, model="unlisted", max_tokens=99_000).recite(4).post().status_code == 400

    send_long_history(roomy, later, "unlisted")
    assert not is_compacted(mock.to("unlisted")[-1])


@pytest.mark.parametrize("switch", ["turn", "row", "context"])
@pytest.mark.parametrize(
    "refusal",
    [Refuse(400, "This model does not support image input."), Refuse(413, "Request Entity Too Large")],
    ids=lambda refusal: str(refusal.status),
)
def test_an_image_that_one_model_refused_is_shown_to_the_next(roomy, mock, refusal, switch):
    session = roomy.session()
    mock.reply["m"] = lambda sent: refusal if b"AAAA" in sent.raw else "ok"
    session.turn([{"type": "text", "text": "What is this?"}, image("AAAA")], model="mock/unlisted")
    assert session.turn("And you?")["reply"] == "ok"

    if switch == "row":
        roomy.request("PATCH", session.path, {"model": "mock/unlisted"})
    if switch == "context":
        assert "AAAA" in str(session.context(model="mock/unlisted"))
    else:
        session.turn("Look again.", **({"model": "mock/unlisted"} if switch == "turn" else {}))
        assert "AAAA" in str(mock.to("unlisted")[-1].body)
    assert session.turn("And you again?", model="mock/m")["reply"] == "ok"


AGENT_IDS = {
    "other scripts": ["研究", "法務", "продажи", "مبيعات"],
    "accents": ["résumé", "rèsumè"],
    "mixed": ["team-一", "team-二", "team"],
    "symbols": ["🦀", "🐍"],
    "long in bytes": ["部" * 40 + "一", "部" * 40 + "二"],
}


@pytest.mark.parametrize("kind", AGENT_IDS)
def test_agents_with_different_ids_share_nothing(tersely, kind):
    """An id may be refused. One that is taken is an agent of its own."""
    tersely.start()
    said = {}
    for n, agent in enumerate(["main", *AGENT_IDS[kind]]):
        stored = outcome(tersely.session(f"agent:{agent}:main").append, [user(f"Secret number{n}.")])
        if isinstance(stored, ApiError):
            assert stored.code == "invalid_request" and stored.hint
        else:
            said[agent] = f"Secret number{n}."

    tersely.restart()
    assert len(tersely.get("/v1/status")["agents"]) == len(said)
    for agent, text in said.items():
        assert tersely.session(f"agent:{agent}:main").said() == [("user", text)]
        [listed] = tersely.get("/v1/sessions", agent=agent)["sessions"]
        assert tersely.session(listed["key"]).said() == [("user", text)]
        assert len(tersely.get("/v1/search", q="Secret", key=f"agent:{agent}:main")["hits"]) == 1
    routed = [tersely.post("/v1/route", agent=agent, channel="slack", peer="U1") for agent in said]
    assert len({route["key"] for route in routed}) == len(said)


def test_an_agent_in_another_script_does_not_get_the_default_agent_s_settings(tersely, mock):
    settings = config(mock)
    settings["agents"]["list"] = [{"id": "研究", "model": "mock/s"}]
    tersely.start(settings)
    for agent, model in [("研究", "s"), ("法務", "m"), ("main", "m")]:
        tersely.session(f"agent:{agent}:main").turn("Hello.")
        assert mock.requests[-1].model == model
