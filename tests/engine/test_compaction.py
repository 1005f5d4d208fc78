import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.messages import ToolCall, ToolResult, new_message
from scrubjay.memory.compaction import to_evict
from scrubjay.memory.prompt_history import model_messages
from tests.support.histories import history, texts
from tests.support.scripted_model import Step

SEARCH = 'CALL conversation_search {"query": "nothing"}'


def is_summarizer(request):
    return "Sum up" in str(request["messages"][0]) + str(request["messages"][-1])


@pytest.fixture
def summaries(model):
    """Has the model write short summaries, and gives the requests for them."""
    model.answer = lambda request: Step(text="They talked.") if is_summarizer(request) else None
    return lambda: [request for request in model.requests if is_summarizer(request)]


def talk(client, agent, turns, size=100, **options):
    replies = [
        client.agents.messages.create(agent.id, input=f"turn{n}x {'word ' * size}\nSAY ok{n}", **options)
        for n in range(turns)
    ]
    assert [reply.messages[-1].content for reply in replies] == [f"ok{n}" for n in range(turns)]
    return replies


def test_a_sliding_window_evicts_its_share_and_no_more(client, http, new_agent, model, summaries):
    agent = new_agent(compaction_settings={"sliding_window_percentage": 0.15})
    for n in range(10, 50):
        client.agents.messages.create(agent.id, input=f'turn{n}\nCALL memory_replace {{"label": "no"}}\nSAY ok')
    done = client.agents.messages.compact(agent.id)
    assert (done.summary, done.num_messages_before, done.num_messages_after) == ("They talked.", 161, 138)
    client.agents.messages.create(agent.id, input="hi")
    sent = model.requests[-1]["messages"]
    assert ("They talked." in sent[1]["content"], sent[2]["content"][:6]) == (True, "turn16")
    assert len(texts(history(http, agent.id), "user")) == 41
    ids, in_window = (
        [message["id"] for message in history(http, agent.id)],
        client.agents.retrieve(agent.id).message_ids,
    )
    assert in_window == [ids[0], ids[-3], *ids[25:-3], *ids[-2:]]  # the summary comes second
    assert (
        "turn10"
        in client.agents.messages.create(agent.id, input=SEARCH.replace("nothing", "turn10")).messages[1].tool_return
    )


@pytest.mark.parametrize("mode", ["sliding_window", "all", "self_compact_all", "self_compact_sliding_window"])
def test_an_agent_talks_on_and_on_in_a_small_window(client, new_agent, model, summaries, mode):
    agent = new_agent(context_window_limit=3000, compaction_settings={"mode": mode, "model": "openai/gpt-4o"})
    replies = talk(client, agent, 40, include_compaction_messages=True)
    assert max(map(len, model.bodies)) // 4 < 3200
    event, summary, _ = next(reply.messages for reply in replies if len(reply.messages) > 1)
    assert (event.event_type, summary.summary, summary.compaction_stats.context_window) == (
        "compaction",
        "They talked.",
        3000,
    )
    own = mode.startswith("self_")
    assert {(request["model"], "tools" in request) for request in summaries()} == {
        ("gpt-4o-mini" if own else "gpt-4o", own)
    }
    after = model.requests[model.requests.index(summaries()[0]) + 1]["messages"]
    assert (len(after) == 3) == mode.endswith("all")


def test_a_provider_with_a_smaller_window_than_we_think_gets_every_turn_answered(client, new_agent, model):
    model.context_limit = 6000  # and its summaries, being echoes, are as long as they can be
    talk(client, new_agent(), 100, size=200)


def test_a_history_too_long_for_the_summarizer_is_read_in_pieces(client, new_agent, model, summaries):
    seeds = [{"role": "user", "content": f"seed{n}x " + "word " * 200} for n in range(100)]
    agent, model.context_limit = new_agent(initial_message_sequence=seeds), 4000
    client.agents.messages.compact(agent.id, compaction_settings={"mode": "all"})
    read = str([request for request in summaries() if len(json.dumps(request)) // 4 <= 4000])
    assert all(f"seed{n}x" in read for n in range(100))


def test_reasoning_tokens_are_not_context(client, new_agent, model):
    usage = {"prompt_tokens": 3000, "completion_tokens": 6010, "completion_tokens_details": {"reasoning_tokens": 6000}}
    model.answer = lambda request: Step(text="brief", usage=usage)
    agent = new_agent(context_window_limit=8000)
    for _ in range(3):
        client.agents.messages.create(agent.id, input="hi")
    assert len(model.requests) == 3


def test_a_failing_summarizer_costs_no_turn_but_fails_a_manual_compaction(client, http, new_agent, model):
    model.answer = lambda request: Step(fail=400) if is_summarizer(request) else None
    agent = new_agent(context_window_limit=3000)
    talk(client, agent, 30)
    assert "without a summary" in model.requests[-1]["messages"][1]["content"]
    assert http.post(f"/v1/agents/{agent.id}/summarize").json()["error"]["type"] == "llm_bad_request"
    assert http.post(f"/v1/agents/{new_agent().id}/summarize").status_code == 400


def test_a_pending_approval_is_kept(client, new_agent, summaries):
    agent = new_agent()
    talk(client, agent, 2)
    call = (
        client.agents.messages.create(agent.id, input="CALL local", client_tools=[{"name": "local"}])
        .messages[-1]
        .tool_call
    )
    assert client.agents.messages.compact(agent.id, compaction_settings={"mode": "all"}).num_messages_after == 4
    result = {"type": "tool", "tool_call_id": call.tool_call_id, "status": "success", "tool_return": "here"}
    assert (
        client.agents.messages.create(agent.id, messages=[{"type": "approval", "approvals": [result]}])
        .messages[-1]
        .content
        == "done: here"
    )


def test_memory_larger_than_the_window_is_a_clear_failure(client, http, new_agent):
    agent = new_agent(context_window_limit=3000, memory_blocks=[{"label": "human", "value": "x" * 20_000}])
    response = http.post(f"/v1/agents/{agent.id}/messages", json={"input": "hi"})
    assert (response.status_code, "context window" in response.json()["error"]["message"]) == (400, True)
    assert client.runs.retrieve(response.json()["run_id"]).stop_reason == "context_window_overflow_in_system_prompt"


@st.composite
def contexts(draw):
    log = []
    for turn, steps in enumerate(draw(st.lists(st.lists(st.integers(0, 400), max_size=4), min_size=1, max_size=6))):
        log.append(new_message("user", "ask", run_id=str(turn), agent_id="a"))
        for n, size in enumerate(steps):
            log.append(new_message("assistant", [ToolCall(f"{turn}.{n}", "tool", "{}")], agent_id="a"))
            log.append(new_message("tool", [ToolResult(f"{turn}.{n}", "x" * size)], agent_id="a"))
    return log


@given(contexts(), st.floats(0.01, 1), st.integers(-10, 1000), st.booleans())
def test_eviction_never_splits_a_call_from_its_result(context, share, budget, mid_turn):
    leaving = to_evict(context, share, budget, mid_turn=mid_turn)
    kept = [message for message in context if message not in leaving]
    assert [call.id for m in kept for call in m.calls] == [result.call_id for m in kept for result in m.results]
    if mid_turn:
        assert context[-1] in kept
        assert [m for m in context if m.role == "user"][-1] in kept


@given(contexts(), st.randoms())
def test_a_prompt_is_valid_whatever_was_erased_from_the_context(context, random):
    shown = model_messages([message for message in context if random.random() < 0.7], "a", 8000, None)
    for message, following in zip([None, *shown], [*shown, None], strict=True):
        assert [call.id for call in (message.calls if message else ())] == [
            r.call_id for r in (following.results if following else ())
        ]
