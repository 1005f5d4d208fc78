"""Retrieval recall on LoCoMo, through the HTTP API: python benchmarks/locomo.py PATH [--db URL]

PATH is a folder with one JSON file for each conversation, or the data set's own locomo10.json. Each message is loaded
as a user message `speaker: text`, with no date, session or image caption. The score is the mean share of a question's
evidence messages among the first ten results, for categories 1 to 4. It says nothing of answer accuracy.
"""

import argparse
import json
import re
import statistics
import sys
import tempfile
import time
from pathlib import Path

import apsw
from search_server import post, serving

from scrubjay.memory.search.english import STOP_WORDS

K = 10
METHODS = ("plain BM25", "fts", "vector", "hybrid")


def conversations(path):
    """Each one's name, its messages, and its questions with their category and the places of their evidence."""
    for file in sorted(path.glob("*.json")) if path.is_dir() else [path]:
        data = json.loads(file.read_text(encoding="utf-8"))
        for sample in data if isinstance(data, list) else [data]:
            talk = sample.get("conversation", sample)
            sessions = sorted((key for key in talk if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:]))
            said = [message for session in sessions for message in talk[session]]
            places = {message["dia_id"]: place for place, message in enumerate(said)}
            questions = []
            for qa in sample["qa"]:
                evidence = {places[id] for id in re.findall(r"D\d+:\d+", " ".join(qa["evidence"])) if id in places}
                if evidence and qa["category"] <= 4:
                    questions.append((qa["question"], qa["category"], evidence))
            yield sample.get("sample_id", file.stem), [f"{m['speaker']}: {m['text']}" for m in said], questions


def plain_bm25(texts):
    """FTS5's own ranking, with stemming and without stop words."""
    db = apsw.Connection(":memory:")
    db.execute("CREATE VIRTUAL TABLE t USING fts5 (text, tokenize = porter)")
    db.executemany("INSERT INTO t (rowid, text) VALUES (?, ?)", enumerate(texts))

    def search(question):
        terms = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question.lower()) if word not in STOP_WORDS)
        return [row[0] for row in db.execute(f"SELECT rowid FROM t WHERE t MATCH ? ORDER BY rank LIMIT {K}", [terms])]

    return search


def load(client, texts):
    """Returns the agent's id, each message's place by its id, and the seconds until all were embedded."""
    sequence = [{"role": "user", "content": text} for text in texts]
    agent = post(client, "/v1/agents/", {"initial_message_sequence": sequence})
    started = time.monotonic()
    while (status := client.get("/v1/search/status").json())["waiting"] and status["vectors"]:
        if problems := [embedder["problem"] for embedder in status["embedders"] if embedder["problem"]]:
            sys.exit(problems[0])
        if time.monotonic() - started > 600:
            sys.exit(f"Embedding has not caught up: {status}")
        time.sleep(0.2)
    ids = agent["message_ids"][-len(texts) :]
    return agent["id"], {id: place for place, id in enumerate(ids)}, time.monotonic() - started


def measure(client, texts, questions):
    agent_id, places, seconds = load(client, texts)
    baseline = plain_bm25(texts)

    def found(method, question):
        if method == "plain BM25":
            return baseline(question)
        body = {"agent_id": agent_id, "query": question, "limit": K, "search_mode": method}
        return [places[hit["message_id"]] for hit in post(client, "/v1/messages/search", body)]

    rows = [
        (category, [len(evidence.intersection(found(method, question))) / len(evidence) for method in METHODS])
        for question, category, evidence in questions
    ]
    return rows, seconds


def report(label, rows, note=""):
    means = (statistics.mean(recalls[column] for _, recalls in rows) for column in range(len(METHODS)))
    print(f"{label:<14}{len(rows):>10}" + "".join(f"{mean:>12.3f}" for mean in means) + note, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", type=Path)
    parser.add_argument("--db", help="an empty PostgreSQL database, in place of a temporary SQLite file")
    args = parser.parse_args()
    print(f"{f'recall@{K}':<14}{'questions':>10}" + "".join(f"{method:>12}" for method in METHODS))
    everything = []
    with tempfile.TemporaryDirectory() as home, serving(home, args.db or Path(home) / "scrubjay.db") as (client, _):
        for name, texts, questions in conversations(args.path):
            rows, seconds = measure(client, texts, questions)
            report(name, rows, f"   {len(texts)} messages embedded in {seconds:.1f} s")
            everything += rows
    for category in sorted({category for category, _ in everything}):
        report(f"category {category}", [row for row in everything if row[0] == category])
    report("all", everything)


if __name__ == "__main__":
    main()
