"""Times the search of one large archive: python benchmarks/search_scale.py [--passages N] [--db FILE]

Passages are 30 made-up words with the frequencies of real language, and have synthetic vectors of 384 dimensions.
Queries go through the HTTP API and are embedded by the real local model. A given file is filled once and kept.
"""

import argparse
import asyncio
import random
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from search_server import post, serving

from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.memory.archives import add_passages
from scrubjay.memory.search.settings import DEFAULT_MODEL
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.connect import open_database
from scrubjay.store.search import partitions
from scrubjay.store.search import vectors as search_vectors
from scrubjay.store.sql import Store

WORDS, VOCABULARY, DIMENSIONS, BATCH, QUERIES = 30, 50_000, 384, 5000, 200
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprtvz" for vowel in "aou"]


def make_words():
    """With their chances by Zipf's law, as if the 100 commonest had been stop words."""
    chosen = random.Random(0)
    words = ["".join(chosen.choices(SYLLABLES, k=4)) for _ in range(VOCABULARY)]
    weights = 1 / np.arange(100, VOCABULARY + 100)
    return np.array(words), weights / weights.sum()


async def add_batch(archive, passages, vectors, tx):
    await add_passages(tx, archive, passages)
    [scope] = await partitions.find(tx, "archive", [archive.id])
    entries = await search_vectors.unembedded(tx, scope, len(passages))
    await search_vectors.put(tx, {entry[0]: [vector.tobytes()] for entry, vector in zip(entries, vectors, strict=True)})
    await partitions.advance(tx, scope, scope.size, f"{DEFAULT_MODEL}:{DIMENSIONS}")


async def fill(address, count):
    db = await open_database(address)
    store = Store(db, DEFAULT_PROJECT)
    if not await ARCHIVES.count(store) and await search_vectors.prepare(store):
        archive = Archive(id=new_id("archive"), name="large")
        await store.write(lambda tx: ARCHIVES.insert(tx, archive))
        (words, chances), numbers = make_words(), np.random.default_rng(0)
        topics = numbers.normal(0, 25, (2000, DIMENSIONS))
        for start in range(0, count, BATCH):
            size = min(BATCH, count - start)
            texts = numbers.choice(words, (size, WORDS), p=chances).tolist()
            passages = [
                Passage(id=new_id("passage"), text=" ".join(t), tags=(f"t{n % 10}",)) for n, t in enumerate(texts)
            ]
            vectors = topics[numbers.integers(len(topics), size=size)] + numbers.normal(0, 25, (size, DIMENSIONS))
            await store.write(partial(add_batch, archive, passages, vectors.clip(-127, 127).astype(np.int8)))
    await db.close()


def timed(client, query, **fields):
    started = time.perf_counter()
    hits = post(client, "/v1/passages/search", {"query": query, "limit": 10, **fields})
    assert len(hits) == 10 or fields.get("search_mode") == "fts"
    return (time.perf_counter() - started) * 1000


def peak_memory(pid):
    """Of the server and its embedder, on Linux."""
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children")).split()
    lines = [line for each in (pid, *children) for line in Path(f"/proc/{each}/status").read_text().splitlines()]
    return sum(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--passages", type=int, default=100_000)
    parser.add_argument("--db")
    args = parser.parse_args()
    (words, chances), numbers = make_words(), np.random.default_rng(1)
    with tempfile.TemporaryDirectory() as home:
        address = args.db or str(Path(home) / "scrubjay.db")
        asyncio.run(fill(address, args.passages))
        with serving(home, address) as (client, pid):
            print(f"first search, loading model and vectors: {timed(client, 'a', search_mode='vector'):.0f} ms")
            cases = {"hybrid": {}, "fts": {"search_mode": "fts"}, "vector": {"search_mode": "vector"}}
            for name, fields in (cases | {"hybrid, one tag in ten": {"tags": ["t3"]}}).items():
                queries = numbers.choice(words, (QUERIES, 5), p=chances)
                times = [timed(client, " ".join(query), **fields) for query in queries]
                print(f"{name:<24} median {statistics.median(times):6.1f} ms   p95 {np.percentile(times, 95):6.1f} ms")
            if problems := [
                each["problem"] for each in client.get("/v1/search/status").json()["embedders"] if each["problem"]
            ]:
                raise SystemExit(f"These figures are for full text alone. {problems[0]}")
            if Path("/proc").exists():
                print(f"peak memory: {peak_memory(pid):.0f} MiB")


if __name__ == "__main__":
    main()
