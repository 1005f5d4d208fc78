"""Hides the values of the config that may be credentials whatever their names."""

import re
from collections.abc import Iterator
from typing import Any

import tomlkit

from scrubjay.domain.masking import MASKED, is_secret_name, without_path
from scrubjay.domain.mcp import only_names_secrets

_SERVERS = ("mcp", "servers", "*")
_TABLES = ((*_SERVERS, "env"), (*_SERVERS, "headers"), ("providers", "*", "headers"), ("skills", "entries", "*", "env"))
_WITH_QUERY = re.compile(r"((?:[\w-]+=)?https?://[^\s?#]*\?)([^\s#]+)(\S*)", re.IGNORECASE)


def _at(value: Any, path: tuple[str, ...]) -> Iterator[Any]:
    if not path:
        yield value
    elif isinstance(value, dict):
        for name in [name for name in value if path[0] in ("*", name)]:
            yield from _at(value[name], path[1:])


def _hide_flags(args: list[Any]) -> None:
    """The values of `--token VALUE`, `--api-key=VALUE` and `PASSWORD=VALUE`."""
    words = [str(arg) for arg in args]
    for index, (before, word) in enumerate(zip(["", *words], words, strict=False)):
        name, equals, value = word.partition("=")
        if before.startswith("-") and "=" not in before and is_secret_name(before) and not word.startswith("--"):
            if not only_names_secrets(word):
                args[index] = MASKED
        elif equals and is_secret_name(name) and not only_names_secrets(value):
            args[index] = f"{name}={MASKED}"


def _hidden_parameter(parameter: str) -> str:
    name, equals, value = parameter.partition("=")
    if only_names_secrets(value if equals else name):
        return parameter
    return f"{name}={MASKED}" if equals else MASKED


def _hidden_url(key: str | int, text: str) -> str:
    """A service may give its key any name in a query. Only a webhook has a URL as its `to`."""
    if key == "to" and MASKED in (hidden := without_path(text)):
        return hidden
    if url := _WITH_QUERY.fullmatch(text):
        return url[1] + "&".join(map(_hidden_parameter, url[2].split("&"))) + url[3]
    return text


def _hide_urls(parent: Any) -> None:
    for key, value in list(parent.items() if isinstance(parent, dict) else enumerate(parent)):
        if isinstance(value, dict | list):
            _hide_urls(value)
        elif isinstance(value, str) and (hidden := _hidden_url(key, value)) != value:
            parent[key] = hidden


def with_hidden_values(text: str) -> str:
    """`text` must be valid TOML. Values are found by their place, so the same words elsewhere stay."""
    document = tomlkit.parse(text)
    for table in (table for path in _TABLES for table in _at(document, path) if isinstance(table, dict)):
        for name in [name for name in table if not only_names_secrets(str(table[name]))]:
            table[name] = MASKED
    for args in _at(document, (*_SERVERS, "args")):
        if isinstance(args, list):
            _hide_flags(args)
    _hide_urls(document)
    return document.as_string()
