"""Reads the public data sets of the recall benchmark. Each folder holds one set, in its authors' own layout."""

import json
import re
from typing import NamedTuple


class Question(NamedTuple):
    text: str
    evidence: set[int]  # places among the messages


class Chat(NamedTuple):
    name: str
    messages: list[dict[str, str]]  # role and content
    questions: list[Question]


def _read(file):
    return json.loads(file.read_text(encoding="utf-8"))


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
        yield Chat(name, messages, [question for question in questions if question.evidence])


def _between_two_people(folder, text_of, last_category):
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
            yield Chat(sample.get("sample_id", file.stem), messages, [each for each in questions if each.evidence])


def realtalk(folder):
    """One file a chat. Each message is the user's, as `speaker: text caption`."""
    return _between_two_people(folder, lambda m: f"{m['clean_text']} {m.get('blip_caption') or ''}", 3)


def locomo(folder):
    """One file a chat, or locomo10.json. Each message is the user's, as `speaker: text`."""
    return _between_two_people(folder, lambda m: m["text"], 4)


SETS = {"beam": beam, "realtalk": realtalk, "locomo": locomo}
