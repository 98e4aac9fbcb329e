"""The official SDKs, with streaming and tool calls, across compactions and a restart."""

import anthropic
import openai
import pytest
from support.chat import config
from support.mock import ANTHROPIC, APIS, CHAT, Reply
from support.mock_agent import Agent, is_compacted, reads_then_answers


class SdkAgent(Agent):
    """Its history holds replies as the SDK gives them back, null fields aside."""

    def __init__(self, tersely, api, stream):
        super().__init__(tersely, api)
        maker, version = (anthropic.Anthropic, "") if api == ANTHROPIC else (openai.OpenAI, "/v1")
        self.sdk, self.stream = maker(base_url=self.base_url + version, api_key=self.key, max_retries=0), stream

    def fetch(self):
        if self.api == CHAT:
            endpoint, final = self.sdk.chat.completions, "get_final_completion"
        elif self.api == ANTHROPIC:
            endpoint, final = self.sdk.messages, "get_final_message"
        else:
            endpoint, final = self.sdk.responses, "get_final_response"
        if not self.stream:
            return endpoint.create(**self.body()).model_dump(exclude_none=True)
        with endpoint.stream(**self.body()) as stream:
            assert len(list(stream)) > 3
            return getattr(stream, final)().model_dump(exclude_none=True, warnings=False)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [False, True])
def test_an_sdk_works_across_compactions_and_a_restart(tersely, mock, api, stream):
    mock.reply["m"] = reads_then_answers
    agent = SdkAgent(tersely.start(config(mock, api)), api, stream)
    agent.work(7, words=900)
    assert is_compacted(mock.to("m")[-1])
    tersely.restart()
    agent.work(7, start=7, words=900)
    mock.script("m", Reply("All done."))
    agent.turn("Is that all?")

    assert "All done." in str(agent.history[-1]) and "Please check module 0." in mock.to("m")[-1].text
    assert mock.overflows == 0 and {request.stream for request in mock.to("m")} == {stream}
    tersely.stop()
    [session] = tersely.start().get("/v1/sessions")["sessions"]
    assert session["compactionCount"] >= 2
    assert len(tersely.session(session["key"]).entries("message", all=True)) == 14 * 4 + 2
