"""What a client sees of an agent, in a form that can be compared between servers."""

import json
import re

_ID = re.compile(r"\b(agent|block|tool|message|conv|passage|archive|source|file|group|identity|version)-[0-9a-f-]{36}")


def listed(client, agent_id, **options):
    """All of an agent's messages, oldest first."""
    found = []
    while page := client.agents.messages.list(
        agent_id,
        order="asc",
        limit=500,
        use_assistant_message=False,
        **options,
        **({"after": found[-1]["id"]} if found else {}),
    ).items:
        found += [message.to_dict(mode="json", warnings=False) for message in page]
    return found


def without(value, *keys):
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def renumbered(value):
    """Ids become numbers in their order of appearance, so what was shared still looks shared."""
    seen = {}
    return json.loads(_ID.sub(lambda id: seen.setdefault(id[0], f"{id[1]}#{len(seen)}"), json.dumps(value)))


def differences(one, other, path=""):
    if isinstance(one, dict) and isinstance(other, dict):
        return [d for key in one | other for d in differences(one.get(key), other.get(key), f"{path}.{key}")]
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return [d for n, pair in enumerate(zip(one, other, strict=True)) for d in differences(*pair, f"{path}[{n}]")]
    return [] if one == other else [f"{path}: {one!r:.300} != {other!r:.300}"]


def assert_same(one, other):
    assert not (found := differences(one, other)), "\n".join(found[:20])
