"""Times vector search on PostgreSQL, and measures its recall against an exact search.

    python -m benchmarks.postgres_vectors [--passages 100000] [--dimensions 1536] [--queries 100]

One archive has `--passages`, and three users' archives have 9%, 2% and 0.2% as many besides. The vectors are synthetic:
topics within subjects, variance that falls off over rotated axes, and a part that all share, as embeddings have. Each
query asks for the 100 nearest, as a search does. The server has PostgreSQL's default memory settings, and nothing is
vacuumed or analysed for it. Processor times come from /proc, so this needs Linux.
"""

import argparse
import asyncio
import json
import statistics
import time
from functools import partial

import numpy as np

from benchmarks.processes import cpu_seconds
from scrubjay.domain.archives import Archive, Passage
from scrubjay.domain.records import DEFAULT_PROJECT, new_id
from scrubjay.domain.search import Filter
from scrubjay.memory.archives import add_passages
from scrubjay.store.archives import ARCHIVES
from scrubjay.store.connect import open_database
from scrubjay.store.search import nearest, partitions, vectors
from scrubjay.store.sql import Store, batches
from tests.support.postgres import Postgres

LIMIT, AXES = 100, 256


class Space:
    def __init__(self, dimensions):
        self._random = random = np.random.default_rng(0)
        self._axes = (random.normal(size=(AXES, dimensions)) * np.arange(1, AXES + 1)[:, None] ** -0.35).astype("f4")
        self._topics = random.normal(size=(40, AXES))[random.integers(40, size=2000)] + random.normal(size=(2000, AXES))
        self._common = random.normal(size=dimensions).astype("f4") * 3.5

    def draw(self, count):
        points = self._topics[self._random.integers(2000, size=count)] + 1.4 * self._random.normal(size=(count, AXES))
        made = points.astype("f4") @ self._axes + self._common
        made += 2 * self._random.standard_normal(made.shape, dtype="f4")
        return np.rint(made * (127 / np.abs(made).max(axis=1, keepdims=True))).astype(np.int8)


async def add(archive, rows, tx):
    passages = [Passage(id=new_id("passage"), text="x", tags=(f"t{n % 10}",)) for n in range(len(rows))]
    await add_passages(tx, archive, passages)
    [partition] = await partitions.find(tx, "archive", [archive.id])
    seqs = [entry[0] for entry in await vectors.unembedded(tx, partition, len(rows))]
    await vectors.put(tx, {seq: [row.tobytes()] for seq, row in zip(seqs, rows, strict=True)})
    await partitions.advance(tx, partition, partition.size, f"synthetic:{rows.shape[1]}")
    return seqs


async def fill(store, space, count):
    """An archive's partition, its entries' `seq`s and their vectors."""
    archive, seqs = Archive(id=new_id("archive"), name=new_id("archive")), []
    await store.write(lambda tx: ARCHIVES.insert(tx, archive))
    made = [space.draw(len(some)) for some in batches(range(count))]
    for rows in made:
        seqs += await store.write(partial(add, archive, rows))
    return (await partitions.find(store, "archive", [archive.id]))[0], np.array(seqs), np.concatenate(made)


async def search(db, archive, queries, tagged=False):
    """Each query's milliseconds, and its recall of the exact top 10 and top 100."""
    (partition, seqs, rows), results, times = archive, [], []
    only = Filter(tags=("t0",)) if tagged else Filter()
    for query in queries:
        started = time.perf_counter()
        results.append(list(await nearest.nearest(db, [partition], query.tobytes(), only, LIMIT)))
        times.append((time.perf_counter() - started) * 1000)
    seqs, units = (seqs[::10], rows[::10].astype("f4")) if tagged else (seqs, rows.astype("f4"))
    exact = seqs[np.argsort(-(queries.astype("f4") @ units.T) / np.linalg.norm(units, axis=1))[:, :LIMIT]]
    pairs = list(zip(results, exact.tolist(), strict=True))
    return times, *(statistics.fmean(len({*a[:k]} & {*b[:k]}) / len(b[:k]) for a, b in pairs) for k in (10, LIMIT))


async def measure(server, passages, dimensions, count):
    store, space = Store(await open_database(server.new_database()), DEFAULT_PROJECT), Space(dimensions)
    await vectors.prepare(store)
    archives = [await fill(store, space, int(passages * share)) for share in (1, 0.09, 0.02, 0.002)]
    cpu = cpu_seconds(server.process.pid)
    await nearest.update_indexes(store.db)
    await asyncio.sleep(0.5)  # until the builder's process has been reaped, and so is counted
    print(json.dumps({"index_cpu_seconds": round(cpu_seconds(server.process.pid) - cpu, 1)}), flush=True)
    for archive, tagged in [*((each, False) for each in archives), (archives[0], True)]:
        queries, cpu = space.draw(count), cpu_seconds(server.process.pid)
        times, top_10, top_100 = await search(store.db, archive, queries, tagged)
        figures = {
            "database_cpu_ms": (cpu_seconds(server.process.pid) - cpu) / count * 1000,
            "median_ms_first_half": statistics.median(times[: count // 2]),
            "median_ms_second_half": statistics.median(times[count // 2 :]),
            "p95_ms": float(np.percentile(times, 95)),
            "recall_at_10": top_10,
            "recall_at_100": top_100,
        }
        case = {"passages": len(archive[1]), "one_tag_in_ten": tagged}
        print(json.dumps(case | {name: round(figure, 3) for name, figure in figures.items()}), flush=True)
    await store.db.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    for name, default in {"passages": 100_000, "dimensions": 1536, "queries": 100}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    with Postgres(durable=True) as postgres:
        asyncio.run(measure(postgres, options.passages, options.dimensions, options.queries))
