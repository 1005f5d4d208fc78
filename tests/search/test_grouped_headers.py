"""Which rows under merged cells belong to a table's header."""

from scrubjay.memory.files.tables import Span, sheet


def test_names_join_the_header_though_a_group_has_only_one_column():
    rows = [["Part", "Stock", ""], ["name", "count", "price"], ["Bolt", "3", "1.5"], ["Nut", "7", "0.1"]]
    assert sheet(rows, [Span(0, 1, 1, 2)]).startswith("| Part name | Stock count | Stock price |\n")


def test_a_first_row_with_no_figures_stays_data():
    rows = [["Part", "Stock", ""], ["Pin", "n/a", "n/a"], ["Bolt", "3", "1.5"], ["Nut", "7", "0.1"]]
    assert sheet(rows, [Span(0, 1, 1, 2)]).startswith("| Part | Stock | Stock |\n")
