"""Agent files and chat exports of any size, the same each time."""

import random
from itertools import accumulate, product

from tests.support.server import MODEL

WORDS = ["".join(parts) for parts in product(["ba", "ko", "mi", "tu", "re", "zan", "pol"], repeat=4)]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))


def sentence(rng):
    return " ".join(rng.choices(WORDS, cum_weights=_ZIPF, k=20)) + "."


def _log(rng, first, count):
    rows = [
        {
            "id": f"message-{number}",
            "role": ("user", "assistant")[number % 2],
            "content": [{"type": "text", "text": f"{number}: {sentence(rng)}"}],
            "created_at": "2025-01-01T00:00:00Z",
        }
        for number in range(first, first + count)
    ]
    return {"messages": rows, "in_context_message_ids": [row["id"] for row in rows[-40:]]}


def agent_file(messages, *, users=0, passages=0):
    """Each user has two messages and a value of the block."""
    rng = random.Random(1)
    human = {"label": "human", "value": "", "scope": "user"}
    extension = {"scopes": [], "blocks": [], "conversations": []}
    for n in range(users):
        whose = {"agent_id": "agent-0", "audience": f"user:u{n}"}
        extension["scopes"].append({"id": f"scope-{n}", **whose})
        value = {"value": sentence(rng), "scope_id": f"scope-{n}", "source_id": "block-0"}
        extension["blocks"].append({"id": f"block-{n + 1}", **human, **value})
        extension["conversations"].append({"id": f"conv-{n}", "main": True, **whose, **_log(rng, messages + 2 * n, 2)})
    agent = {"id": "agent-0", "name": "large", "model": MODEL, "block_ids": ["block-0"], **_log(rng, 0, messages)}
    if passages:
        agent["archive_id"], extension["archives"] = "archive-0", [{"id": "archive-0", "name": "large"}]
        listed = [{"id": f"passage-{n}", "archive_id": "archive-0", "text": sentence(rng)} for n in range(passages)]
        extension["passages"] = listed
    return {"agents": [agent], "blocks": [{"id": "block-0", **human}], "scrubjay": extension}


def chats(count, length):
    """As Claude exports them."""

    def chat(number):
        rng, date = random.Random(number), {"created_at": "2025-01-01T00:00:00Z"}
        said = [
            {"uuid": f"m{n}", "sender": ("human", "assistant")[n % 2], "text": f"{n}: {sentence(rng)}", **date}
            for n in range(length)
        ]
        return {"uuid": f"c{number}", "name": f"Chat {number}", "chat_messages": said, **date}

    return list(map(chat, range(count)))
