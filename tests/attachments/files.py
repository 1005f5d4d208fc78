"""Files as people send them, and the requests that carry them."""

import base64
import io
import json
import random

from PIL import Image as Pillow


def picture(size=(9, 9), kind="PNG", seed=0):
    """Noise, so that no two are alike."""
    bitmap = Pillow.frombytes("RGB", size, random.Random(seed).randbytes(3 * size[0] * size[1]))
    bitmap.save(file := io.BytesIO(), kind)
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def file(name, data, media_type=None):
    return {"type": "file", "name": name, "source": {"type": "base64", "data": encoded(data), "media_type": media_type}}


def image(data):
    return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": encoded(data)}}


def call(tool, **arguments):
    return f"CALL {tool} {json.dumps(arguments)}\n"


def long_text(ending):
    return "".join(f"Line {number} is about nothing much.\n" for number in range(2000)) + ending


def send(http, agent_id, text, *parts, path=None, **body):
    content = [{"type": "text", "text": text}, *parts]
    return http.post(path or f"/v1/agents/{agent_id}/messages", json={"input": content, "streaming": False, **body})


def results(response):
    assert response.status_code == 200, response.text
    return [result for message in response.json()["messages"] for result in message.get("tool_returns", ())]


def listed(http, agent_id, **query):
    """The files of the users' messages, each with its message's id."""
    messages = http.get(f"/v1/agents/{agent_id}/messages", params=query).json()
    contents = [(each["id"], each["content"]) for each in messages if isinstance(each.get("content"), list)]
    return [part["file"] | {"message_id": id} for id, parts in contents for part in parts if "file" in part]


def download(http, attachment, **options):
    return http.get(f"/v1/attachments/{attachment['id']}", **options)
