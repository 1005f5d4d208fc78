"""Plays the model's part in fact extraction.

A sentence of the form "My KEY is VALUE" states a fact. It replaces one with the same key, unless that is "allergy".
"""

import json
import re

from tests.support.scripted_model import Step, text_of

_STATED = re.compile(r"My (\w+) is ([\w -]+)")
_FACT = re.compile(r"The user's (\w+) is ([\w -]+)\.")


def is_about_facts(request):
    return (request.get("response_format") or {}).get("json_schema", {}).get("name") == "answers"


def fact_calls(model):
    """The last message of each call that was made for facts."""
    return [text_of(request["messages"][-1]) for request in model.requests if is_about_facts(request)]


def _extracted(line):
    facts = [
        {"quote": found[0], "topic": "home" if found[1] == "city" else "other", "fact": wording(found[1], found[2])}
        for found in _STATED.finditer(line)
    ]
    return {"kind": "fact", "facts": facts} if facts else {"kind": "chat"}


def _compared(line, same, changed, both):
    old, new = _FACT.findall(line) if len(_FACT.findall(line)) == 2 else [("", ""), ("?", "")]
    return same if old == new else changed if old[0] == new[0] != "allergy" else both


def wording(key, value):
    return f"The user's {key} is {value}."


def answer(request):
    """For `ScriptedModel.answer`. None for a call that is not about facts."""
    if not is_about_facts(request):
        return None
    lines = re.findall(r"^(\d+)\. (.*)$", text_of(request["messages"][-1]), re.MULTILINE)
    verdicts = request["response_format"]["json_schema"]["schema"]["properties"]["1"].get("enum")
    return Step(
        text=json.dumps({key: _compared(line, *verdicts) if verdicts else _extracted(line) for key, line in lines})
    )
