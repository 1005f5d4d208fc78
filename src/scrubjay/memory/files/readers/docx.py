"""Reads Word's DOCX files."""

import io
import re
from zipfile import ZipFile

import mammoth

from scrubjay.memory.files.markup import Page, markdown
from scrubjay.memory.files.readers.xml_parts import elements

_STYLES = "p[style-name='Title'] => h1:fresh\ncomment-reference => sup"
_MARGIN = re.compile(r"word/(header|footer)\d*\.xml")


def _margins(archive: ZipFile) -> list[str]:
    """The pages' headers and footers, which mammoth leaves out. A letter has its sender there."""
    found = []
    for part in filter(None, map(_MARGIN.fullmatch, archive.namelist())):
        paragraphs = elements(archive, part[0], "p")
        lines = ("".join(run.text or " " for run in each.iter("{*}t", "{*}tab", "{*}br")) for each in paragraphs)
        text = " ".join(" ".join(dict.fromkeys(lines)).split())
        found += [f"Page {part[1]}: {text}"] if text and not text.isdigit() else []
    return list(dict.fromkeys(found))


def read(raw: bytes, archive: ZipFile) -> str:
    without_data = mammoth.images.img_element(lambda image: {})
    html = mammoth.convert_to_html(
        io.BytesIO(raw), style_map=_STYLES, convert_image=without_data, include_embedded_style_map=False
    ).value
    page = Page(html, "html.parser")
    for image in page.find_all("img"):
        image.replace_with(f"[image: {' '.join(str(image['alt']).split())}]" if image.get("alt") else "")
    for link in page.select("a[href^='#']"):
        if link.get_text() == "↑":  # leads back from a footnote
            link.decompose()
        else:
            link.unwrap()
    return "\n\n".join([markdown(page), *_margins(archive)]).strip()
