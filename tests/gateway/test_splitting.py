"""How replies are written for each platform, and cut to its limits."""

import re
from xml.etree import ElementTree

from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.gateway.channels.markup.discord import to_markdown
from scrubjay.gateway.channels.markup.html import to_html
from scrubjay.gateway.channels.markup.lines import to_plain
from scrubjay.gateway.channels.markup.slack import to_rich_text
from scrubjay.gateway.channels.markup.telegram import to_entities
from scrubjay.gateway.channels.markup.tree import escaped, literal, parse, units
from scrubjay.gateway.channels.splitting import split, within
from tests.support.platforms.discord import as_read
from tests.support.platforms.slack import is_valid

REPLY = "# 🐝 Plan\n\n*So* **[see](https://a.example/x)** `a<b`\n\n3. one\n   - two\n\n> said\n\n```py\nx = 2**3\n```"

marks = ["**", "*", "`", "~~", "_", "\\", "[", "](https://a.example/b)", "<b>", "<@1>", "<!here>", "&amp;", "|", "||"]
starts = ["\n", "\n\n", "\n> ", "\n- ", "\n  - ", "\n7. ", "\n## ", "\n```\n", "\n---\n", "\n\n|h|i|\n|-|-|\n|"]
words = st.sampled_from(["Q", "QQ Q", "🐝" * 7, "蜂", "Q" * 150, " ", " ", *marks, *starts])
replies = st.lists(words, min_size=5, max_size=60).map("".join)


def parts(markdown, limit=200, max_lines=None):
    return list(split(parse(markdown), lambda part: within(to_markdown(part), limit, max_lines)))


def cut(markdown, **limits):
    return [to_markdown(part) for part in parts(markdown, **limits)]


@settings(max_examples=60)
@given(replies, st.integers(200, 400), st.none() | st.integers(4, 17))
def test_parts_fit_lose_nothing_and_are_valid_everywhere(markdown, limit, max_lines):
    found = parts(markdown, limit, max_lines)
    assert sum(to_plain(part).count("Q") for part in found) == to_plain(parse(markdown)).count("Q")
    for part in found:
        assert to_markdown(part).strip() and within(to_markdown(part), limit, max_lines)
        assert to_markdown(part).count("```") % 2 == 0
        text, entities = to_entities(part)
        assert text.strip() and all(0 <= e["offset"] < e["offset"] + e["length"] <= units(text) for e in entities)
        assert is_valid(to_rich_text(part))
        page = ElementTree.fromstring(f"<div>{re.sub('<(br|hr)>', '', to_html(part))}</div>")
        assert page.find(".//b") is None


@given(st.lists(st.sampled_from([*marks[:7], *marks[8:], "# ", "> ", "- ", "1. ", "a", " ", "\n"])).map("".join))
def test_text_stays_text(text):
    node, text = literal(text), text.strip()
    assert as_read(to_markdown(node)) == text and not re.search(r"(?<!\\)<[@!]|^[#>-]", to_markdown(node), re.M)
    assert to_entities(node) == (text, [])
    assert [part for each in to_rich_text(node)["elements"] for part in each["elements"]] == [
        {"type": "text", "text": text}
    ] * bool(text)


def test_telegram():
    text, entities = to_entities(parse(REPLY))
    assert text == "🐝 Plan\n\nSo see a<b\n\n3. one\n   • two\n\nsaid\n\nx = 2**3"
    data = text.encode("utf-16-le")
    assert [(e["type"], data[2 * e["offset"] :][: 2 * e["length"]].decode("utf-16-le")) for e in entities] == [
        *[("bold", "🐝 Plan"), ("italic", "So"), ("bold", "see"), ("text_link", "see"), ("code", "a<b")],
        *[("blockquote", "said"), ("pre", "x = 2**3")],
    ]


def test_discord():
    assert to_markdown(parse(REPLY)) == REPLY.replace("https://a.example/x", "<https://a.example/x>").replace(
        "   -", "  -"
    )
    assert cut("See https://a.example/_b_. snake_case") == ["See <https://a.example/_b_>. snake_case"]


def test_slack():
    first, ordered, nested, quote, code = to_rich_text(parse(REPLY))["elements"]
    assert {"type": "link", "url": "https://a.example/x", "text": "see", "style": {"bold": True}} in first["elements"]
    assert (ordered["style"], ordered["offset"], nested["style"], nested["indent"]) == ("ordered", 2, "bullet", 1)
    assert (quote["type"], code["type"]) == ("rich_text_quote", "rich_text_preformatted")


def test_a_narrow_table_is_a_grid_and_a_wide_one_names_its_cells():
    assert cut("|Bee|n|\n|-|-|\n|蜂|1|\n||2|") == ["```\nBee  n\n---  -\n蜂   1\n     2\n```"]
    assert cut(f"|Bee|Note|\n|-|-|\n|Ada|{'x' * 60}|") == [f"**Bee**: Ada\n**Note**: {'x' * 60}"]


def test_only_web_and_mail_links_are_links():
    assert to_entities(parse("[you](tg://user?id=41)")) == ("you (tg://user?id=41)", [])


def test_what_the_parser_would_swallow_is_shown():
    for text in ("42.", "[1]: https://a.example", ">" * 200 + " deep", "-", "*" * 3000 + "a" + "*" * 3000):
        assert to_plain(parse(text)) == text


def test_it_prefers_a_paragraph_to_a_line_and_a_line_to_a_space():
    a, b = "a" * 100, "b" * 40
    assert cut(f"{a}\n\n{b}\n{b} {a}") == [a, f"{b}\n{b} {a}"]
    assert cut(f"{a}\n{b} {b} {a}") == [a, f"{b} {b} {a}"]
    assert cut(f"**{a} {a}**") == [f"**{a}**", f"**{a}**"]


def test_what_is_cut_keeps_its_language_header_and_numbers():
    code, table = cut("```python\n" + "    print(1)\n" * 30 + "```"), cut("|a|b|\n|-|-|\n" + "|1|2|\n" * 60)
    assert len(code) > 1 and all(part.startswith("```python\n    print") and part.endswith("(1)\n```") for part in code)
    assert len(table) > 1 and all(part.startswith("```\na  b\n-  -\n1  2") for part in table)
    assert cut("1. x\n" * 6, max_lines=4) == ["1. x\n2. x\n3. x\n4. x", "5. x\n6. x"]


def test_a_sum_keeps_its_asterisks():
    sums = "2*3*4, 2**3 + 4**2, a*b*c and (a+b)*(c+d)*e"
    assert to_plain(parse(f"*So* **{sums}** 是**蜂**的")) == f"So {sums} 是蜂的"


@settings(max_examples=100, deadline=None, derandomize=True)
@given(
    st.lists(st.sampled_from([*marks, "Q", "1.", "# ", "- ", "> ", "https://a.example/b_c"]), min_size=1).map("".join)
)
def test_escaped_text_is_shown_as_it_is(text):
    assert to_plain(parse(escaped(text))) == text.strip()
