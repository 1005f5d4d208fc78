"""The scan for passages that read alike."""

import asyncio
import random
import threading

from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.archives import Passage
from scrubjay.memory import duplicates
from tests.support.large import WORDS

SETS = st.sets(st.sampled_from(WORDS[:14]), min_size=1)


@given(st.lists(SETS | SETS.map(lambda missing: set(WORDS[:20]) - missing), max_size=25))
def test_it_finds_what_comparing_every_pair_finds(sets):
    expected, joined = [], set()
    for first, terms in enumerate(sets):
        rest = [i for i in range(first + 1, len(sets)) if i not in joined and first not in joined]
        if alike := [i for i in rest if len(terms & sets[i]) >= 0.8 * len(terms | sets[i])]:
            expected.append([first, *alike])
            joined.update(alike)
    passages = [Passage(id=str(number), text=" ".join(terms)) for number, terms in enumerate(sets)]
    found = duplicates.group_similar(passages, {}, 0.92, threading.Event())
    assert [[int(passage.id) for passage in group] for group in found] == expected


def test_it_finds_copies_among_many_texts_that_have_no_rare_word():
    rng = random.Random(1)
    texts = [" ".join(rng.sample(WORDS[:100], 20)) for _ in range(1000)]
    passages = [Passage(id=str(number), text=text) for number, text in enumerate(texts + texts[-50:])]
    found = duplicates.group_similar(passages, {}, 0.92, threading.Event())
    assert [[int(passage.id) for passage in group] for group in found] == [[n, n + 50] for n in range(950, 1000)]


async def test_it_stops_when_its_caller_leaves(start_runtime, monkeypatch):
    from scrubjay.api.app import create_app
    from scrubjay.domain.archives import Archive
    from scrubjay.store.archives import ARCHIVES

    node, scan, began, ended = await start_runtime(), duplicates.group_similar, threading.Event(), []
    archive = Archive(id="archive-00000000-0000-4000-8000-000000000000", name="notes")
    await node.store.write(lambda tx: ARCHIVES.insert(tx, archive))

    def slow_scan(_, vectors, similarity, stopped):
        began.set()
        stopped.wait(30)
        ended.append(scan([Passage(id="", text="the same")] * 2, vectors, similarity, stopped))

    async def receive():
        await asyncio.to_thread(began.wait, 30)
        return {"type": "http.disconnect"}

    monkeypatch.setattr(duplicates, "group_similar", slow_scan)
    path, headers = (
        f"/v1/archives/{archive.id}/duplicates",
        [(b"host", b"localhost"), (b"authorization", b"Bearer key")],
    )
    request = {"type": "http", "method": "GET", "path": path, "raw_path": path.encode(), "query_string": b""}
    await create_app(node, "key")(request | {"headers": headers, "client": ("127.0.0.1", 1)}, receive, None)
    while not ended:
        await asyncio.sleep(0.01)
    assert ended == [[]]
