import json
import subprocess
import sys
import uuid

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.errors import Malformed
from scrubjay.domain.records import new_id
from scrubjay.domain.text import MAX_JSON_DEPTH, clean, clean_json, parse_json

any_text = st.text(st.characters(exclude_categories=()) | st.sampled_from('\x00\ud83d\ude00[{"\\'))
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(any_text, inner),
    max_leaves=20,
)


@given(any_text)
def test_clean_text_can_be_stored_and_is_left_alone(text):
    assert b"\x00" not in clean(text).encode()
    assert clean(clean(text)) == clean(text)


@given(any_json)
def test_parsing_gives_the_cleaned_value(value):
    assert parse_json(json.dumps(value).encode()) == clean_json(value)


def test_only_real_nesting_counts_toward_the_limit():
    assert parse_json("[" * MAX_JSON_DEPTH + json.dumps('"' + "[" * 1000) + "]" * MAX_JSON_DEPTH)
    with pytest.raises(Malformed, match="nested"):
        parse_json("[" * (MAX_JSON_DEPTH + 1) + "]" * (MAX_JSON_DEPTH + 1))


def test_ids_are_version_4_uuids():
    assert {uuid.UUID(new_id("run").removeprefix("run-")).version for _ in range(100)} == {4}


def test_forked_children_make_different_ids():
    code = "import os; from scrubjay.domain.records import new_id; os.fork(); os.write(1, new_id('x').encode() + b' ')"
    assert len(set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())) == 2
