"""Reads HTML as Markdown."""

import re
from typing import Any

from bs4 import BeautifulSoup, Declaration, ProcessingInstruction, Tag
from markdownify import MarkdownConverter

# The elements whose end tags may be left out: what each start tag ends, and the containers that it can't reach out of.
_CELLS, _SECTIONS = {"td", "th"}, {"thead", "tbody", "tfoot"}
_ENDS = {
    "li": ({"li"}, {"ul", "ol", "menu", "table"}),
    "option": ({"option"}, {"select", "datalist"}),
    "tr": ({"tr"}, {"table"}),
    **dict.fromkeys(("dt", "dd"), ({"dt", "dd"}, {"dl", "table"})),
    **dict.fromkeys(_CELLS, (_CELLS, {"table"})),
    **dict.fromkeys(_SECTIONS, ({*_SECTIONS, "tr"}, {"table"})),
    **dict.fromkeys(("p", "div", "ul", "ol", "dl", "table", "pre", *(f"h{n}" for n in range(1, 7))), ({"p"}, _CELLS)),
}
# markdownify would run the text of these into their neighbours'.
_BLOCKS = ["address", "aside", "center", "details", "footer", "header", "main", "nav", "option", "summary", "title"]


class Page(BeautifulSoup):
    """Ends paragraphs, items, rows and cells where a browser does. Python's parser puts each inside the one before."""

    def handle_starttag(self, name: str, *args: Any, **kwargs: Any) -> Any:
        if name in _ENDS:
            ends, containers = _ENDS[name]
            for tag in self.tagStack[::-1]:
                if tag.name in containers:
                    break
                if tag.name in ends:
                    self.handle_endtag(tag.name)
        return super().handle_starttag(name, *args, **kwargs)


def markdown(page: Tag) -> str:
    for node in page.find_all(string=lambda text: isinstance(text, Declaration | ProcessingInstruction)):
        node.extract()
    for block in page.find_all(_BLOCKS):
        block.name = "div"
    for raised in page.find_all("sup"):
        raised.insert(0, "^")  # or 10³ would read 103
    converter = MarkdownConverter(heading_style="ATX", escape_underscores=False, escape_asterisks=False)
    try:
        text: str = converter.convert_soup(page)
    except RecursionError:
        text = page.get_text("\n")
    return re.sub(r"\]\(data:[^)]*\)", "]()", text).strip()
