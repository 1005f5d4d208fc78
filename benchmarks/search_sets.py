"""Reads the public data sets of the recall benchmark. Each folder holds one set, in its authors' own layout."""

import json
import re
from datetime import UTC, datetime
from itertools import accumulate
from typing import NamedTuple


class Question(NamedTuple):
    text: str
    evidence: set[int]  # places among the messages


class Chat(NamedTuple):
    name: str
    messages: list[dict[str, str]]  # role and content
    questions: list[Question]
    dates: list[datetime]  # of the messages


def _read(file):
    return json.loads(file.read_text(encoding="utf-8"))


def _date(text, layout):
    return datetime.strptime(text, layout).replace(tzinfo=UTC)


def _numbers(value):
    if isinstance(value, dict | list):
        return [n for each in (value.values() if isinstance(value, dict) else value) for n in _numbers(each)]
    return [value] if isinstance(value, int) else []


def beam(folder):
    """N.chat.json and N.questions.json. Each message has its own role, and loses its trailing marker."""
    for file in sorted(folder.glob("*.chat.json")):
        said = [message for batch in _read(file) for turn in batch["turns"] for message in turn]
        places = {message["id"]: place for place, message in enumerate(said)}
        name = file.name.removesuffix(".chat.json")
        questions = [
            Question(each["question"], {places[id] for id in _numbers(each.get("source_chat_ids")) if id in places})
            for kind in _read(folder / f"{name}.questions.json").values()
            for each in kind
        ]
        messages = [{"role": m["role"], "content": re.sub(r"\s*->->[^\n]*\s*$", "", m["content"])} for m in said]
        anchors = accumulate((m.get("time_anchor") for m in said), lambda earlier, own: own or earlier)
        dates = [_date(anchor, "%B-%d-%Y") for anchor in anchors]
        yield Chat(name, messages, [question for question in questions if question.evidence], dates)


def _between_two_people(folder, text_of, date_layout, last_category):
    for file in sorted(folder.glob("*.json")):
        data = _read(file)
        for sample in data if isinstance(data, list) else [data]:
            talk = sample.get("conversation", sample)
            sessions = sorted((key for key in talk if re.fullmatch(r"session_\d+", key)), key=lambda key: int(key[8:]))
            said = [message for session in sessions for message in talk[session]]
            places = {message["dia_id"]: place for place, message in enumerate(said)}
            questions = [
                Question(qa["question"], {places[id] for id in ids if id in places})
                for qa in sample["qa"]
                for ids in [re.findall(r"D\d+:\d+", " ".join(qa["evidence"]))]
                if qa["category"] <= last_category
            ]
            messages = [{"role": "user", "content": f"{m['speaker']}: {text_of(m)}".strip()} for m in said]
            dates = [
                _date(message.get("date_time") or talk[f"{session}_date_time"], date_layout)
                for session in sessions
                for message in talk[session]
            ]
            yield Chat(sample.get("sample_id", file.stem), messages, [q for q in questions if q.evidence], dates)


def realtalk(folder):
    """One file a chat. Each message is the user's, as `speaker: text caption`."""
    return _between_two_people(
        folder, lambda m: f"{m['clean_text']} {m.get('blip_caption') or ''}", "%d.%m.%Y, %H:%M:%S", 3
    )


def locomo(folder):
    """One file a chat, or locomo10.json. Each message is the user's, as `speaker: text`."""
    return _between_two_people(folder, lambda m: m["text"], "%I:%M %p on %d %B, %Y", 4)


SETS = {"beam": beam, "realtalk": realtalk, "locomo": locomo}
