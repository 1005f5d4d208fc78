from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.histories import history, texts, touches
from tests.support.scripted_model import Step
from tests.support.waiting import wait_for

RESEND = {"x-stainless-retry-count": "1"}
ROUTES = {
    "blocking": ("/v1/agents/ID/messages", {}),
    "streaming": ("/v1/agents/ID/messages", {"streaming": True}),
    "stream": ("/v1/agents/ID/messages/stream", {"stream_tokens": True}),
    "async": ("/v1/agents/ID/messages/async", {}),
    "conversation": ("/v1/conversations/ID/messages", {"background": True}),
    "conversation, blocking": ("/v1/conversations/ID/messages", {"streaming": False}),
}


@pytest.mark.parametrize("by_header", [False, True])
@pytest.mark.parametrize("route", ROUTES)
def test_the_same_key_runs_once_on_every_route(client, http, new_agent, new_touch, model, route, by_header):
    tool = new_touch()
    agent, (path, more) = new_agent(tools=[tool]), ROUTES[route]
    message = {"role": "user", "content": f'CALL {tool} {{"mark": "m"}}\nSAY ok', "otid": None if by_header else "k"}
    for _ in range(2):
        headers = {"idempotency-key": "k"} if by_header else {}
        response = http.post(path.replace("ID", agent.id), json={"messages": [message], **more}, headers=headers)
        (run,) = client.runs.list(agent_id=agent.id).items
        assert run.id in response.text
        assert route == "async" or '"content":"ok"' in response.text
        wait_for(lambda run=run: client.runs.retrieve(run.id).status == "completed")
    assert (touches(model)["m"], texts(history(http, agent.id), "assistant")) == (1, ["ok"])


def test_a_retry_joins_the_run_that_a_slow_model_holds(client, http, new_agent, model):
    agent = new_agent()
    messages = [{"role": "user", "content": "WAIT slow\nSAY at last", "otid": "k"}]
    with client.agents.messages.create(agent.id, messages=messages, streaming=True) as first:
        assert next(first).message_type == "ping"
    second = client.agents.messages.create(agent.id, messages=messages, streaming=True)
    model.release("slow")
    assert [chunk.content for chunk in second if chunk.message_type == "assistant_message"] == ["at last"]
    assert (len(history(http, agent.id)), len(model.requests)) == (3, 1)


@pytest.mark.parametrize("between", [[], ["meanwhile"]])
def test_a_retry_resumes_a_failed_run(client, http, new_agent, model, between):
    agent = new_agent()
    path, body = f"/v1/agents/{agent.id}/messages", {"input": "question", "otid": "k"}
    model.answer = lambda request: Step(fail=500)
    failed = http.post(path, json=body).json()
    model.answer = None
    for text in between:
        client.agents.messages.create(agent.id, input=text)
    reply = http.post(path, json=body).json()
    assert (reply["usage"]["run_ids"], reply["messages"][-1]["content"]) == ([failed["run_id"]], "echo: question")
    assert texts(history(http, agent.id), "user") == ["question", *between]


def test_a_resumed_run_does_not_call_its_tools_again(http, new_agent, new_touch, model):
    tool = new_touch()
    path, body = (
        f"/v1/agents/{new_agent(tools=[tool]).id}/messages",
        {"input": f'CALL {tool} {{"mark": "m"}}', "otid": "k"},
    )
    model.answer = lambda request: Step(fail=500) if request["messages"][-1]["role"] == "tool" else None
    assert http.post(path, json=body).status_code == 502
    model.answer = None
    assert (http.post(path, json=body).json()["messages"][-1]["content"], touches(model)["m"]) == ("done: touched m", 1)


def test_the_sdks_own_resend_after_a_time_out_joins_the_first_request(client, http, new_agent, model):
    agent, impatient = new_agent(), client.with_options(timeout=1, max_retries=20)
    tries = []
    impatient._client.event_hooks["request"].append(tries.append)
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(impatient.agents.messages.create, agent.id, input="WAIT slow\nSAY once")
        wait_for(lambda: len(tries) >= 2)
        model.release("slow")
    impatient._client.event_hooks["request"].clear()
    assert reply.result().messages[-1].content == "once"
    assert texts(history(http, agent.id), "assistant") == ["once"]


def test_a_resend_gets_a_reply_that_nobody_received_but_only_once(server, client, http, new_agent, model):
    agent = new_agent()
    path, body = f"/v1/agents/{agent.id}/messages", {"input": "WAIT slow\nSAY yes"}
    with pytest.raises(httpx.ReadTimeout):
        http.post(path, json=body, timeout=httpx.Timeout(60, read=0.3))
    wait_for(lambda: model.requests)
    (run,) = client.runs.list(agent_id=agent.id).items
    model.release("slow")
    wait_for(lambda: client.runs.retrieve(run.id).stop_reason)
    ids = [http.post(path, json=body, headers=RESEND).json()["usage"]["run_ids"] for _ in range(2)]
    assert ids[0] == [run.id] != ids[1]


def test_a_second_yes_is_never_swallowed(http, new_agent):
    agent = new_agent()
    for headers in ({}, {}, RESEND):
        http.post(f"/v1/agents/{agent.id}/messages", json={"input": "yes"}, headers=headers)
    assert texts(history(http, agent.id), "user") == ["yes"] * 3
