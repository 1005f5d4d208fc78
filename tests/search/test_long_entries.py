"""A long entry stores each of its terms once, and still ranks by their counts and their order."""

import pytest

FILLER = "Some words about the weather and the harbour. " * 30


@pytest.mark.parametrize(
    ("best", "other"), [("red kite", "kite red"), ("kite, kite, kite, so red", "kite, rope, rope, so red")]
)
def test_phrases_and_repeats_count_in_a_long_passage(api, new_agent, best, other):
    path = f"/agents/{new_agent().id}/archival-memory"
    for text in (FILLER + other, FILLER + best, "A short note.", f"{FILLER}{other}."):
        api("POST", path, text=text)
    assert api("GET", f"{path}/search?query=red kite")["results"][0]["content"] == FILLER + best
