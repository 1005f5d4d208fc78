from dataclasses import replace

import pytest

from tests.gateway.conftest import telegram, world  # noqa: F401
from tests.support.scripted_model import next_step


@pytest.fixture
def start(world):  # noqa: F811
    """Starts a node on which each call of the default model costs $1, and `lab/mystery` has no price."""
    usage = {"prompt_tokens": 900, "completion_tokens": 50, "total_tokens": 950}
    world.model.answer = lambda request: replace(next_step(request), usage=usage)
    providers = f"""
[providers.openai]
prices = {{ gpt-4o-mini = {{ input = 1000, output = 2000 }}, text-embedding-3-small = {{ input = 0.02 }} }}
[providers.lab]
base_url = "{world.model.url}"
models = ["mystery", "qwen3"]
prices = {{ qwen3 = {{ input = 100, output = 200 }} }}
"""

    async def start(config=""):
        node = await world.start(f"{config}\n{providers}")
        node.jay = (await node.get("/agents/", name="jay"))[0]["id"]

        async def send(text="hello", agent=node.jay, key=None, **body):
            headers = {"authorization": f"Bearer {key}"} if key else {}
            return await node.http.post(f"/v1/agents/{agent}/messages", json={"input": text, **body}, headers=headers)

        async def costs(group_by, field=None, **query):
            rows = await node.get("/usage", group_by=group_by, **query)
            return {row[field or group_by]: row["cost_usd"] for row in rows}

        node.send, node.costs = send, costs
        return node

    return start
