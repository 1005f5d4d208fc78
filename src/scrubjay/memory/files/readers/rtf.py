"""Reads RTF. striprtf drops footnotes and flattens tables, so both are marked in the source first."""

import re

from striprtf.striprtf import remove_pict_groups, rtf_to_text

from scrubjay.memory.files.tables import Rows, table

_IN_ROW, _CELL_END, _ROW_END = "\ufdd0", "\ufdd1", "\ufdd2"  # Unicode keeps these for a program's own use
_MARKS = {"trowd": _IN_ROW, "intbl": _IN_ROW, "cell": _CELL_END, "row": _ROW_END, "nestcell": "; "}
_TOKEN = re.compile(
    r"(?P<note>\{\s*(?:\\\*)?\\footnote\b ?)|\\(?P<mark>trowd|intbl|cell|row|nestcell)\b ?|\\[\\{}]|[{}\x80-\xff]"
)


def _marked(source: str) -> str:
    closers: list[str] = []  # for each open group

    def replace(token: re.Match[str]) -> str:
        if token["mark"]:
            return _MARKS[token["mark"]]
        if token["note"]:
            closers.append("]}")
            return "{ [footnote: "
        if token[0] == "{":
            closers.append("}")
            return "\n{" if source.startswith("\\field", token.end()) else "{"  # or striprtf joins a line's links
        if token[0] == "}":
            return closers.pop() if closers else "}"
        return token[0] if token[0].isascii() else f"\\'{ord(token[0]):02x}"

    marked = _TOKEN.sub(replace, source)
    if closers and not source.rstrip("\0 \r\n").endswith("}}"):  # some programs just leave out a last brace
        raise ValueError("The document has no end.")
    return marked


def read(raw: bytes) -> str:
    text: str = rtf_to_text(_marked(remove_pict_groups(raw.decode("latin-1"))), errors="replace")
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")  # RTF writes an emoji as two halves
    blocks: list[str] = []
    rows: Rows = []
    *ended, rest = text.split(_ROW_END)
    for part in ended:
        prose, _, row = part.partition(_IN_ROW) if _IN_ROW in part else ("", "", part)
        if prose.strip() or "\n" in prose:
            blocks += [table(rows), prose]
            rows = []
        rows.append(row.replace(_IN_ROW, "").removesuffix(_CELL_END).split(_CELL_END))
    blocks += [table(rows), rest.replace(_IN_ROW, "").replace(_CELL_END, " ")]
    return "\n\n".join(block.strip().replace(_CELL_END, " ") for block in blocks if block.strip())
