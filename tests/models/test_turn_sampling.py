"""Each provider's API gets the sampling settings that it has, under its own names."""

import pytest

from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import ModelInfo, ModelSettings, Prompt
from scrubjay.models.protocols import anthropic, converse, ollama, responses
from scrubjay.models.providers import DIALECTS

SETTINGS = ModelSettings(temperature=0.5, top_p=0.9, presence_penalty=0.2, stop=["END"], seed=7)
NAMES = {"temperature", "top_p", "topP", "presence_penalty", "stop", "stop_sequences", "stopSequences", "seed"}


@pytest.mark.parametrize(
    ("protocol", "within", "expected"),
    [
        (anthropic, None, {"top_p": 0.9, "stop_sequences": ["END"]}),
        (responses, None, {"temperature": 0.5, "top_p": 0.9}),
        (converse, "inferenceConfig", {"temperature": 0.5, "topP": 0.9, "stopSequences": ["END"]}),
        (ollama, "options", {"temperature": 0.5, "top_p": 0.9, "presence_penalty": 0.2, "stop": ["END"], "seed": 7}),
    ],
)
def test_the_settings_in_a_request(protocol, within, expected):
    model = ModelInfo("lab/plain", "lab", "plain", "openai", None, 8000)
    body = protocol.encode(model, Prompt("", [new_message("user", "hi")], settings=SETTINGS), DIALECTS["openai"], False)
    assert {name: value for name, value in (body[within] if within else body).items() if name in NAMES} == expected
