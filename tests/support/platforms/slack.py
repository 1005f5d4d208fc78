"""A stand-in for Slack's Web API and Socket Mode."""

import html
import json

from aiohttp import web

from tests.support.platforms.local import File, Local, Post
from tests.support.waiting import until

SCOPES = {
    **dict.fromkeys(["chat.postMessage", "chat.update", "chat.delete"], "chat:write"),
    **dict.fromkeys(["files.getUploadURLExternal", "files.completeUploadExternal"], "files:write"),
    **dict.fromkeys(["reactions.add", "reactions.remove"], "reactions:write"),
    "conversations.open": "im:write",
    "conversations.replies": "channels:history",
    "files.info": "files:read",
    "users.info": "users:read",
}


def _ok(**fields):
    return web.json_response({"ok": True, **fields})


def _error(code, **fields):
    return web.json_response({"ok": False, "error": code, **fields})


def is_valid(part):
    """Slack refuses an empty text and an empty list of elements."""
    return part.get("text") != "" and part.get("elements") != [] and all(map(is_valid, part.get("elements", ())))


class Slack(Local):
    kind, limit, token, app_token = "slack", 4000, "xoxb-slack-secret", "xapp-slack-secret"
    ada, bob, group = "U41", "U42", "C500"

    def __init__(self):
        super().__init__()
        self.socket, self.acknowledged = None, []
        self.scopes, self.written, self._uploads = set(SCOPES.values()), {}, {}
        self.app.router.add_get("/files/{file}", self._download)
        self.app.router.add_post("/upload/{file}", self._upload)
        self.app.router.add_post("/{method}", self._call)
        self.app.router.add_get("/socket", self._socket)
        self.app.router.add_get("/{method}", self._call)

    def dm(self, sender):
        return f"D{sender}"

    async def say(self, sender, text, chat=None, mention=False, thread=None, reply_to=None, **more):
        if isinstance(reply_to, Post):
            thread, more["parent_user_id"] = reply_to.thread or reply_to.id, "UBOT"
        elif reply_to:
            thread = reply_to["ts"]
        event = {
            "type": "message",
            "user": sender,
            "text": ("<@UBOT> " if mention else "") + html.escape(text, quote=False),
            "ts": f"1700000000.{next(self.ids):06}",
            "channel": chat or self.dm(sender),
            "channel_type": "channel" if chat else "im",
            **({"thread_ts": thread} if thread else {}),
            **more,
        }
        self.written[event["ts"]] = event
        await self.repeat(event)
        if mention:
            await self.repeat(event | {"type": "app_mention", "channel_type": None})
        return event

    async def send_file(self, sender, name, data, media_type, text="", chat=None, mention=False, voice=False, **more):
        id = self.keep(data)
        file = {
            "id": id,
            "name": name,
            "mimetype": media_type,
            "size": len(data),
            "url_private_download": f"{self.url}/files/{id}",
        }
        file |= ({"subtype": "slack_audio"} if voice else {}) | more
        return await self.say(sender, text, chat, mention, subtype="file_share", files=[file])

    async def forward(self, sender, text, author="Carol"):
        shared = {
            "is_share": True,
            "is_msg_unfurl": True,
            "author_name": author,
            "text": html.escape(text, quote=False),
        }
        return await self.say(sender, "", attachments=[shared])

    async def edit(self, sent, text):
        ts = f"1700000000.{next(self.ids):06}"
        message = sent | {"text": html.escape(text, quote=False), "edited": {"user": sent["user"], "ts": ts}}
        changed = {"subtype": "message_changed", "message": message, "previous_message": sent}
        await self.repeat({"type": "message", "channel": sent["channel"], "ts": ts, **changed})

    async def press(self, sender, post, label):
        [button] = [each for each in post.raw["blocks"][-1]["elements"] if each["text"]["text"] == label]
        action = button | {"action_ts": f"1700000000.{next(self.ids):06}"}
        place = {"user": {"id": sender}, "team": {"id": "T1"}, "channel": {"id": self._channel(post.chat)}}
        await self._emit(
            "interactive", {"type": "block_actions", "actions": [action], "message": self._shown(post), **place}
        )

    async def command(self, sender, text, chat=None):
        place = {"user_id": sender, "team_id": "T1", "channel_id": chat or self.dm(sender)}
        await self._emit(
            "slash_commands",
            {"command": "/scrubjay", "text": text.removeprefix("/"), "trigger_id": f"t{next(self.ids)}", **place},
        )

    async def repeat(self, event):
        payload = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self.ids)}", "event": event}
        await self._emit("events_api", payload)

    async def _emit(self, type, payload):
        await until(lambda: self.socket is not None and not self.socket.closed)
        await self.socket.send_json({"type": type, "envelope_id": f"e{next(self.ids)}", "payload": payload})

    def _channel(self, chat):
        return self.dm(chat) if chat.startswith("U") else chat

    def _shown(self, post):
        content = {key: post.raw[key] for key in ("text", "blocks") if key in post.raw}
        return {"user": "UBOT", "bot_id": "B1", "ts": post.id, "thread_ts": post.thread, **content}

    async def _download(self, request):
        if request.headers.get("Authorization") != f"Bearer {self.token}" or "files:read" not in self.scopes:
            return web.Response(text="<html>Sign in</html>", content_type="text/html")
        return self.hand_over(request)

    async def _upload(self, request):
        self.files[request.match_info["file"]] = await request.read()
        return web.Response(text="OK")

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"type": "hello", "num_connections": 1})
        self.socket = socket
        async for message in socket:
            self.acknowledged.append(message.json()["envelope_id"])
        return socket

    async def _call(self, request):
        method = request.match_info["method"]
        token = self.app_token if method == "apps.connections.open" else self.token
        if request.headers.get("Authorization") != f"Bearer {token}":
            return web.json_response({"ok": False, "error": "invalid_auth"})
        if method in SCOPES and SCOPES[method] not in self.scopes:
            return _error("missing_scope", needed=SCOPES[method])
        is_json = request.content_type == "application/json" and request.can_read_body
        body = dict(request.query) | (await request.json() if is_json else dict(await request.post()))
        post = self.find(body.get("channel"), body.get("ts"))
        match method:
            case "chat.update" | "chat.delete" if post is None:
                return _error("message_not_found")
            case "chat.postMessage" | "chat.update":
                return self._write(body, post)
            case "chat.delete":
                self.posts.remove(post)
            case "files.getUploadURLExternal":
                self._uploads[id := self.keep(b"")] = body["filename"]
                return _ok(file_id=id, upload_url=f"{self.url}/upload/{id}")
            case "files.completeUploadExternal":
                if body["channel_id"][0] not in "CGD":
                    return _error("invalid_arguments")
                [file] = files = json.loads(body["files"])
                sent = File(self._uploads[file["id"]], self.files[file["id"]])
                return self._post(body["channel_id"], "", body, {"files": files}, file=sent)
            case "conversations.open":
                return _ok(channel={"id": self.dm(body["users"])})
            case "conversations.replies":
                first = self._shown(post) if post else self.written.get(body["ts"])
                return _ok(messages=[first]) if first else _error("thread_not_found")
            case "users.info":
                return _ok(user={"id": body["user"], "real_name": f"User{body['user'][1:]}"})
            case "reactions.add":
                self.typing.append(body["channel"])
            case "auth.test" | "apps.connections.open" | "reactions.remove":
                return _ok(url=f"{self.url.replace('http', 'ws')}/socket", user="jay_bot", user_id="UBOT", team_id="T1")
            case _:
                return _error("unknown_method")
        return _ok()

    def _write(self, body, post):
        blocks, text = body.get("blocks", []), html.unescape(body["text"])
        if len(body["text"]) > self.limit or len(json.dumps(blocks)) > 13_000:
            return _error("msg_too_long")
        if len(blocks) > 50 or not all(map(is_valid, blocks)):
            return _error("invalid_blocks")
        labels = [each["text"]["text"] for block in blocks if block["type"] == "actions" for each in block["elements"]]
        if post is None:
            return self._post(body["channel"], text, body, {}, buttons=labels)
        self.change(post, text, body, labels)
        return _ok(ts=post.id)

    def _post(self, channel, text, body, answer, **more):
        ts = f"1700000000.{next(self.ids):06}"
        status, wait = self.attempt(Post(channel, body.get("thread_ts"), text, body, ts, **more))
        if wait:
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": str(wait)}
            )
        if status >= 500:
            return web.Response(status=status, text="<html>Server error</html>", content_type="text/html")
        return _ok(ts=ts, **answer) if status == 200 else _error("is_archived")
