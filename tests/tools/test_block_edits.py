import difflib
from contextlib import suppress

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from scrubjay.domain import block_edits as edits
from scrubjay.domain.errors import Invalid

texts = st.text("ab \n\té", max_size=12)
distinct_lines = st.lists(st.text("abcé", min_size=1, max_size=4), unique=True, min_size=1, max_size=8)


@given(texts, st.text("ab\n", min_size=1, max_size=3), texts)
def test_replace_once_succeeds_exactly_when_there_is_one_match(value, old, new):
    places = [at for at in range(len(value)) if value.startswith(old, at)]
    if len(places) == 1:
        assert edits.replace_once(value, old, new) == value[: places[0]] + new + value[places[0] + len(old) :]
    else:
        with pytest.raises(Invalid):
            edits.replace_once(value, old, new)


@given(texts.filter(bool), st.integers(-1, 5))
def test_insert_adds_one_line_and_keeps_the_others(value, after):
    assume(after <= value.count("\n") + 1)
    lines = edits.insert(value, "NEW", after).split("\n")
    assert lines.pop(after) == "NEW"
    assert "\n".join(lines) == value


@given(distinct_lines, distinct_lines)
def test_a_unified_diff_turns_one_text_into_the_other(before, after):
    assume(before != after)
    patch = "\n".join(difflib.unified_diff(before, after, "a", "b", n=10, lineterm=""))
    (section,) = edits.parse_patch("notes", patch)
    assert edits.apply_hunks("\n".join(before), section.lines) == "\n".join(after)


@given(st.lists(st.sampled_from(["*** Add Block: x", "*** Move to:", "@@", "+a", "-a", " a", "", "?"])), texts)
def test_a_patch_means_the_same_with_either_line_ending(lines, value):
    def applied(ending):
        with suppress(Invalid):
            return [edits.apply_hunks(value, each.lines) for each in edits.parse_patch("x", ending.join(lines))]

    assert applied("\n") == applied("\r\n")


@given(texts, texts)
def test_rebase_keeps_both_edits_or_refuses(before, after):
    assert edits.rebase(before, before, after) == after
    with suppress(Invalid):
        assert edits.rebase(f"THEIRS\n{before}", before, after) == f"THEIRS\n{after}"


def test_rebase_refuses_when_the_same_line_changed():
    assert edits.rebase("a\nb\nC", "a\nb\nc", "A\nb\nc") == "A\nb\nC"
    with pytest.raises(Invalid, match="not saved"):
        edits.rebase("x\nb", "a\nb", "y\nb")


@pytest.mark.parametrize(
    ("value", "patch", "result"),
    [
        ("a\r\nb\r\nc", " a\n-b\n+x", "a\r\nx\r\nc"),
        ("a\r\nb\nc", "-a\n+x", "x\nb\nc"),
        ("a\nb", "\n@@\n-a\n+x\n\n@@\n-b\n+y", "x\ny"),
        ("a\n\na\nb", "-a\n+x\n\n@@\n+y", "x\n\na\nb\ny"),
        ("a\nb", "-b\n\\ No newline at end of file\n+x", "a\nx"),
    ],
)
def test_patches_as_models_write_them(value, patch, result):
    (section,) = edits.parse_patch("notes", patch)
    assert edits.apply_hunks(value, section.lines) == result


@pytest.mark.parametrize("replace", [edits.replace_once, edits.replace_all])
def test_lines_are_replaced_in_a_block_with_crlf(replace):
    assert replace("a\r\nb\r\nc", "a\nb", "x\ny") == "x\r\ny\r\nc"
