"""Imports a file: an agent file, or a ChatGPT or Claude export."""

import json
import re
import secrets
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from scrubjay.cli.client import Client, Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, say
from scrubjay.domain.errors import Invalid, TooLarge

_LARGEST_EXPORT = 2 << 30
_REQUEST_BYTES, _REQUEST_ITEMS = 1 << 20, 500  # keeps each commit short
_CONVERSATIONS = re.compile(r"(.*/)?conversations(-\d+)?\.json", re.IGNORECASE)


def batches(items: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    size = 0
    for item in items:
        batch.append(item)
        size += len(json.dumps(item))
        if size >= _REQUEST_BYTES or len(batch) >= _REQUEST_ITEMS:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch


def _parsed(raw: bytes, name: str) -> Any:
    try:
        return json.loads(raw, parse_constant=lambda _: None)
    except (ValueError, RecursionError) as error:
        raise Invalid(f"{name} can't be read. It may be cut short, or not be JSON: {error}") from None


def _check_size(size: int, path: Path) -> None:
    if size > _LARGEST_EXPORT:
        raise TooLarge(f"{path} holds more than the limit of {_LARGEST_EXPORT >> 30} GiB of JSON.")


def _unzipped(path: Path) -> list[Any]:
    try:
        with zipfile.ZipFile(path) as archive:
            members = [member for member in archive.infolist() if _CONVERSATIONS.fullmatch(member.filename)]
            if not members:
                raise Invalid(f"{path} holds no conversations.json, so it is not a ChatGPT or Claude export.")
            _check_size(sum(member.file_size for member in members), path)
            return [_parsed(archive.read(member), member.filename) for member in members]
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise Invalid(f"{path} can't be unpacked. It may be cut short: {error}") from None


def chats_in(path: Path) -> list[Json] | None:
    """The conversations of a ChatGPT or Claude export. None for any other file."""
    if path.exists() and not path.is_file():  # a pipe would be used up by this look at its start
        raise Invalid(f"{path} is not a file. Give an .af file, an export's .zip or its conversations.json.")
    with path.open("rb") as file:
        start = file.read(4096)
    if start.startswith(b"PK\x03\x04"):
        lists = _unzipped(path)
    elif start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"["):
        _check_size(path.stat().st_size, path)
        lists = [_parsed(path.read_bytes(), str(path))]
    else:
        return None
    for listed in lists:
        if not isinstance(listed, list) or not all(map(_is_chat, listed)):
            raise Invalid(f"{path} is neither an agent file nor a ChatGPT or Claude export.")
    return [chat for listed in lists for chat in listed]


def _is_chat(item: object) -> bool:
    return isinstance(item, dict) and ("mapping" in item or "chat_messages" in item)


def _only_agent(client: Client) -> Json:
    agents: list[Json] = client.get("/v1/agents/", limit=2)
    if len(agents) != 1:
        raise UsageError("Say whose history these conversations join, with --agent. See: scrubjay agents list")
    return agents[0]


def import_chats(client: Client, chats: list[Json], reference: str | None, dry_run: bool, as_json: bool) -> None:
    agent = client.agent(reference) if reference else _only_agent(client)
    path = f"/v1/agents/{agent['id']}/import-chats"
    total = Counter(conversations=0, messages=0, new_messages=0)
    # Everything is checked before anything is stored.
    for checking in [True] if dry_run else [True, False]:
        total, done = Counter(dict.fromkeys(total, 0)), 0
        for batch in batches(chats):
            total.update(client.post(path, {"conversations": batch, "dry_run": checking}))
            done += len(batch)
            if not checking and done < len(chats):
                note(f"{done:,} of {len(chats):,} conversations")
    found = " in ".join(
        f"{total[kind]:,} {kind[:-1] if total[kind] == 1 else kind}" for kind in ("messages", "conversations")
    )
    if as_json:
        print_json({"agent_id": agent["id"], **total})
    elif dry_run:
        say(f"Found {found}. Nothing was stored.")
    else:
        say(f"{agent['name']} can now search {found}. New messages: {total['new_messages']:,}.")


def _multipart(fields: Json, content: bytes) -> tuple[bytes, str]:
    boundary = secrets.token_hex(16)
    start = f"--{boundary}\r\nContent-Disposition: form-data; name="
    texts = {name: v if isinstance(v, str) else json.dumps(v) for name, v in fields.items() if v is not None}
    head = "".join(f'{start}"{name}"\r\n\r\n{text}\r\n' for name, text in texts.items())
    head += f'{start}"file"; filename="agent.af"\r\n\r\n'
    body = head.encode(errors="replace") + content + f"\r\n--{boundary}--\r\n".encode()
    return body, f"multipart/form-data; boundary={boundary}"


def import_agent_file(client: Client, path: Path, choices: Json, as_json: bool) -> None:
    _check_size(path.stat().st_size, path)
    body, media_type = _multipart(choices | {"append_copy_suffix": False}, path.read_bytes())
    done = client.decode(client.raw("POST", "/v1/agents/import", body, media_type))
    for id in done["agent_ids"]:
        name = client.get(f"/v1/agents/{id}")["name"]
        if len(client.get("/v1/agents/", name=name, limit=2)) > 1:
            done["warnings"].append(f"Another agent is named {name} too. Use the id, or import with --name.")
        if not as_json:
            say(f"{id}  {name}")
    if as_json:
        print_json(done)
        return
    for warning in done["warnings"]:
        note(f"warning: {warning}")
    if choices["dry_run"]:
        note(f"{path} can be imported. Nothing was stored.")
