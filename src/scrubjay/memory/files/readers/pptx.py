"""Reads PowerPoint's PPTX files."""

import io
from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from pptx.oxml import parse_xml
from pptx.package import Package
from pptx.shapes.group import GroupShape

from scrubjay.memory.files.readers.cells import shown
from scrubjay.memory.files.tables import Span, table


def _paragraphs(frame: Any) -> str:
    lines = ("  " * each.level + each.text.replace("\v", "\n") for each in frame.paragraphs if each.text.strip())
    return "\n".join(lines)


def _table(source: Any) -> str:
    cells = [list(row.cells) for row in source.rows]
    spans = [
        Span(y, x, cell.span_height, cell.span_width)
        for y, row in enumerate(cells)
        for x, cell in enumerate(row)
        if cell.is_merge_origin
    ]
    return table([["" if cell.is_spanned else cell.text for cell in row] for row in cells], spans)


def _chart(chart: Any) -> Iterator[str]:
    yield f"Chart: {chart.chart_title.text_frame.text if chart.has_title else ''}".removesuffix(": ")
    try:
        for plot in chart.plots:
            columns = [["Category", *map(str, plot.categories)]]
            columns += [[each.name, *("" if v is None else shown(v) for v in each.values)] for each in plot.series]
            yield table([list(row) for row in zip_longest(*columns, fillvalue="")])
    except (ValueError, NotImplementedError):  # python-pptx doesn't know the 3D kinds
        yield "[Its figures can't be read.]"


def _shapes(shapes: Any) -> Iterator[str]:
    """From the top of the slide down, and not in the order in which they were drawn."""
    for shape in sorted(shapes, key=lambda shape: (shape.top or 0, shape.left or 0)):
        if isinstance(shape, GroupShape):
            yield from _shapes(shape.shapes)
        elif shape.has_text_frame:
            yield "" if shape == getattr(shapes, "title", None) else _paragraphs(shape.text_frame)
        elif getattr(shape, "has_table", False):
            yield _table(shape.table)
        elif getattr(shape, "has_chart", False):
            yield from _chart(shape.chart)


def _slide(number: int, slide: Any) -> Iterator[str]:
    hidden = " (hidden)" if slide.element.get("show") in ("0", "false") else ""
    title = " ".join(getattr(slide.shapes.title, "text", "").split())
    yield f"## Slide {number}{hidden}: {title}".removesuffix(": ")
    yield from _shapes(slide.shapes)
    for related in slide.part.rels.values():
        if related.reltype.endswith("/diagramData"):  # SmartArt
            paragraphs = parse_xml(related.target_part.blob).iter("{*}p")
            yield "\n".join(filter(None, ("".join(run.text or "" for run in p.iter("{*}t")) for p in paragraphs)))
    notes = slide.notes_slide.notes_text_frame if slide.has_notes_slide else None
    if notes is not None and (text := _paragraphs(notes)):
        yield f"Speaker notes: {text}"


def read(raw: bytes) -> str:
    package: Any = Package.open(io.BytesIO(raw))  # `Presentation` refuses slide shows and templates
    slides = enumerate(package.main_document_part.presentation.slides, 1)
    return "\n\n".join(text for number, slide in slides for text in _slide(number, slide) if text)
