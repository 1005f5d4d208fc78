import html
import re

from hypothesis import given
from hypothesis import strategies as st

from scrubjay.gateway.channels.adapters.markup import slack_mrkdwn, telegram_html
from scrubjay.gateway.channels.splitting import split, units

words = st.sampled_from(["bee", "honeycomb", "🐝" * 7, "蜂", "x" * 450, " ", " ", " ", "\n", "\n\n", "<b>", "&"])
prose = st.lists(words, min_size=5, max_size=120).map("".join)
blocks = prose.map(lambda code: f"\n```python\n{code}\n```\n")
limits, line_limits = st.integers(200, 600), st.none() | st.integers(4, 17)


def content(text):
    return re.sub(r"```(python)?|\s", "", text)


@given(st.lists(prose | blocks, max_size=5).map("".join), limits, line_limits)
def test_pieces_fit_lose_nothing_and_close_their_code_blocks(text, limit, max_lines):
    pieces = split(text, limit, max_lines)
    assert content("".join(pieces)) == content(text)
    for piece in pieces:
        assert piece.strip() and units(piece) <= limit and piece.count("\n") < (max_lines or limit)
        assert piece.count("```") % 2 == 0


@given(st.lists(st.text("`~\n a", max_size=12) | st.just("`" * 300), max_size=150).map("".join), limits, line_limits)
def test_odd_fences_still_fit(text, limit, max_lines):
    pieces = split(text, limit, max_lines)
    assert all(units(piece) <= limit for piece in pieces)
    assert "".join(pieces).count("a") >= text.count("a")


def test_it_prefers_a_paragraph_to_a_line_and_a_line_to_a_space():
    a, b = "a" * 100, "b" * 40
    assert split(f"{a}\n\n{b}\n{b} {a}", 200) == [a, f"{b}\n{b} {a}"]
    assert split(f"{a}\n{b} {b} {a}", 200) == [a, f"{b} {b} {a}"]
    assert split(f"{a} {a}", 200) == [a, a]


def test_a_cut_code_block_keeps_its_language_and_indentation():
    pieces = split("```python\n" + "    print(1)\n" * 30 + "```", 200)
    assert len(pieces) > 1
    assert all(piece.startswith("```python\n    print") and piece.endswith("(1)\n```") for piece in pieces)


def test_markup():
    text = "**Hi** `a<b`\n```py\nx = 2**3**4\n```\n<!channel> 2**3**4"
    assert telegram_html(text) == "<b>Hi</b> <code>a&lt;b</code>\n<pre>x = 2**3**4</pre>\n&lt;!channel&gt; 2**3**4"
    assert slack_mrkdwn(text) == "*Hi* `a&lt;b`\n```\nx = 2**3**4\n```\n&lt;!channel&gt; 2**3**4"


@given(st.lists(st.sampled_from(["<b>", "</pre>", "<@U1>", "&amp;", "**", "`", "{}", "a", " ", "\n"])).map("".join))
def test_text_never_becomes_a_tag_or_a_mention(text):
    assert "<" not in slack_mrkdwn(text)
    shown = re.sub(r"</?(b|code|pre)>", "", telegram_html(text))
    assert "<" not in shown and html.unescape(shown).count("<") == text.count("<")
