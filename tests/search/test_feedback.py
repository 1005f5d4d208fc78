from array import array

from hypothesis import given
from hypothesis import strategies as st

from scrubjay.memory.search.feedback import rescored

vectors = st.none() | st.binary(min_size=4, max_size=4).filter(any)


def vector(*numbers):
    return array("b", numbers).tobytes()


def test_a_hit_like_the_best_passes_one_that_is_not():
    pets, taxes = vector(100, 10, 0), vector(0, 10, 100)
    scores = rescored([*[9] * 7, 5.5, 5], range(9), [*[pets] * 7, taxes, pets])
    assert scores[8] > scores[7]


def test_a_repeated_statement_does_not_pass_its_correction():
    paris, berlin, taxes = vector(100, 30, 0, 0), vector(100, 0, 30, 0), vector(0, 0, 0, 100)
    scores = rescored(
        [*[9] * 7, 5.01, 5, *[1] * 20], [*range(7), 99, *range(7, 28)], [*[paris] * 7, berlin, paris, *[taxes] * 20]
    )
    assert scores[7] > scores[8]


def test_vectors_of_two_sizes_change_nothing():
    scores = [9, 8, 7, 6, 5, 4, 3, 2, 1]
    assert rescored(scores, range(9), [*[vector(1, 2)] * 8, vector(3, 2, 1)]) == scores


@given(st.lists(st.tuples(st.floats(-50, 50), vectors), min_size=8, max_size=20), st.integers(8, 20))
def test_the_best_seven_and_the_unembedded_keep_their_scores_and_none_enters_the_pool(hits, pool):
    scores, known = sorted((score for score, _ in hits), reverse=True), [each for _, each in hits][:pool]
    after = rescored(scores, range(len(scores)), known)
    assert after[:7] == scores[:7] and all(new <= old for new, old in zip(after, scores, strict=True))
    assert all(after[n] == scores[n] for n, each in enumerate(known) if each is None)
    assert all(each <= min(after[:pool]) for each in after[pool:])
