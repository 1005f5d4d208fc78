"""Cheap signs of what a message is about, in some common languages. Where one is missed, search still applies."""

import re

from scrubjay.domain.messages import Message, spoken_text
from scrubjay.memory.facts.quotes import only_asks, own_words, without_questions
from scrubjay.memory.facts.sources import MAX_MESSAGE_CHARS

_MAX_QUESTION_CHARS = 80
_MAX_ASKING_CHARS = 1000
_MIN_REPLY_CHARS = 10
_THE_PAST = re.compile(
    r"\b(?:before|previous(?:ly)?|former(?:ly)?|earlier|used? to|originally|in the past|my old|did i|did we|was my"
    r"|früher|vorher|zuvor|avant|auparavant|antes|anteriormente|prima|vroeger|tidigare|wcześniej|раньше|прежде"
    r"|سابقا)\b|以前|之前|前は|예전",
    re.IGNORECASE,
)
_FIRST_PERSON = re.compile(
    r"\b(?:i|my|we|our|ich|meine?|wir|je|j|mon|ma|mes|nous|yo|mis?|soy|tengo|io|mio|mia|eu|meu|minha|ik|mijn"
    r"|я|мой|моя|мои|мы|меня|أنا)\b|我|私|僕|저는|나는",
    re.IGNORECASE,
)


def asks(message: Message) -> bool:
    return without_questions(text := message.own_text[-_MAX_ASKING_CHARS:].strip()) != text


def asks_about_the_past(text: str) -> bool:
    return _THE_PAST.search(text) is not None


def tells_of_writer(message: Message) -> bool:
    text = own_words(message.own_text[:MAX_MESSAGE_CHARS])
    return _FIRST_PERSON.search(text) is not None and not only_asks(text)


def tells_nothing(message: Message) -> bool:
    """A reply such as "Okay.", or a short question, which would match the next one like it very well."""
    if message.role == "assistant":
        return len(spoken_text(message)) < _MIN_REPLY_CHARS
    return len(message.text) < _MAX_QUESTION_CHARS and only_asks(message.text)
