"""A PDF's tables are found by how their text lines up, and prose is left alone."""

import pytest

from tests.support.documents import pdf, pdf_pages

HEADER = ["Item", "Debit", "Credit"]
ROWS = [["Rent", "900", ""], ["Pay", "", "2,100"], ["Food", "75", "5"], ["Bus", "3", ""], ["Gas", "40", "1"]]


def placed(rows):
    return [(50 + 120 * x, 700 - 16 * y, text) for y, row in enumerate(rows) for x, text in enumerate(row)]


def table(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in [HEADER, ["---"] * 3, *rows])


@pytest.mark.parametrize("matrix", ["1 0 0 1 0 0", "0 1 -1 0 800 0"], ids=["level", "sideways"])
def test_empty_cells_keep_their_place(read, matrix):
    page = [(50, 730, "Your account in May"), *placed([HEADER, *ROWS]), (50, 590, "Thank you.")]
    assert read(pdf_pages(page, matrix=matrix)) == f"[page 1]\nYour account in May\n\n{table(ROWS)}\n\nThank you."


def test_a_table_drawn_column_by_column(read):
    assert read(pdf_pages(sorted(placed([HEADER, *ROWS]), key=lambda cell: cell[0]))) == f"[page 1]\n{table(ROWS)}"


def test_a_table_that_runs_on_gets_its_header_again(read):
    text = read(pdf_pages(placed([HEADER, *ROWS[:2]]), placed(ROWS[2:])))
    assert text == f"[page 1]\n{table(ROWS[:2])}\n\n[page 2]\n{table(ROWS[2:])}"


def test_cells_of_two_lines_and_figures_set_to_the_right(read):
    page = [*placed([HEADER]), (50, 680, "Rent for"), (50, 668, "the shop"), (340, 680, "900")]
    page += [(50, 650, "Pay"), (220, 650, "12")]
    assert read(pdf_pages(page)) == f"[page 1]\n{table([['Rent for the shop', '', '900'], ['Pay', '12', '']])}"


def test_columns_of_prose_and_lists_are_not_tables(read):
    prose = [(x, 700 - 12 * n, f"line {n} of the column that starts at {x}") for x in (50, 320) for n in range(20)]
    assert read(pdf_pages(prose)).split("\n")[1:] == [text for *_, text in prose]
    steps = [(x, 700 - 14 * n, text) for n in range(1, 4) for x, text in ((50, f"{n}."), (80, "Turn it"))]
    assert read(pdf_pages(steps)) == "[page 1]\n1. Turn it\n2. Turn it\n3. Turn it"


def test_a_password_that_only_restricts_printing_is_no_obstacle(read):
    assert read(pdf("Tide tables", "")) == "[page 1]\nTide tables"
