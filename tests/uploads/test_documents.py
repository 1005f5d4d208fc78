"""Word, PowerPoint, RTF, HTML and email come out as a person sees them, whatever the file is called."""

import docx
import pptx
import pytest
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE

from tests.support.documents import mail, pdf, saved, unzipped, word, workbook, zipped

TABLE = "| Part | Size | Price |\n| --- | --- | --- |\n| Seal |  | 12 |\n| Seal | big | 15 |"


def fill(table):
    """With the cells of TABLE, of which the two seals are one."""
    table.cell(1, 0).merge(table.cell(2, 0))
    for y, row in enumerate([["Part", "Size", "Price"], ["Seal", "", "12"], ["", "big", "15"]]):
        for x, text in enumerate(row):
            if text:
                table.cell(y, x).text = text


def test_docx(read):
    document = docx.Document()
    document.add_heading("Pumps", 1)
    document.add_paragraph("Oil it.NOTE")
    fill(document.add_table(3, 3))
    document.sections[0].header.paragraphs[0].text = "Acme Ltd"
    files = unzipped(saved(document))
    reference = b'</w:t></w:r><w:r><w:footnoteReference w:id="2"/></w:r><w:r><w:t>'
    files["word/document.xml"] = files["word/document.xml"].replace(b"NOTE", reference)
    files["word/footnotes.xml"] = (
        '<w:footnotes xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">'
        '<w:footnote w:id="2"><w:p><w:r><w:t>Each spring.</w:t></w:r></w:p></w:footnote></w:footnotes>'
    )
    assert read(zipped(files)) == f"# Pumps\n\nOil it.^[1]\n\n{TABLE}\n\n1. Each spring.\n\nPage header: Acme Ltd"


def test_pptx(read):
    deck, figures = pptx.Presentation(), CategoryChartData()
    slide = deck.slides.add_slide(deck.slide_layouts[5])
    slide.shapes.title.text = "Prices"
    slide.shapes.add_group_shape().shapes.add_textbox(0, 5_000_000, 9, 9).text = "Drawn first, shown last"
    fill(slide.shapes.add_table(3, 3, 0, 2_000_000, 900, 900).table)
    slide.notes_slide.notes_text_frame.text = "Mention the discount."
    figures.categories = ["May", "June"]
    figures.add_series("Sold", [None, 7])
    deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 9, 9, figures)
    assert read(saved(deck)) == (
        f"## Slide 1: Prices\n\n{TABLE}\n\nDrawn first, shown last\n\nSpeaker notes: Mention the discount.\n\n"
        "## Slide 2\n\nChart\n\n| Category | Sold |\n| --- | --- |\n| May |  |\n| June | 7 |"
    )


def test_rtf(read):
    source = (
        r"{\rtf1\ansi\ansicpg1251{\fonttbl{\f0 Arial;}}\'c4\'e0 \u-10179?\u-8704? C:\\cell"
        r"{\footnote Each {\b spring}.}\par "
        r"\trowd\intbl Part\cell Size\cell Price\cell\row\trowd\intbl Seal\cell\cell 12\cell\row"
        r"\trowd\intbl Seal\cell big\cell 15\cell\row\pard The end.}"
    )
    assert read(source) == f"Да 😀 C:\\cell [footnote: Each spring.]\n\n{TABLE}\n\nThe end."


def test_html_tables_keep_their_columns_and_layout_is_no_table(read):
    data = (
        "<table><caption>Stock</caption><tr><td>Part<td>Size<td>Price<tr><td rowspan=2>Seal<td><td>12<tr><td>big<td>15"
    )
    page = f"<table><tr><td><h1>Shop</h1><td>{data}</table></table>"
    assert read(page, "a.html") == f"# Shop\n\nStock\n\n{TABLE}"


def test_an_email_with_its_attachments(read):
    message = mail("A stub.", "Café")
    message.add_alternative("<p>Prices are <b>up</b>, Zoë.</p>", subtype="html", charset="latin-1", cte="base64")
    message.add_attachment(word("Oil it."), "application", "octet-stream", filename="manual")
    message.add_attachment(pdf("Secret", "pw"), "application", "pdf", filename="pay.pdf")
    message.add_attachment(b"\x89PNG\0", "image", "png", filename="logo.png")
    message.add_attachment(mail())
    assert read(message.as_bytes(), "a.eml").split("\n\n") == [
        "From: Zoë <zoe@example.com>\nSubject: Café",
        "Prices are **up**, Zoë.",
        *("## Attachment: manual", "Oil it."),
        *("## Attachment: pay.pdf", "[Not read. The PDF is encrypted. Remove its password and send it again.]"),
        "## Attachment: logo.png",
        *("## Attachment: message/rfc822", "From: Zoë <zoe@example.com>\nSubject: Plans", "See you there."),
    ]


def test_a_mailbox_is_read_message_by_message(read):
    box = b"".join(b"From zoe Thu Feb  1 09:30:00 2024\n" + mail(body).as_bytes() for body in ("Één.", "Twee."))
    assert read(box, "inbox.mbox").split("\n\n")[1::2] == ["Één.", "Twee."]


@pytest.mark.parametrize(
    ("name", "media_type"),
    [("", None), ("a.txt", "text/plain"), ("a.pdf", "application/pdf"), ("a.doc", ""), ("a.csv", "image/png")],
)
def test_the_content_decides_the_format(read, name, media_type):
    assert read(word("Oil it."), name, media_type) == "Oil it."
    assert read(saved(workbook([["Oil it."]])), name, media_type).startswith("## Parts\n\n| Oil it. |")
    assert read(pdf("Oil it."), name, media_type) == "[page 1]\nOil it."
    assert read(r"{\rtf1 Oil it.}", name, media_type) == "Oil it."
    assert read("<!DOCTYPE html><p>Oil it.", name, media_type) == "Oil it."
    assert read(mail("Öl it.").as_bytes(), name, media_type).endswith("Plans\n\nÖl it.")


def test_source_code_and_notes_stay_as_written(read):
    for name, text in [("page.vue", "<html><p>{{ a }}"), ("a.yaml", "from: a\nreceived: 5\n"), ("a.txt", "a,b\n1,2\n")]:
        assert read(text, name) == text
    assert read("a,b\n1,2\n", "", "text/csv; charset=utf-8").startswith("| a | b |")
