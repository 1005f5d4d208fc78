"""The types of what searches find."""

from collections.abc import Sequence
from datetime import datetime
from typing import TypedDict

from scrubjay.domain.records import Json
from scrubjay.letta.memory import PassageJson
from scrubjay.letta.tools import ToolJson
from scrubjay.tools.builtins.search import RecalledPassageJson


class MessageHitJson(TypedDict):
    message_type: str
    message_id: str
    agent_id: str
    conversation_id: str | None
    conversation_agent_id: str
    conversation_is_default: bool
    content: str
    snippet: str
    matched_words: Sequence[str]
    created_at: datetime
    score: float


class PassageHitJson(TypedDict):
    passage: PassageJson
    snippet: str
    matched_words: Sequence[str]
    score: float
    metadata: Json


class MemoryHitJson(RecalledPassageJson):
    snippet: str


class MemoryHitsJson(TypedDict):
    results: Sequence[MemoryHitJson]
    count: int


class ToolHitJson(TypedDict):
    tool: ToolJson
    embedded_text: str
    combined_score: float


class EmbedderJson(TypedDict):
    name: str
    problem: str | None


class SearchStatusJson(TypedDict):
    vectors: bool
    waiting: int
    embedders: Sequence[EmbedderJson]
