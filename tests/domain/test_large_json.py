"""JSON that is read or written in pieces is the same as JSON that is read or written whole."""

import asyncio
import json

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.errors import Malformed
from scrubjay.domain.json_stream import Streamed, encode, in_slices, joined, one_by_one
from scrubjay.domain.large_json import parse_in_pieces, parsed
from scrubjay.domain.text import parse_json

TEXT = st.text('a"\\\n\0é😀[{,:', max_size=6)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(10**12), 10**12)
    | st.floats(allow_nan=False, allow_infinity=False)
    | TEXT,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(TEXT, inner, max_size=4),
    max_leaves=12,
)


def outcome(parse, *args):
    try:
        return parse(*args)
    except Malformed:
        return Malformed


@given(VALUES, st.sampled_from([None, 1]), st.integers(1, 9), st.data())
def test_any_window_reads_what_one_call_reads_and_refuses_what_it_refuses(value, indent, window, data):
    text = json.dumps(value, indent=indent, ensure_ascii=data.draw(st.booleans()))
    at = data.draw(st.integers(0, len(text)))
    for each in (text, text[:at], text[:at] + data.draw(st.sampled_from(',]}"1 x')) + text[at:]):
        assert outcome(parse_in_pieces, list(each), (), window) == outcome(parse_json, each)


def test_only_the_named_lists_stay_unparsed():
    whole = {"a": [{"rows": [{"x": "\ud83d"}, 5]}], "rows": [{"x": 1}]}
    read = parse_in_pieces([json.dumps(whole)], [("a", "*", "rows")])
    rows = read["a"][0]["rows"]
    assert isinstance(rows[0], bytes) and list(map(parsed, rows)) == [{"x": "\ufffd"}, 5] and read["rows"] == [{"x": 1}]


@pytest.mark.parametrize("window", [4, 100_000])
def test_deep_nesting_is_refused(window):
    with pytest.raises(Malformed, match="nested"):
        parse_in_pieces("[" * 5000 + "]" * 5000, (), window)


@given(st.dictionaries(TEXT, VALUES, max_size=4), st.lists(VALUES, max_size=2), st.sampled_from([1, 150]))
def test_a_streamed_object_is_written_like_a_plain_one(fields, items, times):
    items *= times
    plain = {**fields, "list": items, "objects": [fields, {}], "object": fields, "late": items}
    streamed = Streamed(
        fields,
        list=in_slices(items),
        objects=one_by_one([Streamed(fields), Streamed()]),
        object=Streamed(fields),
        late=lambda: items,
    )
    assert asyncio.run(joined(encode(streamed))) == msgspec.json.format(msgspec.json.encode(plain))
