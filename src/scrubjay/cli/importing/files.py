"""Uploads an agent file, or a ChatGPT or Claude export, and prints the result."""

import json
import secrets
from collections import Counter
from pathlib import Path

from scrubjay.cli.client import Client, Json
from scrubjay.cli.errors import UsageError
from scrubjay.cli.output import note, print_json, say
from scrubjay.transfer.batches import request_batches
from scrubjay.transfer.input_files import read_file


def _only_agent(client: Client) -> Json:
    agents: list[Json] = client.get("/v1/agents/", limit=2)
    if len(agents) != 1:
        raise UsageError("Say whose history these conversations join, with --agent. See: scrubjay agents list")
    return agents[0]


def import_chats(
    client: Client, chats: list[Json], reference: str | None, user_id: str | None, dry_run: bool, as_json: bool
) -> None:
    agent = client.agent(reference) if reference else _only_agent(client)
    path = f"/v1/agents/{agent['id']}/import-chats"
    # Everything is checked before anything is stored.
    for checking in [True] if dry_run else [True, False]:
        total, done = Counter(conversations=0, messages=0, new_messages=0), 0
        for batch in request_batches(chats):
            total.update(client.post(path, {"conversations": batch, "user_id": user_id, "dry_run": checking}))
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


def import_agent_file(client: Client, path: Path, options: Json, as_json: bool) -> None:
    body, media_type = _multipart(options | {"append_copy_suffix": False}, read_file(path))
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
    if options["dry_run"]:
        note(f"{path} can be imported. Nothing was stored.")
