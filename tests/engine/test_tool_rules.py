import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.tool_rules import CallHistory, ToolRule, offer
from tests.support.scripted_model import Step, tool_call

INSERT, REPLACE, RETHINK, SEARCH = "memory_insert", "memory_replace", "memory_rethink", "conversation_search"
ARGUMENTS = {
    INSERT: {"label": "human", "new_string": "x"},
    RETHINK: {"label": "human", "new_memory": "true"},
    SEARCH: {"query": "x"},
}
ALL = {INSERT, REPLACE, RETHINK, SEARCH}


def call(name, **more):
    return f"CALL {name} {json.dumps(ARGUMENTS.get(name, {}) | more)}"


@pytest.fixture
def ruled(client, new_agent, model):
    """Runs a script under rules. Returns the reply, and each step's offered tools and whether a call was forced."""

    def run(rules, *script):
        agent = new_agent(tools=[RETHINK], tool_rules=rules, include_base_tool_rules=False)
        reply = client.agents.messages.create(agent.id, input="\n".join(script))
        return reply, [
            ({t["function"]["name"] for t in r["tools"]}, r.get("tool_choice") == "required") for r in model.requests
        ]

    return run


def test_run_first_forces_its_tool_and_presets_arguments(ruled):
    reply, steps = ruled([{"type": "run_first", "tool_name": INSERT, "args": {"new_string": "preset"}}], call(INSERT))
    assert (steps, reply.messages[1].tool_return) == ([({INSERT}, True), (ALL, False)], "Name: Ada.\npreset")


def test_preset_arguments_that_break_the_schema_stop_the_turn(ruled):
    reply, _ = ruled([{"type": "run_first", "tool_name": INSERT, "args": {"nonsense": 1}}], call(INSERT))
    assert (reply.stop_reason.stop_reason, reply.messages[-1].status) == ("invalid_tool_call", "error")


def test_a_forced_step_with_no_call_fails(ruled):
    assert ruled([{"type": "run_first", "tool_name": INSERT}], "SAY no")[0].stop_reason.stop_reason == "no_tool_call"


def test_exit_loop_ends_the_turn_even_on_failure(ruled):
    reply, steps = ruled([{"type": "exit_loop", "tool_name": INSERT}], call(INSERT, label="missing"))
    assert (reply.stop_reason.stop_reason, reply.messages[-1].status, len(steps)) == ("tool_rule", "error", 1)


def test_child_and_parent_rules(ruled):
    rules = [
        {"type": "constrain_child_tools", "tool_name": INSERT, "children": [SEARCH]},
        {"type": "parent_last_tool", "tool_name": SEARCH, "children": [RETHINK]},
    ]
    _, steps = ruled(rules, call(INSERT), call(SEARCH), call(RETHINK))
    assert steps == [(ALL - {RETHINK}, False), ({SEARCH}, True), ({RETHINK}, True), (ALL - {RETHINK}, False)]


@pytest.mark.parametrize(("output", "offered"), [("true", {SEARCH}), ("1.0", {REPLACE}), ("other", {INSERT})])
def test_a_conditional_rule_reads_the_output(ruled, output, offered):
    rule = {
        "type": "conditional",
        "tool_name": RETHINK,
        "child_output_mapping": {"True": SEARCH, "1": REPLACE},
        "default_child": INSERT,
    }
    assert ruled([rule], call(RETHINK, new_memory=output))[1][1] == (offered, True)


def test_max_count_withdraws_a_tool_and_calling_it_anyway_is_an_error(ruled, model):
    model.answer = lambda request: (
        Step(calls=[tool_call(INSERT, ARGUMENTS[INSERT])]) if len(model.bodies) <= 3 else None
    )
    reply, steps = ruled([{"type": "max_count_per_step", "tool_name": INSERT, "max_count_limit": 2}], "go")
    assert [INSERT in names for names, _ in steps] == [True, True, False, False]
    assert (reply.messages[5].status, "valid tools" in reply.messages[5].tool_return) == ("error", True)


def test_required_before_exit_outlasts_a_reply_and_an_exit_rule(ruled, model):
    plan = [
        Step(text="bye"),
        Step(calls=[tool_call(INSERT, ARGUMENTS[INSERT])]),
        Step(calls=[tool_call(SEARCH, ARGUMENTS[SEARCH])]),
    ]
    model.answer = lambda request: plan.pop(0) if plan else Step(text="now")
    reply, steps = ruled(
        [{"type": "required_before_exit", "tool_name": SEARCH}, {"type": "exit_loop", "tool_name": INSERT}], "go"
    )
    assert (len(steps), reply.messages[-1].content, reply.stop_reason.stop_reason) == (4, "now", "end_turn")


def test_a_heartbeat_agent_speaks_through_send_message(client, new_agent, model):
    agent = new_agent(agent_type="memgpt_v2_agent")
    script = f"{call(INSERT)}\n{call('send_message', message='Noted.')}"  # memory_insert has a continue_loop rule
    reply = client.agents.messages.create(agent.id, input=script)
    assert ([m.message_type for m in reply.messages][-2:], reply.messages[-1].content) == (
        ["tool_return_message", "assistant_message"],
        "Noted.",
    )
    assert (reply.stop_reason.stop_reason, model.requests[0]["tool_choice"]) == ("end_turn", "required")
    asks = {
        t["function"]["name"]: "request_heartbeat" in t["function"]["parameters"]["properties"]
        for t in model.requests[0]["tools"]
    }
    assert (asks[INSERT], asks["send_message"]) == (True, False)
    raw = client.agents.messages.create(agent.id, input=call("send_message", message="x"), use_assistant_message=False)
    assert [m.message_type for m in raw.messages] == ["tool_call_message", "tool_return_message"]


@pytest.mark.parametrize(("asked", "steps"), [(False, 1), (True, 2)])
def test_a_heartbeat_agent_goes_on_only_when_it_asks_to(client, new_agent, asked, steps):
    agent = new_agent(agent_type="memgpt_v2_agent", include_base_tool_rules=False)
    assert (
        client.agents.messages.create(agent.id, input=call(INSERT, request_heartbeat=asked)).usage.step_count == steps
    )


names = st.sampled_from("abcd")
rules = st.builds(
    ToolRule,
    type=st.sampled_from(
        ["run_first", "constrain_child_tools", "parent_last_tool", "conditional", "max_count_per_step"]
    ),
    tool_name=names,
    children=st.lists(names).map(tuple),
    child_output_mapping=st.dictionaries(st.text(max_size=3), names),
    max_count_limit=st.integers(1, 2),
)


@given(st.lists(rules, max_size=5), st.lists(names), st.text(), st.lists(names, min_size=1, unique=True))
def test_an_offer_is_never_empty_holds_only_attached_tools_and_ignores_the_rules_order(rules, called, output, attached):
    history = CallHistory(tuple(called), output)
    offered = set(offer(rules, history, attached).names)
    assert set() < offered <= set(attached)
    assert offered == set(offer(rules[::-1], history, attached).names)
