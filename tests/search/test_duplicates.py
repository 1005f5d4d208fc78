"""What `duplicates --merge` merges unasked, and how a merge is undone."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.archives import Passage
from scrubjay.memory.duplicates import group_same
from tests.support.postgres import fresh_url
from tests.support.rows import all_rows
from tests.support.server import MODEL

DIFFERENT = [
    ("the bakery owes the mill", "the mill owes the bakery"),
    (
        "Ada takes the long night train from Paris with her two old dogs",
        "Ada takes the long night train to Paris with her two old dogs",
    ),
    ("Let's eat, Grandma", "Let's eat Grandma"),
    ("The shop is closed", "The shop is closed?"),
    ("The heater draws 5 mW", "The heater draws 5 MW"),
    ("US troops left", "us troops left"),
    ("The answer is 5", "The answer is 5!"),
    ("The area is 10³", "The area is 103"),
    ("if a:\n    b\n    c", "if a:\n    b\nc"),
]
WORDS = st.lists(
    st.sampled_from(["the", "mill", "Mill", "owes", "to", "from", "not", "5", "-5", "a,", "?"]), min_size=1, max_size=4
)


def passages(*texts, **fields):
    return [Passage(id=str(number), text=text, **fields) for number, text in enumerate(texts)]


@given(st.lists(st.tuples(WORDS, st.sampled_from([" ", "  "]), st.sampled_from(["", ".", " "])), max_size=30))
def test_a_group_has_the_same_words_and_signs_in_the_same_order(drawn):
    def tokens(text):
        return re.findall(r"\w+|[^\w\s.]", text[0].lower() + text[1:])

    for group in group_same(passages(*(gap.join(words) + end for words, gap, end in drawn))):
        assert all(tokens(passage.text) == tokens(group[0].text) for passage in group)


@given(WORDS, st.data())
def test_another_order_or_another_word_says_something_else(words, data):
    other = data.draw(st.permutations(words) | WORDS)
    one, two = " ".join(["so", *words, "ends"]), "  ".join(["So", *other, "ends."])
    assert bool(group_same(passages(one, two))) == (words == other)


def test_the_same_words_differ_by_their_day_or_their_metadata():
    def on(day, text):
        return passages(text, created_at=datetime(2027, 1, day, tzinfo=UTC))

    assert not group_same(on(1, "Paid the rent today") + on(2, "Paid the rent today"))
    assert group_same(on(1, "Paid the rent today") + on(1, "Paid the rent today"))
    assert group_same(on(1, "Likes tea") + on(2, "Likes tea"))
    plain, ada, bob = (passages("Likes tea", metadata=data)[0] for data in ({}, {"who": "ada"}, {"who": "bob"}))
    assert group_same([plain, ada, bob, bob]) == [[plain, ada], [bob, bob]]


class Memories:
    def __init__(self, server, *texts):
        self.server, self.http = server, server.http
        self.agent = server.client.agents.create(model=MODEL).id
        self.archive = server.client.archives.create(name="memories").id
        server.client.agents.archives.attach(self.archive, agent_id=self.agent)
        self.path = f"/v1/archives/{self.archive}"
        bodies = [{"text": text, "tags": [f"t{n}"], "metadata": {f"k{n}": n}} for n, text in enumerate(texts)]
        self.ids = [self.http.post(f"{self.path}/passages", json=body).json()["id"] for body in bodies]

    def run(self, *args):
        done = self.server.run("duplicates", self.agent, *args)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def listed(self):
        return self.http.get(f"{self.path}/passages").json()

    def found(self, query, **more):
        return {each.id for each in self.server.client.agents.passages.search(self.agent, query=query, **more).results}

    def merge(self, *ids, **more):
        return self.http.post(f"{self.path}/passages/merge", json={"passage_ids": ids, **more})

    def unmerge(self, id):
        return self.http.post(f"{self.path}/passages/{id}/unmerge")


def test_only_what_says_the_same_is_merged_unasked_and_that_can_be_undone(server):
    different = [text for pair in DIFFERENT for text in pair]
    memories = Memories(server, "Ada likes tea", "ada likes  tea.", *different)
    (kept, twin, *_), before = memories.ids, memories.listed()
    assert "similar" in memories.run("--merge")
    assert [each["text"] for each in memories.listed()] == ["Ada likes tea", *different]
    assert memories.found("tea", tags=["t1"]) == {kept}
    assert server.http.get(f"/v1/agents/{memories.agent}/context").json()["num_archival_memory"] == len(before) - 1
    [merge] = json.loads(memories.run("--history", "--json"))
    assert (merge["passage_id"], merge["merged"]) == (kept, [before[1]])

    memories.run("--undo", kept)
    assert memories.listed() == before
    assert memories.found("tea", tags=["t1"]) == {twin}
    assert json.loads(memories.run("--history", "--json")) == []
    assert "no merge" in server.run("duplicates", memories.agent, "--undo", kept).stderr


def test_merges_of_merges_are_undone_one_by_one(server):
    memories = Memories(server, "Likes tea", "Likes oolong", "Likes sencha", "Likes chai")
    (a, b, c, d), states = memories.ids, []
    for ids, more in [((a, b), {}), ((a, c), {}), ((d, a), {"text": "Likes all teas"})]:
        states.append(memories.listed())
        result = memories.merge(*ids, **more).json()["id"]
    assert memories.found("likes") == {result}
    assert memories.merge(result, b).status_code == memories.unmerge(a).status_code == 404
    assert Memories(server).unmerge(result).status_code == 404
    for id in (result, a, a):
        memories.unmerge(id).raise_for_status()
        assert memories.listed() == states.pop()
    assert memories.found("likes") == {a, b, c, d}


@pytest.mark.parametrize("way", ["forget it", "delete it", "forget the kept", "delete the kept", "delete the archive"])
def test_what_is_kept_for_undo_goes_too(way, start_server):
    memories = Memories(server := start_server(), "Keeps a key", "Keeps a key under the zinnias", "Has keys")
    middle, hidden, kept = memories.ids
    memories.merge(middle, hidden).raise_for_status()
    memories.merge(kept, middle).raise_for_status()
    id = hidden if way.endswith(" it") else kept
    assert "zinnias" in str(all_rows(server.db))
    if way.startswith("forget"):
        assert server.run("forget", id).returncode == 0
    else:
        server.http.delete(memories.path + ("" if "archive" in way else f"/passages/{id}")).raise_for_status()
    assert "zinnias" not in str(all_rows(server.db))
    if id == hidden:
        assert [memories.unmerge(each).status_code for each in (kept, middle)] == [200, 200]
        assert [each["id"] for each in memories.listed()] == [middle, kept]


@pytest.mark.parametrize("words", ["zinnias", "key"])
def test_a_search_for_what_to_forget_finds_what_was_merged_away(words, server):
    memories = Memories(server, "Keeps a key", f"Keeps a key under the zinnias of {words}land")
    memories.merge(*memories.ids).raise_for_status()
    done = server.run("forget", memories.agent, words, "--yes")
    assert done.returncode == 0 and f"Erased {memories.ids[1]}" in done.stdout, done.stderr
    assert f"{words}land" not in str(all_rows(server.db))


def test_what_is_kept_for_undo_goes_with_a_purged_agent(server):
    memories = Memories(server, "Keeps a key", "Keeps a key under the begonias")
    memories.merge(*memories.ids).raise_for_status()
    server.http.delete(f"/v1/agents/{memories.agent}", params={"purge": True}).raise_for_status()
    rows = all_rows(server.db)
    assert "begonias" not in str(rows) and memories.archive not in str(rows["merges"])


def test_a_merge_can_be_undone_after_a_move_to_postgres(start_server, tmp_path):
    memories = Memories(server := start_server(db=tmp_path / "store.db"), "Likes tea", "Likes oolong")
    before = memories.listed()
    result = memories.merge(*memories.ids, text="Likes all teas").json()["id"]
    server.stop()
    done = server.run("db", "copy", server.db, url := fresh_url())
    assert done.returncode == 0, done.stderr
    assert start_server(db=url).http.post(f"{memories.path}/passages/{result}/unmerge").json() == before
