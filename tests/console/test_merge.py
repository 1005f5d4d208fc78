"""The console's merge of two edits, run in the browser."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

LOAD = """() => import(new URL('memory/merge.js', document.querySelector('script[type=module]').src))"""
MERGE = """([{ merge, conflictsOf, joined }, base, theirs, mine]) => {
    const regions = merge(base, theirs, mine);
    return [conflictsOf(regions), joined(regions, (each) => each.theirs), joined(regions, (each) => each.mine)];
}"""
seeded = settings(max_examples=60, derandomize=True, deadline=None, database=None)


@pytest.fixture(scope="module")
def merge(browser, scene):
    """Gives the conflicts, and the text with all of them settled their way, and my way."""
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{scene.url}/#/nowhere")
        module = page.evaluate_handle(LOAD)
        yield lambda *texts: page.evaluate(MERGE, [module, *texts])


@pytest.mark.parametrize(
    ("base", "theirs", "mine", "merged"),
    [
        ("a|b|c|d", "a|B|c|d", "A|b|c|D", "A|B|c|D"),
        ("a|b", "a|x", "y|b", "y|x"),
        ("a", "a|b", "a2", "a2|b"),
        ("a", "a|b", "a|c", "a|b|c"),
        ("a|", "a|b", "a|c", "a|b|c"),
        ("", "b", "c", "b|c"),
        ("a", "a|b", "a|b|c", "a|b|c"),
        ("a|b|c|d", "a|d", "a|b", "a"),
        ("3 hives", "30 hives|Likes tea", "30 hives", "30 hives|Likes tea"),
        ("3 hives|a dog", "3 hives|a cat", "Name: Ada|30 hives|a dog", "Name: Ada|30 hives|a cat"),
        ("a\r|b\r|c", "a\r|b\r|C", "A|b|c", "A|b|C"),
    ],
)
def test_edits_of_different_lines_are_both_kept(merge, base, theirs, mine, merged):
    conflicts, text, _ = merge(*(each.replace("|", "\n") for each in (base, theirs, mine)))
    assert (conflicts, text) == ([], merged.replace("|", "\n"))


def test_a_conflict_is_no_wider_than_the_lines_that_both_changed(merge):
    conflicts, theirs, mine = merge("Ada\n3 hives\ntea", "Ada\n35 hives\ncoffee", "Lady Ada\n30 hives\ntea")
    assert conflicts == [{"base": ["3 hives"], "theirs": ["35 hives"], "mine": ["30 hives"]}]
    assert (theirs, mine) == ("Lady Ada\n35 hives\ncoffee", "Lady Ada\n30 hives\ncoffee")
    assert merge("a\nb", "a", "a\nb 2")[0] == [{"base": ["b"], "theirs": [], "mine": ["b 2"]}]


def test_two_rewrites_of_a_long_text_lose_nothing(merge):
    base, theirs, mine = ("\n".join(f"{word}{n}" for n in range(1500)) for word in ("old", "their", "my"))
    assert merge(base, theirs, mine)[1:] == [theirs, mine]


texts = st.lists(st.sampled_from(["", " ", "a", "b", "a b", "3 hives", "30 hives", "35 hives", "🐝"]), max_size=7)


@seeded
@given(texts, texts, texts)
def test_no_line_is_invented_and_no_new_one_is_lost(merge, base, theirs, mine):
    base, theirs, mine = (each or [""] for each in (base, theirs, mine))
    conflicts, *settled = merge(*map("\n".join, (base, theirs, mine)))
    for text, preferred, other, side in zip(settled, (theirs, mine), (mine, theirs), ("mine", "theirs"), strict=True):
        lines, declined = set(text.split("\n")), {line for each in conflicts for line in each[side]}
        assert lines <= {*theirs, *mine, ""}
        assert set(preferred) - set(base) <= lines
        assert set(other) - set(base) <= lines | declined


ACTIONS = ["keep", "reword", "delete", "add"]


def edited(plan, side):
    """Line n has words of its own, and each side does one thing to it."""
    outcomes = {
        "keep": ["a{n} b{n}"],
        "reword": ["a{n} b{n} {side}{n}"],
        "delete": [],
        "add": ["a{n} b{n}", "{side}{n}"],
    }
    return [line.format(n=n, side=side) for n, action in plan for line in outcomes[action]]


@seeded
@given(st.lists(st.tuples(st.sampled_from(["their", "my"]), st.sampled_from(ACTIONS)), min_size=1, max_size=9))
def test_edits_of_different_lines_never_conflict(merge, steps):
    def text(*sides):
        lines = [edited([(n, action if side in sides else "keep")], side) for n, (side, action) in enumerate(steps)]
        return "\n".join(["top", *(line for some in lines for line in some)])

    conflicts, merged, _ = merge(text(), text("their"), text("my"))
    assert (conflicts, merged) == ([], text("their", "my"))


@seeded
@given(st.lists(st.tuples(st.sampled_from(ACTIONS[:2]), st.sampled_from(ACTIONS[:2])), min_size=1, max_size=9))
def test_each_line_that_both_reworded_is_a_conflict(merge, steps):
    theirs, mine = (edited(enumerate(plan), side) for plan, side in zip(zip(*steps, strict=True), "tm", strict=True))
    base = edited(enumerate(["keep"] * len(steps)), "")
    conflicts = merge(*map("\n".join, (base, theirs, mine)))[0]
    both = [n for n, actions in enumerate(steps) if actions == ("reword", "reword")]
    assert conflicts == [{"base": [base[n]], "theirs": [theirs[n]], "mine": [mine[n]]} for n in both]
