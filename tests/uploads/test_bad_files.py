"""A file that can't be read is refused with one short message that names the cause."""

import gzip

import pytest
import xlwt

from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.memory.files.reader import read_document
from tests.support.documents import mail, ods, ole, pdf, saved, unzipped, word, workbook, zipped


def far_cell():
    book = workbook([["Part"]])
    book.active["XFD1048576"] = "x"
    return saved(book)


def old_workbook():
    (book := xlwt.Workbook()).add_sheet("Parts").write(0, 0, "Part")
    return saved(book)


def old_workbook_with_a_password():
    """Its second record becomes FILEPASS."""
    return old_workbook().replace(b"\xe1\x00\x02\x00\xb0\x04", b"\x2f\x00\x02\x00\x00\x00", 1)


def nested_mail(depth):
    return b"MIME-Version: 1.0\nContent-Type: message/rfc822\n\n" * depth + b"Subject: a\n\nb"


def mail_with(count, content):
    message = mail()
    for _ in range(count):
        message.add_attachment(content, "application", "octet-stream", filename="a")
    return message.as_bytes()


REPEATED = (
    '<table:table-row table:number-rows-repeated="1000000"><table:table-cell table:number-columns-repeated="1000">'
    "<text:p>x</text:p></table:table-cell></table:table-row>"
)
CASES = {
    "cut.docx": (lambda: word("Oil it.")[:5000], "damaged"),
    "cut.xls": (lambda: old_workbook()[:900], "damaged"),
    "cut.rtf": (lambda: rb"{\rtf1 Oil {\b it", "damaged"),
    "cut.pdf": (lambda: pdf("Tide")[:200], "damaged"),
    "bad-xml.xlsx": (lambda: zipped(unzipped(saved(workbook([[1]]))) | {"xl/worksheets/sheet1.xml": "<a"}), "damaged"),
    "noise.pptx": (lambda: bytes(range(256)) * 4, "damaged"),
    "locked.docx": (lambda: ole("EncryptedPackage"), "encrypted"),
    "locked.xls": (old_workbook_with_a_password, "encrypted"),
    "locked.ods": (lambda: ods("", "<encryption-data/>"), "encrypted"),
    "locked.pdf": (lambda: pdf("Secret", "pw"), "encrypted"),
    "locked.eml": (lambda: b"Content-Type: application/pkcs7-mime; smime-type=enveloped-data\n\nAAAA", "encrypted"),
    "bomb.xlsx": (lambda: zipped({"xl/workbook.xml": " " * (11 << 20)}), "unpacks to 11 MB, and the limit is 10 MB"),
    "bomb.docx": (lambda: word("a" * (3 << 20)), "the limit is 2 MB"),
    "long.xlsx": (lambda: saved(workbook([["a" * 30_000]] * 40)), "over 1,048,576 characters"),
    "far.xlsx": (far_cell, "1,048,576 rows by 16,384 columns"),
    "repeated.ods": (lambda: ods(REPEATED), "limit is 10,000,000 cells"),
    "deep.eml": (lambda: nested_mail(12), "10 levels"),
    "deeper.eml": (lambda: nested_mail(3000), "10 levels"),
    "many.eml": (lambda: mail_with(101, b"a"), "100 attachments"),
    "growing.eml": (lambda: mail_with(3, saved(workbook([["a" * 30_000]] * 20))), "over 1,048,576 characters"),
    "old.doc": (lambda: ole("WordDocument"), "Save the file as DOCX"),
    "outlook.msg": (lambda: ole("__properties_version1.0"), "as .eml"),
    "flat.xls": (
        lambda: b'<?xml version="1.0"?>\n<?mso-application progid="Excel.Sheet"?><Workbook/>',
        "Save the file",
    ),
    "archive": (lambda: zipped({"a.txt": "a"}), "zip archive"),
    "notes.gz": (lambda: gzip.compress(b"hello" * 999), "A .gz file"),
    "blank.xlsx": (lambda: saved(workbook([])), "no text"),
}


@pytest.mark.parametrize("name", CASES)
def test_the_cause_is_named(read, name):
    make, cause = CASES[name]
    with pytest.raises(ScrubjayError, match=cause) as refusal:
        read(make(), name)
    assert len(str(refusal.value)) < 200


async def test_every_refusal_reaches_the_caller_as_invalid():
    for raw, seconds, cause in [
        (b"a" * (2 << 20), 60, "1 MB"),
        (far_cell(), 60, "stray cells"),
        (b"a", 0, "took over"),
    ]:
        with pytest.raises(Invalid, match=cause):
            await read_document(raw, "", None, max_mb=1, seconds=seconds)
