"""The rule by which secret values are taken out of text."""

import base64
import html
import json
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.masking import MASKED, SecretMask, secrets_among, without_path

CORE = "Zq7Xw9Kv"
odd = st.text("ab /+=&%\\\"'\n\té€😀<", max_size=6)
secrets = st.builds(lambda start, end: f"{start}{CORE}{end}", odd, odd)
around = st.text("xyz012 \n:,{}", max_size=10)
ESCAPES = [
    str,
    repr,
    json.dumps,
    quote,
    quote_plus,
    html.escape,
    lambda text: quote(text, safe=""),
    lambda text: repr(text.encode()),
    lambda text: repr(f"'{text}\""),
    lambda text: json.dumps(text, ensure_ascii=False),
    lambda text: repr({"body": json.dumps({"key": text})}),
    lambda text: json.dumps(repr(KeyError(text))),
]


@given(secrets, st.sampled_from(ESCAPES), around, around)
def test_no_spelling_of_a_secret_is_left_and_the_rest_stays(secret, escape, before, after):
    mask = SecretMask([("ANY", secret)])
    masked = mask(before + escape(secret) + after)
    assert CORE not in masked and masked.startswith(before) and masked.endswith(after)
    assert mask(masked) == masked and mask(before + after) == before + after


@given(st.lists(st.text("a1", min_size=16, max_size=18), min_size=1, max_size=4), st.text("a1", max_size=20))
def test_secrets_that_overlap_are_all_masked(values, filler):
    masked = SecretMask(("ANY", value) for value in values)(filler.join(values) + filler)
    assert MASKED in masked and not any(value in masked for value in values)


@given(st.integers(4, 23))
def test_the_start_of_a_secret_at_the_output_limit_is_masked(kept):
    secret, note = "sk-live-sk-l0123456789ab", "\n[truncated: 2000 bytes, limit 1000]"
    assert SecretMask([("KEY", secret)])(f"key {secret[:kept]}{note}") == f"key {MASKED}{note}"


@pytest.mark.parametrize(
    ("name", "value", "text", "masked"),
    [
        ("API_KEY", "1", "1 of 10", "1 of 10"),
        ("API_KEY", "", "text", "text"),
        ("SECRET", "true", "true enough", "true enough"),
        ("PORT", "8080", "on 8080", "on 8080"),
        ("STAGE", "prod", "in prod", "in prod"),
        ("CARD_PIN", "4711", "4711, not 147110", "#, not 147110"),
        ("DB", "hunter2", r"'a\nhunter2' x%3Dhunter2&", r"'a\n#' x%3D#&"),
        ("PASSWORD", "postgres", "postgresql://postgres@db", "postgresql://#@db"),
        ("DB", "mysql://me:p%40ss-w0rd@db/x", "wrong password p@ss-w0rd for me", "wrong password # for me"),
        ("HEADER", "Bearer abc-123-def", "token abc-123-def", "token #"),
        ("PEM", "-----BEGIN X-----\nMIIEvQIBADANBgkqhkiG\nend", "bad line MIIEvQIBADANBgkqhkiG", "bad line #"),
        ("ACCOUNT", '{"type": "service", "api_key": "k-12345"}', "service k-12345", "service #"),
    ],
)
def test_short_values_and_parts_of_values(name, value, text, masked):
    assert SecretMask([(name, value)])(text, "#") == masked


def test_only_some_settings_are_secrets():
    settings = {
        "HOME": "/home/someone",
        "MAX_TOKENS": "10000000",
        "GH_TOKEN": "ghp-0001",
        "PROXY": "http://u:pw-0002@h",
    }
    assert {value for _, value in secrets_among(settings.items())} == {"ghp-0001", "pw-0002"}


@given(secrets, around, around, st.sampled_from([base64.b64encode, base64.urlsafe_b64encode]))
def test_base64_is_masked_at_any_alignment(secret, before, after, encode):
    left, _, right = SecretMask([("ANY", secret)])(encode(f"{before}{secret}{after}".encode()).decode()).partition(
        MASKED
    )
    assert len(left + right) <= (len(before + after) + len(secret) - len(secret.strip())) * 4 // 3 + 5


@pytest.mark.parametrize("rest", ["/hush", "?to=me@hush", "#me@hush"])
def test_only_the_host_of_a_webhook_is_shown(rest):
    assert without_path(f"https://me:hush@hooks.invalid{rest}", "…") == "https://hooks.invalid/…"
