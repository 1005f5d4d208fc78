"""Tells a file's format, by its content first, and turns it into text. Runs as a child process."""

import json
import re
import unicodedata
from functools import partial

from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid, ScrubjayError, TooLarge
from scrubjay.domain.text import clean
from scrubjay.memory.files.child_process import serve
from scrubjay.memory.files.media_types import BINARY, MEDIA_TYPES, READABLE, check_ending, ending_of, media_type_of
from scrubjay.memory.files.readers import delimited, office

_DAMAGED = "The file is damaged or cut short. Save it again and resend it."
_JSON_ESCAPE = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?|\\u[0-9a-fA-F]{4}")
_RTF = re.compile(rb"(?:\xef\xbb\xbf)?\s*(?=\{\\rtf)")
_HTML = re.compile(
    r"\s*(?:<\?xml[^>]*>\s*|<!--[^>]*>\s*)*<(?:!doctype html|html|head|body|meta|table)\b", re.IGNORECASE
)
_OFFICE_XML = re.compile(r"\s*<\?xml[^>]*>\s*<(?:\?mso-application|office:document\b|Workbook xmlns=.urn:schemas-mic)")
_MAIL_HEADERS = re.compile(rb"(?:\xef\xbb\xbf)?(?:From .*\n)?(?:[\w-]+:.*\n(?:[ \t].*\n)*+)++")
_MAIL_ONLY = re.compile(rb"^(?:(?i:mime-version):|Message-I[Dd]:\s*<|Received: (?:from|by) )", re.MULTILINE)
_SHEETS = {MEDIA_TYPES[ending] for ending in (".csv", ".tsv", ".xls", ".xlsx", ".ods")}


def _unescaped(escape: re.Match[str]) -> str:
    """Many programs write `Zoë` as `Zo\\u00eb` in JSON, where no search for it would look."""
    char: str = json.loads(f'"{escape[0]}"')
    return escape[0] if char.isascii() or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char


def _from_text(raw: bytes, name: str, media_type: str, charset: str | None) -> str:
    check_ending(name)
    try:
        text = decode(raw, declared=charset).removesuffix("\x1a")  # the end-of-file mark of DOS
    except Invalid:
        unknown = f"The file holds binary data of a kind that can't be read. {READABLE}"
        raise Invalid(_DAMAGED if media_type in BINARY.values() else unknown) from None
    if _OFFICE_XML.match(text):
        raise Invalid("Office's plain XML formats can't be read. Save the file as DOCX, XLSX or PPTX.")
    # A template or a Markdown page may start as HTML does, and is wanted as it was written.
    is_source = media_type == "text/markdown" or (ending_of(name) or ".txt") not in MEDIA_TYPES
    if media_type == "text/html" or (not is_source and _HTML.match(text, 0, 4096)):
        from scrubjay.memory.files.markup import Page, markdown

        return markdown(Page(text, "html.parser"))
    if media_type in _SHEETS:
        return delimited.read(text)
    if media_type in ("application/json", "application/jsonl"):
        return _JSON_ESCAPE.sub(_unescaped, text)
    return text


def _is_mail(raw: bytes, media_type: str) -> bool:
    headers = _MAIL_HEADERS.match(raw)
    return headers is not None and (media_type == "message/rfc822" or _MAIL_ONLY.search(headers[0]) is not None)


def _text_of(raw: bytes, name: str, media_type: str, charset: str | None, depth: int, max_chars: int) -> str:
    if raw.startswith(office.ZIP):
        return office.read_zip(raw, max_chars)
    if raw.startswith(office.OLE):
        return office.read_ole(raw)
    if raw.lstrip().startswith(b"%PDF-") or (media_type == "application/pdf" and b"%PDF-" in raw[:1024]):
        from scrubjay.memory.files.readers import pdf

        return pdf.read(raw, max_chars)
    if start := _RTF.match(raw):
        from scrubjay.memory.files.readers import rtf

        return rtf.read(raw[start.end() :])
    if _is_mail(raw, media_type):
        from scrubjay.memory.files.readers import mail

        return mail.read(raw, partial(read, max_chars=max_chars), depth, max_chars)
    return _from_text(raw, name, media_type, charset)


def read(raw: bytes, name: str, media_type: str | None, charset: str | None, depth: int = 0, *, max_chars: int) -> str:
    """Raises a ScrubjayError with the cause. `depth` counts the emails that the file is inside."""
    if not raw:
        raise Invalid("The file is empty.")
    try:
        text = _text_of(raw, name, media_type_of(name, media_type), charset, depth, max_chars)
    except (ScrubjayError, ImportError):
        raise
    except MemoryError:
        raise TooLarge("The file is too large: reading it takes too much memory. Split it.") from None
    except Exception as error:  # the libraries raise nearly anything for a broken file
        raise Invalid(_DAMAGED) from error
    if len(text) - 2 * text.count("|") > max_chars:  # less the padding of tables, or a CSV file would outgrow it
        raise TooLarge(f"The file is too large: its text is over {max_chars:,} characters. Split it.")
    if not text.strip():
        raise Invalid("The file has no text.")
    return clean(text)


if __name__ == "__main__":
    serve(lambda max_chars, *file: read(*file, max_chars=max_chars))
