"""Turns an upload into text. Runs as a child process."""

import io
import json
import re
import unicodedata

from scrubjay.domain.encoding import decode
from scrubjay.domain.errors import Invalid
from scrubjay.domain.text import clean
from scrubjay.memory.files.child_process import serve

_JSON_ESCAPE = re.compile(r"\\\\|\\u[dD][89abAB][0-9a-fA-F]{2}(?:\\u[dD][c-fC-F][0-9a-fA-F]{2})?|\\u[0-9a-fA-F]{4}")
# What fonts draw in place of what was typed: radicals for Han characters, ligatures, and Arabic letters' joined forms.
_GLYPHS = re.compile("[\u2f00-\u2fd5\ufb00-\ufdff\ufe70-\ufefc]+")


def _pdf(raw: bytes, max_chars: int) -> str:
    from pypdf import PdfReader

    pages, size = [], 0
    try:
        reader = PdfReader(io.BytesIO(raw))
        # Many PDFs are encrypted with an empty password, only to restrict printing.
        if reader.is_encrypted and not reader.decrypt(""):
            raise Invalid("The PDF is encrypted. Remove its password and upload it again.")
        for page in reader.pages:
            pages.append(_GLYPHS.sub(lambda run: unicodedata.normalize("NFKC", run[0]), page.extract_text()).strip())
            if (size := size + len(pages[-1])) > max_chars:
                break
    except (Invalid, MemoryError):
        raise
    except Exception as error:  # pypdf raises nearly anything for a broken file
        raise Invalid(f"The PDF is damaged: {clean(str(error))[:200]}") from None
    if not size:
        raise Invalid("The PDF has no text: its pages are scanned or blank. Run OCR on it and upload it again.")
    return "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(pages, 1) if text)


def _unescaped(escape: re.Match[str]) -> str:
    """Many programs write `Zoë` as `Zo\\u00eb` in JSON, where no search for it would look."""
    char: str = json.loads(f'"{escape[0]}"')
    return escape[0] if char.isascii() or unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp") else char


def read(raw: bytes, media_type: str, charset: str | None, max_chars: int) -> str:
    """Raises Invalid with the cause."""
    if not raw:
        raise Invalid("The file is empty.")
    if media_type == "application/pdf" or raw.startswith(b"%PDF-"):
        text = _pdf(raw, max_chars)
    else:
        text = decode(raw, "The upload", charset).removesuffix("\x1a")  # the end-of-file mark of DOS
        if media_type == "text/html":
            from scrubjay.memory.files.markup import Page, markdown

            text = markdown(Page(text, "html.parser"))
    if media_type in ("application/json", "application/jsonl"):
        text = _JSON_ESCAPE.sub(_unescaped, text)
    if len(text) > max_chars:
        raise Invalid(f"The file is too large: its text is over {max_chars:,} characters. Split it.")
    if not text.strip():
        raise Invalid("The file has no text.")
    return clean(text)


if __name__ == "__main__":
    serve(read)
