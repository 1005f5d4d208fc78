"""Reads a server that speaks Letta's API. Every request is a GET."""

import time
from collections.abc import Iterator
from typing import Any, Protocol

from scrubjay.domain.client_errors import ApiError, Unreachable
from scrubjay.domain.records import Json
from scrubjay.transfer.letta_server.messages import rows_from

_PAGE_SIZE = 200
_MAX_ATTEMPTS = 3
_INCLUDE = [
    f"agent.{part}" for part in ("blocks", "identities", "managed_group", "secrets", "sources", "tags", "tools")
]


class HttpClient(Protocol):
    """A JSON client for one server. It raises ApiError or Unreachable."""

    def get(self, path: str, /, **query: object) -> Any: ...

    def post(self, path: str, body: object = None, /, **query: object) -> Any: ...


class ServerReader:
    def __init__(self, client: HttpClient) -> None:
        self._client = client

    def get(self, path: str, **query: object) -> Any:
        for attempt in range(1, _MAX_ATTEMPTS):
            try:
                return self._client.get(path, **query)
            except (ApiError, Unreachable) as error:
                if isinstance(error, ApiError) and error.status < 500 and error.status != 429:
                    raise
                time.sleep(attempt / 2)
        return self._client.get(path, **query)

    def list_all(self, path: str, **query: object) -> Iterator[Json]:
        """Each item of a list, oldest first and once.

        Letta compares a cursor by its date alone in some lists, and so skips items of the same instant. A page is
        therefore followed from the last item that is older than its end, and grows if there is none. A server may
        cap pages, so one that was asked to grow can be short without being the last.
        """
        seen: set[str] = set()
        after, limit = None, _PAGE_SIZE
        while True:
            page = self.get(path, **{"order": "asc", "after": after, "limit": limit} | query)
            new = [item for item in page if item["id"] not in seen]
            seen.update(item["id"] for item in new)
            yield from new
            if len(page) < limit:
                if limit == _PAGE_SIZE or not page or page[-1]["id"] == after:
                    return
                after, limit = page[-1]["id"], _PAGE_SIZE
                continue
            end = page[-1].get("created_at")
            older = [item for item in page if end is None or item.get("created_at") != end]
            after, limit = (older[-1]["id"], limit) if older and new else (after, limit * 2)

    def agents(self) -> list[Json]:
        return list(self.list_all("/v1/agents/", include="agent.tags", show_hidden_agents=True))

    def agent(self, id: str) -> Json:
        state: Json = self.get(f"/v1/agents/{id}", include=_INCLUDE)
        return state

    def passages(self, agent_id: str) -> Iterator[Json]:
        for passage in self.list_all(f"/v1/agents/{agent_id}/archival-memory", ascending=True):
            yield {key: value for key, value in passage.items() if not key.startswith("embedding")}

    def open_files(self, agent_id: str) -> list[Json]:
        files: list[Json] = self.get(f"/v1/agents/{agent_id}/files", is_open=True, limit=100)["files"]
        return files

    def rows(self, path: str, **query: object) -> dict[str, Json]:
        """A list of messages. Only with `order=asc` does `after` give the next page rather than the newest."""
        rows: dict[str, Json] = {}
        after = None
        while True:
            page = self.get(path, order="asc", after=after, limit=_PAGE_SIZE, use_assistant_message=False, **query)
            # `limit` counts stored rows, not what they are listed as, so a short page need not be the last.
            if not (new := {id: row for id, row in rows_from(page).items() if id not in rows}):
                return rows
            rows |= new
            after = page[-1]["id"]

    def histories(self, agent: Json) -> Iterator[tuple[Json, list[Json]]]:
        """The agent's own history and then its conversations, each with its rows after the system prompt.

        A row's `position` is its index in the list of all the agent's messages.
        """
        path = f"/v1/agents/{agent['id']}/messages"
        rows = {id: row | {"position": index} for index, (id, row) in enumerate(self.rows(path).items())}
        listed = self.list_all("/v1/conversations/", agent_id=agent["id"], archive_status="all")
        named: list[tuple[Json, dict[str, Json]]] = []
        elsewhere: set[str] = set()
        for conversation in sorted(listed, key=lambda each: str(each.get("created_at"))):
            conversation = self.get(f"/v1/conversations/{conversation['id']}")
            # The first list has what was written there. The second adds what a fork shares with its source.
            own = self.rows(path, conversation_id=conversation["id"])
            shown = self.rows(f"/v1/conversations/{conversation['id']}/messages")
            named.append((conversation, shown | own))
            elsewhere |= own.keys()
        elsewhere -= self.rows(path, conversation_id="default").keys() if elsewhere else set()
        position = {id: index for index, id in enumerate(rows)}
        context = agent.get("message_ids") or []
        default = {"id": "default", "agent_id": agent["id"], "in_context_message_ids": context}
        own = {id: row for id, row in rows.items() if id not in elsewhere or id in context}
        yield default, _without_prompt(own, context)
        for conversation, found in named:
            ordered = {id: rows.get(id, found[id]) for id in sorted(found, key=lambda id: position.get(id, -1))}
            yield conversation, _without_prompt(ordered, conversation.get("in_context_message_ids") or [])


def _without_prompt(rows: dict[str, Json], context: list[str]) -> list[Json]:
    prompts = context[:1] or list(rows)[:1]
    return [row for id, row in rows.items() if not (id in prompts and row["role"] == "system")]
