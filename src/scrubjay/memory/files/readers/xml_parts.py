"""Reads the XML files inside an Office file."""

from collections.abc import Iterator
from typing import Any
from zipfile import ZipFile

from lxml import etree


def elements(archive: ZipFile, name: str, *tags: str) -> Iterator[Any]:
    """The elements with those tags, in any namespace. Each is emptied after its turn, to save memory."""
    with archive.open(name) as file:
        for _, element in etree.iterparse(file, tag=[f"{{*}}{tag}" for tag in tags], resolve_entities=False):
            yield element
            element.clear(keep_tail=True)


def attribute(element: Any, name: str) -> str:
    """In any namespace. Empty if it is missing."""
    return next((str(value) for key, value in element.items() if key.rpartition("}")[2] == name), "")


def local_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]
