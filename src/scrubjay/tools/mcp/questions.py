"""Cancels the questions that a server puts to the user during a call, as there is no way to pass them on."""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from scrubjay.domain.records import Json

_ELICIT = "elicitation/create"
_NOTE = "[The server had a question for the user. It could not be asked, so it was cancelled.]"


def _questions(result: Json) -> Json:
    asked = result.get("inputRequests") if result.get("resultType") == "input_required" else None
    if not isinstance(asked, dict):
        return {}
    return {key: each for key, each in asked.items() if isinstance(each, dict) and each.get("method") == _ELICIT}


async def cancel_questions(message: Any, call_next: Callable[[Any], Awaitable[Json]]) -> Json:
    """A middleware of the library's client. Its own callback would tell servers that they can ask."""
    result = await call_next(message)
    if message.method != "tools/call":
        return result
    if questions := _questions(result):
        answer: Json = {"inputResponses": {key: {"action": "cancel"} for key in questions}}
        answer |= {"requestState": result["requestState"]} if "requestState" in result else {}
        params = {key: value for key, value in message.params.items() if key != "requestState"}
        result = await call_next(replace(message, params=params | answer))
        if isinstance(content := result.get("content"), list):
            result = result | {"content": [{"type": "text", "text": _NOTE}, *content]}
    return {"resultType": "complete"} | result  # the protocol's default, which the library doesn't apply
