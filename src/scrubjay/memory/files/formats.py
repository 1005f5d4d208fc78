"""Turns an upload into text. Runs as a child process."""

import io
import re

from scrubjay.domain.errors import Invalid
from scrubjay.domain.text import clean
from scrubjay.memory.files.child import serve
from scrubjay.memory.files.decoding import decode

_META_CHARSET = re.compile(rb"<meta[^>]{0,200}?charset\s*=\s*[\"']?([\w-]+)", re.IGNORECASE)


def _pdf(raw: bytes, most: int) -> str:
    from pypdf import PdfReader

    pages, size = [], 0
    try:
        reader = PdfReader(io.BytesIO(raw))
        # Many PDFs are encrypted with an empty password, only to restrict printing.
        if reader.is_encrypted and not reader.decrypt(""):
            raise Invalid("The PDF is encrypted. Remove its password and upload it again.")
        for page in reader.pages:
            pages.append(page.extract_text().strip())
            if (size := size + len(pages[-1])) > most:
                break
    except (Invalid, MemoryError):
        raise
    except Exception as error:  # pypdf raises nearly anything for a broken file
        raise Invalid(f"The PDF is damaged: {clean(str(error))[:200]}") from None
    if not size:
        raise Invalid("The PDF has no text: its pages are scanned or blank. Run OCR on it and upload it again.")
    return "\n\n".join(f"[page {number}]\n{text}" for number, text in enumerate(pages, 1) if text)


def _html(raw: bytes, charset: str | None) -> str:
    from markdownify import markdownify

    declared = _META_CHARSET.search(raw, 0, 4096)
    html = decode(raw, charset or (declared[1].decode() if declared else None))
    try:
        text: str = markdownify(html, heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    except RecursionError:
        raise Invalid("The HTML is nested too deeply to read.") from None
    return re.sub(r"\]\(data:[^)]*\)", "]()", text).strip()


def read(raw: bytes, media_type: str, charset: str | None, most: int) -> str:
    """Raises Invalid with the cause. `most` is the limit in characters."""
    if not raw:
        raise Invalid("The file is empty.")
    if media_type == "application/pdf" or raw.startswith(b"%PDF-"):
        text = _pdf(raw, most)
    else:
        text = _html(raw, charset) if media_type == "text/html" else decode(raw, charset)
    if len(text) > most:
        raise Invalid(f"The file is too large: its text is over {most:,} characters. Split it.")
    if not text.strip():
        raise Invalid("The file has no text.")
    return clean(text)


if __name__ == "__main__":
    serve(read)
