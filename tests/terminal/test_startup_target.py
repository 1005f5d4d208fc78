from itertools import product

import scrubjay

INPUTS = {
    "local_agent_id": ["agent-local", None, ""],
    "local_conversation_id": ["conv-local", None],
    "local_agent_exists": [True, False],
    "global_agent_id": ["agent-global", "agent-local", None, ""],
    "global_agent_exists": [True, False],
    "merged_pinned_count": [0, 1, 5],
    "force_new": [True, False],
    "needs_model_picker": [True, False],
}


def test_the_first_matching_rule_wins_for_every_combination():
    deciding = set()
    for values in product(*INPUTS.values()):
        case = dict(zip(INPUTS, values, strict=True))
        local, last = case["local_agent_id"], case["global_agent_id"]
        rules = [
            (case["force_new"], ("create", None, None)),
            (local and case["local_agent_exists"], ("resume", local, case["local_conversation_id"])),
            (last and case["global_agent_exists"], ("resume", last, None)),
            (case["needs_model_picker"], ("select", None, None)),
            (case["merged_pinned_count"], ("select", None, None)),
            (True, ("create", None, None)),
        ]
        first = next(index for index, (matches, _) in enumerate(rules) if matches)
        deciding.add(first)
        target = scrubjay.resolve_startup_target(**case)
        assert (target.action, target.agent_id, target.conversation_id) == rules[first][1], case
    assert deciding == set(range(6))
