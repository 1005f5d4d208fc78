"""What a finished run says of itself: its requests, its context, its retries and its tokens."""

import io

import pytest
from PIL import Image

from tests.attachments.files import image
from tests.support.scripted_model import Step
from tests.support.waiting import wait_for

INSERT = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


@pytest.fixture
def say(api):
    return lambda agent, text, **options: api("POST", f"/agents/{agent.id}/messages", input=text, **options)["usage"][
        "run_ids"
    ][0]


def steps_of(api, agent):
    return api("GET", f"/steps/?agent_id={agent.id}&order=asc")


def test_a_trace_is_the_request_that_the_model_received(api, model, new_agent, say):
    agent = new_agent(
        extra_body={"profile": {"recall": 3}}, timezone="Asia/Tokyo", secrets={"DOOR": "open-sesame-4711"}
    )
    api("POST", f"/agents/{agent.id}/archival-memory", text="The oldest hive swarmed in June.")
    wait_for(lambda: api("GET", f"/agents/{agent.id}/archival-memory/search?query=hive")["results"])
    Image.new("RGB", (2400, 8), "red").save(wide := io.BytesIO(), "PNG")  # it is sent scaled down
    say(agent, "When did the oldest hive swarm?")
    say(agent, f"{INSERT}\nSAY The code is open-sesame-4711.")
    api("PATCH", f"/agents/{agent.id}/core-memory/blocks/human", value="Name: Ada Lovelace.")
    say(agent, [{"type": "text", "text": 'CALL memory_replace {"label": "none"}'}, image(wide.getvalue())])
    say(agent, "And now?", client_instructions="Be brief.", client_tools=[{"name": "ring"}])

    received = model.stamped_requests
    for sign in ("swarmed in June", "The time is", "<system_note>", "image_url", "Failed", "Lovelace", "'ring'"):
        assert sign in str(received)
    assert [api("GET", f"/steps/{step['id']}/trace")["request_json"] for step in steps_of(api, agent)] == received


def test_a_run_keeps_the_context_that_it_had(api, new_agent, say):
    agent = new_agent()
    first = say(agent, "Hello.")
    expected = api("GET", f"/agents/{agent.id}/run-context")
    api("PATCH", f"/agents/{agent.id}", profile={"timeout": 7, "fallbacks": ["openai/gpt-4o"]})
    second = say(agent, "Hello.")
    third = say(agent, "Hello.", override_model="openai/gpt-4.1")

    (then,), (later,), (last,) = (api("GET", f"/runs/{run}/context") for run in (first, second, third))
    assert then == {key: expected[key] for key in then} and then["tools"]
    assert (later["timeout"], later["fallbacks"]) == (7, ["openai/gpt-4o"])
    assert (later["model"], last["model"]) == (then["model"], "openai/gpt-4.1")


def test_a_step_tells_of_its_retries_and_their_time(api, http, model, new_agent, say):
    agent, failures = new_agent(), [Step(fail=500)]
    model.answer = lambda request: failures.pop() if failures else None
    say(agent, "Hello.")
    failures += [Step(0.05, fail=401), Step(0.05, fail=503)]
    assert not http.post(f"/v1/agents/{agent.id}/messages", json={"input": "Again."}).is_success

    answered, failed = steps_of(api, agent)
    assert [(step["status"], [each["status"] for each in step["retries"]]) for step in (answered, failed)] == [
        ("success", [500]),
        ("failed", [503]),
    ]
    assert failed["llm_request_ns"] >= 100_000_000
    assert api("GET", f"/steps/{failed['id']}/trace")["request_json"] == model.stamped_requests[-1]


def test_a_runs_tokens_are_those_of_its_steps_and_compactions(api, model, new_agent, say):
    agent = new_agent(context_window_limit=8000)
    model.answer = lambda request: Step(text="They talked.")
    for _ in range(12):
        run = say(agent, "word " * 1000, include_return_message_types=["assistant_message"])
        listed = api("GET", f"/runs/{run}/messages?include_all=true")
        if stats := next((each["compaction_stats"] for each in listed if "summary" in each), None):
            break
    assert [each["message_type"] for each in listed] == ["user_message", "summary_message", "assistant_message"]
    (step,), usage = api("GET", f"/runs/{run}/steps"), api("GET", f"/runs/{run}/usage")
    assert all(usage[key] == step[key] + stats[key] > step[key] for key in ("prompt_tokens", "completion_tokens"))


def test_the_command_line_says_that_a_run_waits(server, new_agent, say):
    agent = new_agent(tool_rules=[{"type": "requires_approval", "tool_name": "memory_insert"}])
    assert "waiting for approval" in server.run("runs", "show", say(agent, INSERT)).stdout
