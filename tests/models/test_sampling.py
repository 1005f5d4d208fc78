"""The manual's table of which API takes which setting."""

import pytest

from scrubjay.domain.errors import ModelError
from scrubjay.domain.prompts import ModelInfo, ModelSettings
from scrubjay.models.protocols.fixups import fixups_for
from scrubjay.models.providers import DIALECTS, Dialect
from scrubjay.models.sampling import unsent

GIVEN = {"temperature": 0.5, "top_p": 0.9, "top_k": 40, "min_p": 0.1, "seed": 1, "stop": ["x"], "logit_bias": {"1": 1}}
GIVEN |= {"frequency_penalty": 1, "presence_penalty": 1, "repeat_penalty": 1.1, "repetition_penalty": 1.1}
OPENAI = {"temperature", "top_p", "frequency_penalty", "presence_penalty", "seed", "stop", "logit_bias"}


@pytest.mark.parametrize(
    ("kind", "name", "url", "sent"),
    [
        ("openai", "qwen3", "http://127.0.0.1:8080/v1", set(GIVEN)),
        ("vllm", "qwen3", None, set(GIVEN)),
        ("lmstudio", "qwen3", None, set(GIVEN)),
        ("openrouter", "qwen/qwen3", None, set(GIVEN)),
        ("openai", "gpt-4o", None, OPENAI),
        ("groq", "llama-3.3-70b-versatile", None, OPENAI),
        ("ollama", "qwen3", None, set(GIVEN) - {"logit_bias", "repetition_penalty"}),
        ("anthropic", "claude-3-5-haiku", None, {"top_p", "top_k", "stop"}),
        ("bedrock", "amazon.nova-pro-v1:0", None, {"temperature", "top_p", "stop"}),
        ("responses", "gpt-4o", None, {"temperature", "top_p"}),
        ("responses", "o3", None, set()),
    ],
)
def test_what_each_api_is_sent(kind, name, url, sent):
    dialect = DIALECTS.get(kind) or Dialect(protocol=kind)
    model = ModelInfo(f"{kind}/{name}", kind, name, "openai", url or dialect.base_url, 9000)
    assert set(GIVEN) - set(unsent(model, dialect, ModelSettings(**GIVEN), GIVEN)) == sent


def test_a_gateway_that_refuses_top_k_is_asked_without_it():
    (fixup,) = fixups_for(ModelError("format", "Unrecognized request argument supplied: top_k"))
    assert fixup.change({"top_k": 40, "top_p": 0.9}) == {"top_p": 0.9}
