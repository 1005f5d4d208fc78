"""The tokens with which a model says that it has nothing to send. No chat is shown one, whatever its markup."""

import re

NO_REPLY = "NO_REPLY"
ACK_TOKEN = "HEARTBEAT_OK"

_TOKEN = r"(?:NO\\?_REPLY|HEARTBEAT\\?_OK)"
# With nothing but marks around it, or as a JSON value.
_ALONE = re.compile(rf"""(?:\W*[a-z]+["']\s*:)?[\W_]*(?:(?:(?i:{_TOKEN})|NO[ -]?REPLY|HEARTBEAT[ -]OK)[\W_]*)+""")
_FENCED = re.compile(r"(^ {0,3}```[^\n`]*\n.*?(?:^ {0,3}```|\Z))", re.MULTILINE | re.DOTALL)
_OPEN, _CLOSE = r"""[*_`~\[(<"'“]{0,4}""", r"""[*_`~\])>"'”/]{0,4}"""
# A token that is a word of a sentence stays: one in code marks, or between a word and a full stop.
_LEADING = re.compile(rf"\A(?!`\w+` [a-z]){_OPEN}{_TOKEN}[.!]?{_CLOSE}(?:[.!:,;]|\s[-\u2013\u2014])?(?:\s+|\Z)")
_TRAILING = re.compile(
    rf"(?:(?<![\w,:]\s)(?<![\w@/=`*\"'-]){_OPEN}{_TOKEN}[.!]{{0,3}}{_CLOSE}[.!]?|(?<=\s)[*_\[(]{{0,3}}{_TOKEN}[*_\])]{{0,3}})\Z"
)


def _without_token_lines(index: int, stretch: str) -> str:
    if index % 2:  # a block of code is left whole, unless the token is all that it holds
        return "" if _ALONE.fullmatch(stretch.partition("\n")[2]) else stretch
    return "".join(line for line in stretch.splitlines(keepends=True) if not _ALONE.fullmatch(line))


def without_tokens(text: str) -> str:
    """The reply without a token that has a line to itself, or that opens or ends it."""
    text = "".join(_without_token_lines(*each) for each in enumerate(_FENCED.split(text))).strip()
    while (shorter := _TRAILING.sub("", _LEADING.sub("", text)).strip()) != text:
        text = shorter
    return "" if _ALONE.fullmatch(text) else text


def worth_sending(text: str, ack_max_chars: int = 300, *, heartbeat: bool = False) -> str:
    """For a turn that nobody waits for: nothing if the reply is an acknowledgement with little else."""
    rest = without_tokens(text)
    acknowledges = rest != text.strip() and (heartbeat or "HEARTBEAT" in text.upper().replace(rest.upper(), ""))
    return "" if acknowledges and len(rest) <= ack_max_chars else rest


def shown_so_far(text: str) -> str:
    """Of a reply that is still being written. Its last word is held back, as it may be the start of a token."""
    whole_words = text[: max(text.rfind(" "), text.rfind("\n"), 0)]
    if len(text) - len(whole_words) > 4 * len(ACK_TOKEN):  # a script without spaces
        whole_words = text[: -2 * len(ACK_TOKEN)].rstrip("ABEHKLNOPRTY_\\")
    return without_tokens(re.sub(r"\b(?:NO|HEARTBEAT)\Z", "", whole_words))
