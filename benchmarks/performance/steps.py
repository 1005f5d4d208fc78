"""What particular steps cost: a memory edit to a provider's prompt cache, and a handoff to the server."""

import itertools
import json
from collections import defaultdict
from functools import partial

from benchmarks.performance.client import Client, require
from benchmarks.performance.rig import TURNS_PER_AGENT, percentiles, take_turns

TURNS = 200


def _script(number, every):
    """Edits alternate between adding a fact and changing the one added last."""
    edit, due = divmod(number, every)
    if due:
        return f"This is remark {number}, which is of no lasting interest.", "echo:"
    if edit % 2:
        tool, change = "memory_replace", {"old_string": f"Fact {edit - 1} is new.", "new_string": f"Fact {edit} holds."}
    else:
        tool, change = "memory_insert", {"new_string": f"Fact {edit} is new."}
    return f"CALL {tool} {json.dumps({'label': 'human', **change})}", "done:"


def _prompt_bytes(request):
    """In the order in which a provider reads it: tools, then messages."""
    return "".join(map(json.dumps, [*request.get("tools", ()), *request["messages"]])).encode()


def _shared_length(earlier, later):
    if later.startswith(earlier):
        return len(earlier)
    return next((n for n, (a, b) in enumerate(zip(earlier, later, strict=False)) if a != b), len(later))


async def prefix(rig):
    results = {}
    with Client(rig.scrubjay().url) as client, Client(rig.model.url) as model:
        for name, every in {"edit_every_turn": 1, "edit_every_fifth_turn": 5}.items():
            agent = await client.new_agent(tools=["memory_insert", "memory_replace"])
            await model.call("DELETE", "/_requests")
            for number in range(TURNS):
                await client.turn(agent, *_script(number, every))
            prompts = [_prompt_bytes(request) for request in await model.call("GET", "/_requests")]
            require(len(prompts) >= TURNS + TURNS // every, f"the model saw only {len(prompts)} requests")
            pairs = list(itertools.pairwise(prompts))
            repeated = sum(itertools.starmap(_shared_length, pairs))
            results[name] = {
                "requests": len(prompts),
                "repeated_share": round(repeated / sum(map(len, prompts)), 4),
                "prefix_breaks": sum(not b.startswith(a) for a, b in pairs),
            }
    return results


async def handoff(rig):
    """Both turns call the model twice. In one, the conversation goes to and fro between two agents."""
    samples, edge = defaultdict(list), {"name": "hand_over", "execute_message": "SAY taken over"}
    with Client(rig.scrubjay().url) as client:
        for _ in range(rig.options.sized(10)):
            second = await client.new_agent(profile={"navigation": [{**edge, "kind": "back"}]})
            first = await client.new_agent(profile={"navigation": [{**edge, "to": second}]})
            edit = 'CALL memory_insert {"label": "human", "new_string": "Likes tea."}'
            actions = {
                "handoff": partial(client.turn, first, "CALL hand_over", "taken over"),
                "tool_step": partial(client.turn, await client.new_agent(), edit, "done:"),
            }
            await take_turns(actions, 1)
            for name, times in (await take_turns(actions, TURNS_PER_AGENT)).items():
                samples[name] += times
    return {name: percentiles(times) for name, times in samples.items()}
