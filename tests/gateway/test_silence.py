import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scrubjay.gateway.silence import shown_so_far, without_tokens, worth_sending

DRESSES = [
    *("{}", "{}.", "{}!", "**{}**", "**{}**.", "**{}.**", "_{}_", "`{}`", "[{}]", "({})", '"{}"', "<{}/>", " {} \n"),
    *("# {}", "> {}", "- {}", "{} 🤫", "```\n{}\n```", "```text\n{}\n```", '{{"action": "{}"}}', "{0}\n{0}", "{0} {0}"),
]
TOKENS = ["NO_REPLY", "NO\\_REPLY", "HEARTBEAT_OK"]
DRESSED = [*(dress.format(token) for dress in DRESSES for token in TOKENS), "no_reply", "No_Reply.", "NO REPLY"]


def test_a_token_is_dropped_in_any_dress_and_on_any_line():
    for token in DRESSED:
        assert without_tokens(token) == worth_sending(token) == "", token
        assert without_tokens(f"It rains.\n\n{token}") == without_tokens(f"{token}\nIt rains.") == "It rains.", token
        assert without_tokens(f"It rains.\n{token}\nTake a coat.").replace("\n", "") == "It rains.Take a coat."


@pytest.mark.parametrize("text", ["Noted. NO_REPLY", "Noted. **NO_REPLY**.", "NO_REPLY: Noted.", "Noted.NO_REPLY"])
def test_a_token_is_taken_off_either_end_of_a_line(text):
    assert without_tokens(text) == "Noted."


@pytest.mark.parametrize(
    "text",
    [
        "No reply.",
        "Write to no_reply@example.com",
        "NO_REPLY@example.com sent it.",
        "I answer NO_REPLY when I have nothing to say.",
        "The constant is `NO_REPLY`",
        "`NO_REPLY` is the constant.",
        "Use SEND_NO_REPLY",
        "```c\nenum {\n  REPLY,\n  NO_REPLY\n};\n```",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert without_tokens(text) == text


def test_only_an_acknowledgement_silences_the_words_beside_it():
    assert worth_sending("Call Mum.\nNO_REPLY") == "Call Mum."
    assert worth_sending("All is well.\nNO_REPLY", heartbeat=True) == worth_sending("Fine.\n`HEARTBEAT_OK`") == ""


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.sampled_from(["", "It rains.\n", "雨" * 80 + "\n"]), st.sampled_from(DRESSED))
def test_no_start_of_a_token_shows_while_it_is_written(before, token):
    text = before + token
    for end in range(len(text) + 1):
        assert not {"N", "H", "_"} & set(shown_so_far(text[:end]))
