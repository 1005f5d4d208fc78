"""Files on their way to the server, and back from the agent."""

import base64
import os
from pathlib import Path

from scrubjay.cli.client import Client, Json, segment
from scrubjay.domain.home import home_folder, make_private_folder

_AUDIO = (".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav")
_DOCUMENTS = (".doc", ".docx", ".eml", ".ods", ".odt", ".pdf", ".ppt", ".pptx", ".rtf", ".xls", ".xlsx")
READ_BY_SERVER = (*_AUDIO, *_DOCUMENTS, ".avif", ".bmp", ".tif", ".tiff")


def file_part(name: str, data: bytes) -> Json:
    return {"type": "file", "name": name, "source": {"type": "base64", "data": base64.b64encode(data).decode()}}


def has_files(content: str | list[Json]) -> bool:
    return isinstance(content, list) and any(part["type"] == "file" for part in content)


def problems(client: Client, run_id: str) -> list[str]:
    """Why the model couldn't learn what the run's files hold."""
    asked = client.get(f"/v1/runs/{run_id}/messages", order="asc", limit=5)
    parts = [part for message in asked if isinstance(message.get("content"), list) for part in message["content"]]
    return [problem for part in parts if (problem := part.get("file", {}).get("problem"))]


def sent_in(message: Json) -> list[Json]:
    return [file for result in message.get("tool_returns") or () for file in result.get("files", ())]


def save(client: Client, file: Json) -> Path:
    """Outside the working folder, where a name that the agent chose could take effect or replace a file."""
    from scrubjay.domain.attachments import plain_name

    data = client.raw("GET", f"/v1/attachments/{segment(file['id'])}", None, "")
    folder = home_folder(os.environ) / "downloads" / (plain_name(file["id"][-12:]) or "file")
    make_private_folder(folder)
    (path := folder / (plain_name(file["name"]) or "file")).write_bytes(data)
    return path
