"""What a failed, cancelled or flushed turn leaves behind for the next one."""

import json

import pytest

from tests.support.histories import assert_calls_are_paired, history, texts
from tests.support.scripted_model import Step
from tests.support.waiting import wait_for

IMAGE = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}


def send(http, agent, content, route="", **more):
    return http.post(f"/v1/agents/{agent.id}/messages{route}", json={"input": content, **more})


def cancel(http, agent):
    return http.post(f"/v1/agents/{agent.id}/messages/cancel", json={}).raise_for_status()


def link(http, source, target, name):
    body = {"to": target.id, "name": name, "execute_message": ""}
    http.post(f"/v1/agents/{source.id}/navigation", json=body).raise_for_status()


def call(name, **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return Step(calls=[{"id": f"call_{name}", "type": "function", "function": function}])


def last_prompt(model):
    return json.dumps(model.requests[-1]["messages"])


def refuse_images(request):
    return Step(fail=400) if "image_url" in json.dumps(request["messages"]) else None


@pytest.mark.parametrize("first", ["answered", "cancelled"])
def test_an_earlier_image_that_the_provider_now_refuses_does_not_wedge_the_conversation(http, new_agent, model, first):
    agent = new_agent()
    if first == "answered":  # then its link expires, or the agent moves to a model that can't see
        send(http, agent, [{"type": "text", "text": "look"}, IMAGE]).raise_for_status()
    else:
        send(http, agent, [{"type": "text", "text": "WAIT never"}, IMAGE], "/async")
        wait_for(lambda: model.requests)
        cancel(http, agent)
    model.answer = refuse_images
    send(http, agent, "one")
    assert send(http, agent, "two").status_code == 200


@pytest.mark.parametrize("ending", ["failed", "cancelled"])
def test_an_agent_that_forgets_each_turn_also_forgets_one_that_ended_early(http, new_agent, model, ending):
    agent = new_agent(message_buffer_autoclear=True)
    if ending == "failed":
        assert send(http, agent, "my card is 4111\nFAIL 401").status_code == 401
    else:
        send(http, agent, "my card is 4111\nWAIT never", "/async")
        wait_for(lambda: model.requests)
        cancel(http, agent)
    send(http, agent, "another customer").raise_for_status()
    assert "my card" not in last_prompt(model)


def test_a_resumed_run_asks_its_question_again_though_a_note_came_with_it(client, http, new_agent, model):
    agent = new_agent()
    send(http, agent, "hello")
    client.agents.blocks.update("human", agent_id=agent.id, value="Name: Grace.")
    model.answer = lambda request: Step(fail=400)
    assert send(http, agent, "question", otid="k").status_code == 400
    model.answer = None
    assert texts(send(http, agent, "question", otid="k").json()["messages"], "assistant") == ["echo: question"]


def test_cancelled_messages_are_listed_in_the_order_of_their_arrival(http, new_agent, model):
    agent, sent = new_agent(), ["WAIT never", "two", "three", "four"]
    for text in sent:
        send(http, agent, text, "/async")
    cancel(http, agent)
    assert texts(history(http, agent.id), "user") == sent


def test_a_memory_edit_still_shows_after_a_flush_hid_its_result(http, new_agent, model):
    agent = new_agent()
    link(http, agent, agent, "again")
    send(http, agent, "hello")
    edit = 'CALL memory_insert {"label": "human", "new_string": "Likes \\u0074ea."}'
    assert "lost the thread" in send(http, agent, f"{edit}\nCALL again {{}}\nCALL again {{}}").text
    send(http, agent, "what do I like?")
    assert "Likes tea." in last_prompt(model)


def test_a_message_that_can_never_fit_does_not_cost_the_context(http, new_agent, model):
    agent, model.context_limit = new_agent(context_window_limit=8000), 8000
    send(http, agent, "the code word is quince").raise_for_status()
    model.answer = lambda request: None if request.get("tools") else Step(text="They talked.")
    assert send(http, agent, "word " * 20_000).status_code == 400
    send(http, agent, "go on").raise_for_status()
    assert "quince" in last_prompt(model)


def test_an_outage_evicts_nothing_from_a_context_that_still_fits(http, new_agent, model):
    agent = new_agent(context_window_limit=8000)
    send(http, agent, "the code word is quince\nSAY ok\n" + "word " * 5000).raise_for_status()
    model.answer = lambda request: Step(fail=401)
    assert send(http, agent, "SAY ok\n" + "word " * 500).status_code == 401
    model.answer = None
    send(http, agent, "go on").raise_for_status()
    assert "quince" in last_prompt(model)


def test_the_targets_prompt_does_not_end_with_what_was_said_while_handing_over(http, new_agent, model):
    first, second = new_agent(), new_agent()
    link(http, first, second, "onward")
    steps = iter([Step(text="One moment.", calls=call("onward").calls), Step(text="Here I am.")])
    model.answer = lambda request: next(steps)
    send(http, first, "help").raise_for_status()
    assert model.requests[-1]["messages"][-1]["role"] == "user"


def test_a_summary_does_not_show_one_agent_the_tool_results_of_another(http, new_agent, model):
    first, second = new_agent(memory_blocks=[{"label": "human", "value": "PIN 7391"}]), new_agent()
    link(http, first, second, "onward")
    steps = iter([call("memory_insert", label="human", new_string="x"), call("onward"), Step(text="Here I am.")])
    model.answer = lambda request: next(steps, None)
    send(http, first, "help").raise_for_status()
    http.post(f"/v1/agents/{first.id}/summarize", json={"compaction_settings": {"mode": "all"}}).raise_for_status()
    send(http, first, "go on").raise_for_status()
    assert "PIN 7391" not in last_prompt(model)


def test_deleting_the_active_agent_keeps_the_conversation_and_its_messages(client, http, new_agent, model):
    first, second = new_agent(), new_agent()
    http.post(f"/v1/conversations/{first.id}/navigation", json={"to": second.id}).raise_for_status()
    send(http, first, "one").raise_for_status()
    client.agents.delete(second.id)
    reply = send(http, first, 'CALL memory_insert {"label": "human", "new_string": "x"}').raise_for_status().json()
    assert reply["messages"][-1]["content"].startswith("done")
    assert len(texts(history(http, first.id), "user")) == 2
    assert http.get(f"/v1/conversations/{first.id}/navigation").json()["active_agent_id"] == first.id
    assert {message["agent_id"] for message in history(http, first.id)[-4:]} == {first.id}


def test_an_otid_beside_the_messages_is_a_key_too(http, new_agent, model):
    agent, body = new_agent(), {"messages": [{"role": "user", "content": "pay"}], "otid": "k"}
    replies = [http.post(f"/v1/agents/{agent.id}/messages", json=body) for _ in range(2)]
    assert len(model.requests) == (1 if replies[0].is_success else 0)


def test_a_resumed_run_of_an_agent_that_forgets_each_turn_still_has_its_question(http, new_agent, model):
    agent, text = new_agent(message_buffer_autoclear=True), 'quince\nCALL conversation_search {"query": "x"}'
    model.answer = lambda request: Step(fail=401) if request["messages"][-1]["role"] == "tool" else None
    assert send(http, agent, text, otid="k").status_code == 401
    model.answer = None
    send(http, agent, text, otid="k").raise_for_status()
    assert "quince" in last_prompt(model)


def test_a_long_message_that_fits_the_providers_smaller_window_alone_is_answered(http, new_agent, model):
    agent, model.context_limit = new_agent(), 16_000
    model.answer = lambda request: Step(text="Noted.")
    send(http, agent, "word " * 1600).raise_for_status()
    assert send(http, agent, "word " * 11_500).status_code == 200


@pytest.mark.parametrize("refused", ["at once", "later"])
def test_a_result_that_the_provider_refuses_stays_the_calls_only_one(client, http, new_agent, model, refused):
    agent, tools = new_agent(), [{"name": "camera"}]
    (asked,) = send(http, agent, "CALL camera {}", client_tools=tools).json()["messages"]
    result = {"tool_call_id": asked["tool_call"]["tool_call_id"], "tool_return": [IMAGE]}
    model.answer = refuse_images if refused == "at once" else None
    http.post(f"/v1/agents/{agent.id}/messages", json={"messages": [{"type": "approval", "approvals": [result]}]})
    model.answer = refuse_images
    send(http, agent, "the code word is quince").raise_for_status()
    assert_calls_are_paired(history(http, agent.id))

    fork = client.conversations.fork("default", agent_id=agent.id)
    http.post(f"/v1/conversations/{fork.id}/messages", json={"input": "go on", "streaming": False}).raise_for_status()
    assert "quince" in last_prompt(model)
    shorter = client.agents.retrieve(agent.id).message_ids[:-1]
    assert client.agents.update(agent.id, message_ids=shorter).message_ids == shorter


def test_the_model_is_not_told_that_a_call_did_not_run_when_its_result_was_refused(http, new_agent, model):
    agent = new_agent()
    model.answer = lambda request: Step(fail=400) if request["messages"][-1]["role"] == "tool" else None
    assert send(http, agent, 'CALL memory_insert {"label": "human", "new_string": "x"}', otid="k").status_code == 400
    model.answer = lambda request: Step(text="Done.")
    reply = send(http, agent, "again", otid="k").json()["messages"]
    assert [each.get("status") for each in reply] == [None, "success", None]
    assert "provider refused it" in last_prompt(model) and "did not run" not in last_prompt(model)


def test_a_wild_token_count_costs_one_summary(http, new_agent, model):
    agent = new_agent()
    model.answer = lambda request: Step(text="Noted.", usage={"prompt_tokens": 2**31 - 1})
    for text in ("one", "two"):
        send(http, agent, text).raise_for_status()
    assert len(model.requests) == 3


def test_an_openai_client_can_go_on_after_the_turn_with_its_results_failed(http, new_agent, model):
    chat = [{"role": "user", "content": "CALL camera {}"}]
    body = {"model": new_agent().id, "messages": chat, "tools": [{"type": "function", "function": {"name": "camera"}}]}
    asked = http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]
    chat += [asked, {"role": "tool", "tool_call_id": asked["tool_calls"][0]["id"], "content": "a quince"}]
    model.answer = lambda request: Step(fail=401)
    assert http.post("/v1/chat/completions", json=body).status_code == 401
    model.answer = None
    chat.append({"role": "user", "content": "well?"})
    assert http.post("/v1/chat/completions", json=body).json()["choices"][0]["message"]["content"] == "echo: well?"
    assert last_prompt(model).count("a quince") == 1


def test_a_failed_batch_that_is_sent_again_ends_as_its_runs_do(http, new_agent, model):
    requests = [{"agent_id": new_agent().id, "input": text, "otid": "k"} for text in ("quince", "plum")]

    def outcome():
        batch = http.post("/v1/messages/batches", json={"requests": requests}).json()
        return wait_for(lambda: (now := http.get(f"/v1/messages/batches/{batch['id']}").json())["completed_at"] and now)

    model.answer = lambda request: Step(fail=401) if "quince" in json.dumps(request) else None
    first = outcome()
    model.answer = None
    second = outcome()
    assert (first["status"], second["status"], second["id"]) == ("failed", "completed", first["id"])
