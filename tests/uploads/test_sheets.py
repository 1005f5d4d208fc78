"""Spreadsheets and CSV come out as tables of what a person sees."""

import csv
import io
from datetime import date, datetime, time

import pytest
import xlwt
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.memory.files.readers.cells import shown
from tests.support.documents import ods, saved, unzipped, workbook, zipped

PARTS = "| Part | Note | Price |\n| --- | --- | --- |\n| Seal |  | 12,5 |\n| Pump | big | 300,0 |"
SHOWN = [
    (0.155, "0.0%", "15.5%"),
    (1234.5, '"$"#,##0.00', "$1,234.50"),
    (-1234.5, "#,##0.00\\ [$€-407];[Red]\\-#,##0.00\\ [$€-407]", "-1,234.50 €"),
    (1250, '_("£"* #,##0_);_("£"* \\(#,##0\\);_("£"* "-"_);_(@_)', "£1,250"),
    (2134, "00000", "02134"),
    (2.675, "0.00", "2.68"),
    (2.5, "0.0##", "2.5"),
    (0.1 + 0.2, "General", "0.3"),
    (4006381333931, "General", "4006381333931"),
    (1500, "0.0E+00", "1500"),
    (True, "General", "TRUE"),
    (date(2024, 2, 1), "dd/mm/yy", "2024-02-01"),
    (datetime(2024, 2, 1, 9, 30), "d/m/yy h:mm", "2024-02-01 09:30"),
    (time(9, 30, 15), "h:mm:ss", "09:30:15"),
    (1.5, "[h]:mm:ss", "36:00:00"),
]


def test_values_are_shown_by_their_formats_in_xlsx_and_xls(read):
    new, old = workbook([["Value"]]), xlwt.Workbook()
    (sheet := old.add_sheet("Parts")).write(0, 0, "Value")
    for row, (value, code, _) in enumerate(SHOWN, 1):
        new.active.cell(row + 1, 1, value).number_format = code
        sheet.write(row, 0, value, xlwt.easyxf(num_format_str=code))
    expected = "## Parts\n\n| Value |\n| --- |\n" + "\n".join(f"| {text} |" for *_, text in SHOWN)
    assert read(saved(new)) == expected
    assert read(saved(old)) == expected


@given(st.floats(allow_nan=False, allow_infinity=False), st.text('#0?,.%"\\[]$-;_*Ea ', max_size=12))
def test_any_number_format_shows_a_number(value, code):
    assert any(map(str.isdigit, shown(value, code)))


def test_a_formula_shows_its_result_or_itself_if_it_has_none(read):
    files = unzipped(saved(workbook([["A", "B", "C", "D"], [2, "=A2*3", "#DIV/0!", "=A2+1"]])))
    sheet = files["xl/worksheets/sheet1.xml"]
    files["xl/worksheets/sheet1.xml"] = sheet.replace(b"<v/>", b"<v></v>").replace(b"<v></v>", b"<v>6</v>", 1)
    assert read(zipped(files)).endswith("| 2 | 6 | #DIV/0! | =A2+1 |")


def test_titles_merged_cells_and_several_sheets(read):
    rows = [
        ["Sales"],
        [],
        ["Region", "Town", 2024],
        [None, None, "Q1", "Q2"],
        ["North", "Ayr", 1, 2],
        [None, "Oban", None, 4],
    ]
    book = workbook(rows)
    for cells in ("A1:D1", "A3:A4", "B3:B4", "C3:D3", "A5:A6"):
        book.active.merge_cells(cells)
    book.create_sheet("Empty")
    rates = book.create_sheet("Rates")
    rates["C5"], rates["C6"], rates.sheet_state = "a|b", "two\nlines", "hidden"
    assert read(saved(book)) == (
        "## Parts\n\nSales\n\n| Region | Town | 2024 Q1 | 2024 Q2 |\n| --- | --- | --- | --- |\n"
        "| North | Ayr | 1 | 2 |\n| North | Oban |  | 4 |\n\n## Rates (hidden)\n\n| a\\|b |\n| --- |\n| two lines |"
    )


@pytest.mark.parametrize(
    ("top", "header"),
    [
        ("Stock\nPart,Town,Size,Price", "Stock\n\n| Part | Town | Size | Price |"),
        ("Exported,2024-02-01\n\nPart,Town,Size,Price", "Exported 2024-02-01\n\n| Part | Town | Size | Price |"),
        ("Part,Town,Size,Price\n,,mm,$", "| Part | Town | Size mm | Price $ |"),
        ("Our,,Net,\nPart,Town,Size,Price", "| Our Part | Our Town | Net Size | Net Price |"),
        (",,2023,2024", "|  |  | 2023 | 2024 |"),
    ],
)
def test_the_header_is_found_among_the_rows_above_the_data(read, top, header):
    assert read(f"{top}\nSeal,Ayr,3,12\nPump,Oban,9,300\n", "a.csv").partition("\n| ---")[0] == header


def test_a_second_table_on_a_sheet_has_its_own_header(read):
    text = read("Part,Price\nSeal,12\n\nPump,300\n\nStaff\nName,Age\nAda,36\n", "a.csv")
    assert text == (
        "| Part | Price |\n| --- | --- |\n| Seal | 12 |\n| Pump | 300 |\n\n"
        "Staff\n\n| Name | Age |\n| --- | --- |\n| Ada | 36 |"
    )


def test_ods(read):
    def cell(text="", attributes=""):
        return f"<table:table-cell {attributes}><text:p>{text}</text:p></table:table-cell>"

    edge = cell("", 'table:number-columns-repeated="16000"')
    rows = [
        cell("Part") + cell("Due") + cell("Tax") + edge,
        cell("Big<text:s/>seal", 'table:number-rows-spanned="2"')
        + cell("01/02/24", 'office:date-value="2024-02-01"')
        + cell("20%", 'office:value="0.2"'),
        f"<table:covered-table-cell/>{cell()}{cell('5%')}",
    ]
    xml = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    xml += f'<table:table-row table:number-rows-repeated="1048000">{edge}</table:table-row>'
    assert read(ods(xml)).endswith("| --- |\n| Big seal | 2024-02-01 | 20% |\n| Big seal |  | 5% |")


@pytest.mark.parametrize(
    "text",
    [
        'Part,Note,Price\r\nSeal,,"12,5"\r\nPump,big,"300,0"\r\n',
        "\ufeffPart;Note;Price\nSeal;;12,5\n;;\nPump;big;300,0",
        "Part\tNote\tPrice\t\nSeal\t\t12,5\t\nPump\tbig\t300,0\t\n",
        "sep=|\nPart|Note|Price\nSeal||12,5\nPump|big|300,0\n",
        '\nPart, Note, Price\nSeal, , "12,5"\nPump, big, "300,0"\n',
    ],
)
def test_csv_however_it_was_saved(read, text):
    assert read(text, "a.csv") == read(text.encode("utf-16"), "a.xls") == PARTS


def test_a_stray_quotation_mark_swallows_no_rows(read):
    assert read('Part,Price\n"Seal,12\nPump,300\n', "a.csv").endswith('| "Seal | 12 |\n| Pump | 300 |')


@given(
    st.lists(st.lists(st.text('ab1,;" \n', max_size=5), min_size=3, max_size=3), max_size=6), st.sampled_from(",;\t")
)
def test_every_csv_cell_stays_in_its_column(read, rows, separator):
    rows = [[f"r{number}", *row] for number, row in enumerate(rows)]
    csv.writer(out := io.StringIO(), delimiter=separator).writerows([["Id", "A", "B", "C"], *rows])
    assert read(out.getvalue(), "a.csv").split("\n")[2:] == [
        f"| {' | '.join(' '.join(cell.split()) for cell in row)} |" for row in rows
    ]


def test_a_csv_within_the_size_limit_does_not_outgrow_it_as_a_table(read):
    assert len(read(f"{'a' * 50},{'b' * 48}\n" * 10_400, "a.csv")) > 1 << 20
