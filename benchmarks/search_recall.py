"""Evidence recall on BEAM, REALTALK and LoCoMo, through the HTTP API: python benchmarks/search_recall.py PATH

PATH has a folder for each set that is to be measured: beam, realtalk and locomo. Each chat is one conversation.
The score is the mean share of a question's evidence messages among the first ten results. It says nothing of answer
accuracy.
"""

import argparse
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import apsw
from search_server import post, serving
from search_sets import SETS

from scrubjay.memory.search.english import STOP_WORDS

K = 10
BASELINE = "BM25"
MODES = ("fts", "vector", "hybrid")


class Result(NamedTuple):
    evidence: dict[int, str]  # the role of each message
    found: dict[str, list[int]]  # by method
    seconds: float  # of the last method


def plain_bm25(texts):
    """FTS5's own ranking, with stemming and without stop words."""
    db = apsw.Connection(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = porter)")
    db.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))

    def search(question):
        words = re.findall(r"\w+", re.sub(r"['’]\w\w?\b", "", question.lower()))
        terms = " OR ".join(f'"{word}"' for word in [word for word in words if word not in STOP_WORDS] or words)
        return [row[0] for row in db.execute(f"SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT {K}", [terms])]

    return search


def load(client, name, chat, dated):
    """Imports the chat for a new agent, unless an earlier run has. Returns its id, and its messages' ids."""
    kept = client.get("/v1/agents/", params={"name": name}).json()
    agent_id = (kept[0] if kept else post(client, "/v1/agents/", {"name": name}))["id"]
    senders = {"user": "human", "assistant": "assistant"}
    messages = [
        {"sender": senders[each["role"]], "text": each["content"], "created_at": date.isoformat() if dated else None}
        for each, date in zip(chat.messages, chat.dates, strict=True)
    ]
    post(client, f"/v1/agents/{agent_id}/import-chats", {"conversations": [{"uuid": name, "chat_messages": messages}]})
    [conversation] = client.get("/v1/conversations/", params={"agent_id": agent_id}).json()
    ids, path = [], f"/v1/conversations/{conversation['id']}/messages?order=asc&limit=1000"
    while page := client.get(f"{path}&after={ids[-1]}" if ids else path).json():
        ids += [message["id"] for message in page]
    return agent_id, ids[-len(messages) :]


def wait_until_embedded(client):
    while (status := client.get("/v1/search/status").json())["waiting"] and status["vectors"]:
        if problems := [embedder["problem"] for embedder in status["embedders"] if embedder["problem"]]:
            sys.exit(problems[0])
        time.sleep(0.5)


def measure(client, name, chat, modes, dated):
    agent_id, ids = load(client, f"{name}-dated" if dated else name, chat, dated)
    places = {id: place for place, id in enumerate(ids)}
    baseline = plain_bm25([message["content"] for message in chat.messages])

    def search(question, mode):
        body = {"agent_id": agent_id, "query": question, "limit": K, "search_mode": mode}
        return [places[hit["message_id"]] for hit in post(client, "/v1/messages/search", body)]

    search("warm up", "vector")
    wait_until_embedded(client)
    for question in chat.questions:
        found = {BASELINE: baseline(question.text)}
        for mode in modes:
            started = time.perf_counter()
            found[mode] = search(question.text, mode)
        evidence = {place: chat.messages[place]["role"] for place in question.evidence}
        yield Result(evidence, found, time.perf_counter() - started)


def report(label, results, role=None):
    """With a role, only that role's evidence counts, in the questions that have some."""
    wanted = [({place for place, of in each.evidence.items() if role in (None, of)}, each.found) for each in results]
    wanted = [(evidence, found) for evidence, found in wanted if evidence]
    recalls = [
        statistics.mean(len(evidence.intersection(found[method])) / len(evidence) for evidence, found in wanted)
        for method in results[0].found
    ]
    speed = "" if role else f"{statistics.median(each.seconds for each in results) * 1000:>11.1f}"
    print(f"{label:<20}{len(wanted):>10}{''.join(f'{recall:>9.3f}' for recall in recalls)}{speed}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--db", help="a SQLite file or PostgreSQL URL; a second run on it embeds nothing again")
    parser.add_argument("--dated", action="store_true", help="give the messages their dates, as a real history has")
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES, help="the last one is timed")
    args = parser.parse_args()
    sets = {name: chats for name in args.sets if (chats := list(SETS[name](args.path / name)))}
    if not sets:
        parser.error(f"{args.path} has no folder of chats named {' or '.join(args.sets)}")
    db = args.db if not args.db or "://" in args.db else Path(args.db).resolve()
    columns = "".join(f"{method:>9}" for method in (BASELINE, *args.modes))
    print(f"{f'recall@{K}':<20}{'questions':>10}{columns}{'median ms':>11}")
    with tempfile.TemporaryDirectory() as home, serving(home, db or Path(home) / "scrubjay.db") as (client, _):
        for name, chats in sets.items():
            everything = []
            for chat in chats:
                everything += (results := list(measure(client, f"{name}-{chat.name}", chat, args.modes, args.dated)))
                report(f"  {name} {chat.name}", results)
            report(name, everything)
            roles = sorted({role for each in everything for role in each.evidence.values()}, reverse=True)
            for role in roles if len(roles) > 1 else ():
                report(f"{name}, {role}", everything, role)


if __name__ == "__main__":
    main()
