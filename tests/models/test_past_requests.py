"""A past call's request is written again exactly, in any protocol, also after a restart."""

import msgspec
import pytest

from tests.models.stand_in import WEATHER, ask, fail, say

CLAUDE = {"type": "message", "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn", "usage": {}}
OUTPUT = [{"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Hi."}]}]
RESPONSE = {"object": "response", "status": "completed", "output": OUTPUT}


@pytest.mark.parametrize(
    ("protocol", "config", "reply"),
    [
        ("openai", {}, say("Hi.")),
        ("anthropic", {"kind": "anthropic"}, CLAUDE),
        ("responses", {"api": "responses"}, RESPONSE),
    ],
)
async def test_with_the_fixups_that_it_needed(catalog, lab, protocol, config, reply):
    provider, prompt = lab.provider(extra_body={"tier": "flex"}, **config), ask(tools=[WEATHER], temperature=0.2)
    lab.script(fail(400, "temperature is not supported"), reply)
    form = (await catalog(lab=provider).complete(["lab/m"], prompt)).form
    refused, sent = lab.bodies
    assert "temperature" in refused and "temperature" not in sent

    restarted = catalog(lab=provider)
    for with_extras in (True, False):
        found = await restarted.request_body("lab/m", prompt, form, with_extras=with_extras)
        assert msgspec.json.decode(msgspec.json.encode(found)) == [protocol, sent]
        sent.pop("tier", None)
    assert await restarted.request_body("gone/m", prompt, form, with_extras=True) is None
