"""A real server: a real tokenizer, real streams, real usage and real overflow errors."""

import pytest
from support.chat import assistant, prose, user
from support.mock import APIS, CHAT

pytestmark = pytest.mark.real


def settings(url, api=CHAT, compaction=None, **model):
    provider = {"baseUrl": url, "api": api, "models": [{"id": "small", **model}]}
    compaction = {"qualityGuard": {"enabled": False}, "memoryFlush": {"enabled": False}, **(compaction or {})}
    defaults = {"model": "llama/small", "compaction": compaction, "recall": False}
    return {"models": {"providers": {"llama": provider}}, "agents": {"defaults": defaults}}


def report(n, lines):
    things = prose(lines, n).split()
    return " ".join(
        f"Order {n}{at} was sent to the {thing} depot, and arrived on time." for at, thing in enumerate(things)
    )


def filler(turns):
    return [message for n in range(turns) for message in (user(f"What came on day {n}?"), assistant(report(n, 22)))]


def test_a_real_model_writes_a_summary(tersely, llama):
    session = tersely.start(settings(llama, compaction={"timeoutSeconds": 500})).session()
    tersely.http.timeout = None
    session.append(filler(3))
    assert (session.describe()["window"], session.describe()["windowSource"]) == (4096, "server")
    result = session.compact()
    assert result["provider"] == "summarizeInStages", result["attempts"]
    assert result["tokensAfter"] < result["tokensBefore"]


def test_f03_a_summary_that_the_server_cut_off_is_not_accepted(tersely, llama):
    session = tersely.start(settings(llama, maxTokens=2)).session()
    session.append(filler(2))
    result = session.compact()
    assert result["provider"] != "summarizeInStages" and result["attempts"][0]["outcome"] == "failed"


@pytest.mark.parametrize("api", APIS)
def test_chat_runs_past_several_compactions(tersely, llama, api):
    # A low threshold and `digest` keep this to minutes on one core.
    tersely.configure(settings(llama, api, {"threshold": 900, "provider": "digest"}))
    done = tersely.run("chat", input="\n".join(f"{report(n, 10)} Were they on time? Say yes or no." for n in range(10)))
    assert done.stdout.strip()
    session = tersely.start().session()
    assert [role for role, _ in session.said()] == ["user", "assistant"] * 10
    assert len(session.entries("compaction", all=True)) >= 3


@pytest.mark.parametrize("api", APIS)
def test_f15_chat_recovers_when_the_configured_window_is_too_large(tersely, llama, api):
    session = tersely.start(settings(llama, api, {"provider": "digest"}, contextWindow=32_000)).session()
    session.append(filler(14))
    tersely.run("chat", input="Were they on time? Say yes or no.")
    assert session.said()[-1][0] == "assistant"
    assert (session.describe()["window"], session.describe()["windowSource"]) == (4096, "learned")
    assert session.entries("compaction", all=True)[0]["tersely"]["reason"] == "overflow"
