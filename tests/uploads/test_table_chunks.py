"""Each chunk of a table carries the table's header."""

from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.file_chunks import chunks, with_table_header

HEADER = "| Part | Note |\n| --- | --- |\n"


@given(st.lists(st.text("ab .語", max_size=40), min_size=1, max_size=40), st.integers(16, 80), st.integers(0, 30))
def test_rows_stay_whole_under_their_header_and_know_their_lines(notes, tokens, words):
    rows = [f"| row{number} | {note} |" for number, note in enumerate(notes)]
    text = "Word. " * words + "\n\n" + HEADER + "\n".join(rows) + "\n\n" + "After the table.\n" * 40
    found, lines = [], text.split("\n")
    for first, chunk in chunks(text, tokens):
        for number, line in enumerate(chunk.split("\n"), first):
            if "row" in line:
                assert lines[number - 1] == line and chunk.count(HEADER) == 1
                found.append(line)
    assert found == rows and "Part" not in chunk


def test_each_table_has_its_own_header_and_sheet_name():
    text = "\n\n".join(
        f"## {name}\n\n{name} | n\n:-- | --:\n" + f"{name.lower()} | 1\n" * 200 for name in ("May", "June")
    )
    *_, (_, last) = pieces = list(chunks(text, 50))
    assert pieces[1][1].startswith("## May\nMay | n\n:-- | --:\nmay | 1\n")
    assert last.startswith("## June\nJune | n\n:-- | --:\njune | 1")


@given(st.text("a|-# \n", max_size=300), st.integers(1, 10))
def test_chunks_of_anything_like_a_table_stay_small(text, tokens):
    assert all(line > 0 and len(chunk) <= 32 * tokens + 1 for line, chunk in chunks(text, tokens))


def test_an_excerpt_gets_the_header_and_its_whole_first_row():
    assert with_table_header(f"{HEADER}| a | b |\n| c | d |", "…d |") == f"{HEADER}| c | d |"
    assert with_table_header("No table here.", "…here.") == "…here."
