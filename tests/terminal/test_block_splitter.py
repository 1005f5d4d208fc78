"""Cutting streamed Markdown into its finished blocks and the rest."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.cli.terminal.chat import block_splitter
from scrubjay.cli.terminal.chat.block_splitter import BlockSplitter

DELTAS = [
    "word",
    "a\nb\nc\n",
    "\n",
    "\n\n",
    "```\n",
    "- a\n- b\n",
    "- ",
    "2. ",
    "# ",
    "> ",
    "  ",
    "| a |\n|---|\n",
    "---\n",
]


@given(st.lists(st.sampled_from(["word", "\n", "\n\n", "```\n", "- ", "# ", "    ", "| a |\n|---|\n"])).map("".join))
def test_splitting_streamed_markdown_loses_nothing(text):
    finished, rest = BlockSplitter().split(text)
    assert text in (rest, f"{finished}\n{rest}")


def test_a_code_block_is_never_split():
    assert BlockSplitter().split("Intro\n\n```\na\n\nb\n") == ("Intro\n", "```\na\n\nb\n")


@settings(max_examples=300)
@given(st.lists(st.sampled_from(DELTAS), min_size=8, max_size=25))
def test_the_lines_that_are_skipped_change_no_cut(deltas):
    splitter, rest = BlockSplitter(), ""
    for delta in deltas:
        expected = BlockSplitter().split(rest + delta)
        assert splitter.split(rest + delta) == expected
        rest = expected[1]


@pytest.mark.parametrize(
    ("opening", "line", "closing"),
    [("```\n", "x = 1\n", "```\n"), ("| a |\n|---|\n", "| b |\n", ""), ("", "1. a\n", "")],
)
def test_a_long_block_is_not_parsed_whole_at_each_line(monkeypatch, opening, line, closing):
    parsed, parse = [], block_splitter._PARSER.parse
    monkeypatch.setattr(block_splitter._PARSER, "parse", lambda text: parsed.append(text) or parse(text))
    splitter = BlockSplitter()
    for count in range(200):
        assert splitter.split(block := opening + line * count) == ("", block)
    assert splitter.split(f"{block}{closing}\nNext") == (block + closing, "Next")
    assert max(map(len, parsed)) < 40
