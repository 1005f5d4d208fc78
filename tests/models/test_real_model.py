"""With no key and a real model. Set SCRUBJAY_TEST_MODEL_DIR to a folder in which to keep it; `-s` shows the chat."""

import os

import pytest

from tests.support.server import Server

FOLDER = os.environ.get("SCRUBJAY_TEST_MODEL_DIR")

pytestmark = [
    pytest.mark.skipif(not FOLDER, reason="set SCRUBJAY_TEST_MODEL_DIR to download and run a real model"),
    pytest.mark.timeout(3600),
]


def test_a_corrected_fact_outlives_a_restart(tmp_path):
    passed_on = {name: value for name, value in os.environ.items() if name.startswith(("HF_", "SCRUBJAY_LOCAL_"))}
    with Server(tmp_path, env={"HF_HUB_OFFLINE": None, "SCRUBJAY_MODEL_DIR": FOLDER, **passed_on}) as server:
        server.http.timeout = 3000
        agent = server.http.post("/v1/agents/", json={"model": "local/default", "profile": {"facts": True}}).json()
        path = f"/v1/agents/{agent['id']}"

        def send(text):
            messages = server.http.post(f"{path}/messages", json={"input": text}).raise_for_status().json()["messages"]
            print(f"\nuser: {text}\nagent: {messages[-1]['content']}")
            return messages[-1]["content"]

        send("I live in Oslo.")
        send("I have moved to Bergen.")
        server.http.post(f"{path}/facts/extract").raise_for_status()
        (fact,) = server.http.get(f"{path}/facts").json()
        assert "Bergen" in fact["text"]

        server.restart()
        server.client.agents.messages.reset(agent["id"])
        assert "Bergen" in send("Where do I live?")
