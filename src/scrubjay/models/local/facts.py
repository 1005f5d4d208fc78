"""Helps a small model save what the user says about themselves.

Left to decide, SmolLM2 takes nearly every question for a fact and saves an answer that it made up. So rules pick the
sentences that can hold a fact, the model words the note, and a note that adds anything is not trusted. The rules are
for English, as the model is.
"""

import re

_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|\n+|[,;]\s+(?=(?:so |and |but )?(?:what|where|how|can you|do you)\b)")
_ASKS = re.compile(
    r"(?:(?:please|hi|hey|hello|ok|okay|so|and|but|now)\W+)*"
    r"(?:who|what|whats|when|where|why|which|how|do|does|did|is|are|am|was|were|can|could|will(?= you| i)|would|should"
    r"|tell|remind|say|show|give|list|find|search|look|check|write|make|explain|describe|summari[sz]e|help|suggest|guess)\b",
    re.IGNORECASE,
)
_ABOUT_THEM = re.compile(r"\b(?:i|im|my|mine|we|our|call me)\b", re.IGNORECASE)
_TO_KEEP = re.compile(
    r"(?<!do you )\b(?:remember|note|don't forget)(?: that\b|:)|^(?:please )?remember\b.*[^?]$", re.IGNORECASE
)
_WORD = re.compile(r"\w{3,}|\d+")
_FRAME = set("the user users they their them she her his him and are has have was name named called".split())  # noqa: SIM905

EXAMPLES = (
    ("I work as a nurse in Leeds.", "The user works as a nurse in Leeds."),
    ("Hi, I'm Omar. Remember that I can't eat nuts.", "The user's name is Omar. The user can't eat nuts."),
    ("My car is a blue Fiat.", "The user's car is a blue Fiat."),
)


def statements(message: str) -> str:
    """The sentences in which the user tells something about themselves or asks for it to be kept."""
    sentences = (sentence.strip() for sentence in _SENTENCE_END.split(message))
    return " ".join(
        sentence
        for sentence in sentences
        if _TO_KEEP.search(sentence)
        or (_ABOUT_THEM.search(sentence) and not (sentence.endswith("?") or _ASKS.match(sentence)))
    )


def faithful(note: str, user_text: str) -> str:
    """The model's note if all that it names was said, else the user's own words."""
    stems = {word[:3] for word in _WORD.findall(user_text.lower())}
    words = set(_WORD.findall(note.lower())) - _FRAME
    return note if words and all(word[:3] in stems for word in words) else f'The user said: "{user_text}"'
