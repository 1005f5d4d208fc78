"""Local stand-ins for Telegram, Slack, Discord and a webhook's receiver. They run on the test's event loop."""

import html
import itertools
import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from aiohttp import WSMsgType, web

from tests.support.waiting import until


def units(text):
    return len(text.encode("utf-16-le")) // 2


@dataclass
class Post:
    chat: str
    thread: str | None
    text: str  # as a reader sees it
    raw: dict


class Local:
    """`plan` holds the answers to the coming sends: None accepts, a status refuses, and (429, wait) limits."""

    def __init__(self):
        self.app = web.Application()
        self.tries, self.posts, self.plan, self.typing = [], [], [], []
        self.ids = itertools.count(1000)

    async def __aenter__(self):
        self._runner = web.AppRunner(self.app, shutdown_timeout=0.01, handler_cancellation=True, access_log=None)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def heard(self, count):
        await until(lambda: len(self.posts) >= count)
        return self.texts

    def attempt(self, post):
        """The planned status and wait, or (200, None) once the post is taken."""
        self.tries.append(post)
        step = self.plan.pop(0) if self.plan else None
        if step is None:
            self.posts.append(post)
        return step if isinstance(step, tuple) else (step or 200, None)


class Receiver(Local):
    def __init__(self):
        super().__init__()
        self.app.router.add_post("/{path:.*}", self._post)

    async def _post(self, request):
        body = await request.json()
        status, _ = self.attempt(Post(request.path, None, body.get("summary", ""), body | {"headers": request.headers}))
        return web.Response(status=status)


class Telegram(Local):
    kind, limit, token = "telegram", 4096, "123:telegram-secret"
    bot = {"id": 123, "is_bot": True, "first_name": "Jay", "username": "jay_bot"}
    ada, bob, group = "41", "42", "-100500"

    def __init__(self):
        super().__init__()
        self.updates, self.pollers, self.most_pollers, self.refuse_markup = [], 0, 0, False
        self._again = []
        self.app.router.add_post("/bot{token}/{method}", self._call)

    def dm(self, sender):
        return sender

    async def say(self, sender, text, chat=None, mention=False, thread=None, **more):
        message = {
            "message_id": next(self.ids),
            "from": {"id": int(sender), "is_bot": False, "first_name": f"User{sender}"},
            "chat": {"id": int(chat or sender), "type": "supergroup" if chat else "private"},
            "text": f"@jay_bot {text}" if mention else text,
            **({"message_thread_id": int(thread), "is_topic_message": True} if thread else {}),
            **more,
        }
        self.updates.append({"update_id": next(self.ids), "message": message})
        return self.updates[-1]

    async def repeat(self, update):
        self._again.append(update)

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            return self._error(401, "Unauthorized")
        body, method = await request.json(), request.match_info["method"]
        if method == "sendMessage":
            return self._send(body)
        if method == "sendChatAction":
            self.typing.append(str(body["chat_id"]))
        result = await self._poll(body) if method == "getUpdates" else self.bot if method == "getMe" else True
        return web.json_response({"ok": True, "result": result})

    async def _poll(self, body):
        self.updates[:] = [update for update in self.updates if update["update_id"] >= body.get("offset", 0)]
        self.pollers += 1
        self.most_pollers = max(self.most_pollers, self.pollers)
        try:
            if body.get("timeout"):
                await until(lambda: self.updates or self._again, 600)
        finally:
            self.pollers -= 1
        again, self._again = self._again, []
        return again + self.updates

    def _send(self, body):
        text = body["text"]
        if body.get("parse_mode") == "HTML":
            text = re.sub(r"</?(b|code|pre)>", "", text)
            if self.refuse_markup or "<" in text:
                return self._error(400, "Bad Request: can't parse entities: Unsupported start tag")
            text = html.unescape(text)
        if not text.strip() or units(text) > self.limit:
            return self._error(400, "Bad Request: message is too long")
        thread = body.get("message_thread_id")
        status, wait = self.attempt(Post(str(body["chat_id"]), thread and str(thread), text, body))
        if status != 200:
            return self._error(status, "Too Many Requests" if wait else "refused by the platform", wait)
        return web.json_response({"ok": True, "result": {"message_id": next(self.ids)}})

    def _error(self, status, description, wait=None):
        more = {"parameters": {"retry_after": wait}} if wait else {}
        return web.json_response({"ok": False, "error_code": status, "description": description, **more}, status=status)


class Slack(Local):
    kind, limit, token, app_token = "slack", 4000, "xoxb-slack-secret", "xapp-slack-secret"
    ada, bob, group = "U41", "U42", "C500"

    def __init__(self):
        super().__init__()
        self.socket, self.acknowledged = None, []
        self.app.router.add_post("/{method}", self._call)
        self.app.router.add_get("/socket", self._socket)

    def dm(self, sender):
        return f"D{sender}"

    async def say(self, sender, text, chat=None, mention=False, thread=None, **more):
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
        await self.repeat(event)
        if mention:
            await self.repeat(event | {"type": "app_mention", "channel_type": None})
        return event

    async def repeat(self, event):
        await until(lambda: self.socket is not None and not self.socket.closed)
        payload = {"type": "event_callback", "team_id": "T1", "event_id": f"Ev{next(self.ids)}", "event": event}
        await self.socket.send_json({"type": "events_api", "envelope_id": f"e{next(self.ids)}", "payload": payload})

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
        if method == "chat.postMessage":
            return self._send(await request.json())
        if method == "reactions.add":
            self.typing.append((dict(request.query) | dict(await request.post()))["channel"])
        url = f"{self.url.replace('http', 'ws')}/socket"
        return web.json_response({"ok": True, "url": url, "user": "jay_bot", "user_id": "UBOT", "team_id": "T1"})

    def _send(self, body):
        status, wait = self.attempt(Post(body["channel"], body.get("thread_ts"), html.unescape(body["text"]), body))
        if wait:
            return web.json_response(
                {"ok": False, "error": "ratelimited"}, status=429, headers={"Retry-After": str(wait)}
            )
        if status >= 500:
            return web.Response(status=status, text="<html>Server error</html>", content_type="text/html")
        return web.json_response({"ok": True, "ts": "1.2"} if status == 200 else {"ok": False, "error": "is_archived"})


def _discord_user(id, **more):
    return {"id": id, "username": f"User{id}", "discriminator": "0", "avatar": None, **more}


def _discord_json(data, status=200, **headers):
    """The library takes a body for JSON only if its type has no charset."""
    return web.Response(body=json.dumps(data), status=status, headers={"Content-Type": "application/json", **headers})


class Discord(Local):
    kind, limit, token = "discord", 2000, "discord-secret"
    bot = _discord_user("100000000000000123", username="jay_bot", bot=True)
    ada, bob, group, guild, thread, role = "41", "42", "500", "900", "501", "77"

    def __init__(self):
        super().__init__()
        self.socket, self.written, self.unknown_users = None, [], set()
        self.clock = lambda: datetime.now(UTC)
        self.app.router.add_get("/socket", self._socket)
        self.app.router.add_route("*", "/{path:.*}", self._call)

    def dm(self, sender):
        return f"7{sender}"

    def _message(self, author, channel, content):
        id = (int(self.clock().timestamp() * 1000) - 1_420_070_400_000 << 22) + next(self.ids)  # it tells the time
        self.written.append({"id": str(id), "type": 0, "channel_id": channel, "author": author, "content": content})
        return self.written[-1]

    def say_unheard(self, sender, text):
        """A direct message that reaches no socket."""
        self._message(_discord_user(sender), self.dm(sender), text)

    async def say(self, sender, text, chat=None, mention=False, thread=None, roles=(), **more):
        content = f"<@{self.bot['id']}> {text}" if mention else text
        message = self._message(_discord_user(sender), thread or chat or self.dm(sender), content) | more
        if chat:
            message |= {"guild_id": self.guild, "member": {"roles": list(roles), "flags": 0}}
        await self.repeat(message)
        return message

    async def repeat(self, message):
        await until(lambda: self.socket is not None and not self.socket.closed)
        await self._dispatch(self.socket, "MESSAGE_CREATE", message)

    async def _dispatch(self, socket, name, data):
        await socket.send_json({"op": 0, "t": name, "s": next(self.ids), "d": data})

    async def _socket(self, request):
        socket = web.WebSocketResponse()
        await socket.prepare(request)
        await socket.send_json({"op": 10, "d": {"heartbeat_interval": 41250}})
        async for frame in socket:
            op = frame.json()["op"] if frame.type == WSMsgType.TEXT else None
            if op == 1:
                await socket.send_json({"op": 11})
            elif op == 2:
                ready = {"user": self.bot, "session_id": "s", "resume_gateway_url": self._gateway}
                await self._dispatch(socket, "READY", ready | {"guilds": [{"id": self.guild, "unavailable": True}]})
                await self._dispatch(socket, "GUILD_CREATE", self._guild())
                self.socket = socket
        return socket

    @property
    def _gateway(self):
        return f"{self.url.replace('http', 'ws')}/socket"

    def _guild(self):
        metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2027-01-01T00:00:00+00:00"}
        thread = {"id": self.thread, "parent_id": self.group, "owner_id": self.ada, "name": "t", "type": 11}
        own_role = {"id": "78", "name": "jay_bot", "tags": {"bot_id": self.bot["id"]}}
        return {
            "id": self.guild,
            "name": "guild",
            "unavailable": False,
            "roles": [{"id": self.guild, "name": "@everyone"}, {"id": self.role, "name": "staff"}, own_role],
            "channels": [{"id": self.group, "type": 0, "name": "general", "position": 0}],
            "threads": [thread | {"message_count": 0, "member_count": 1, "thread_metadata": metadata}],
        }

    async def _call(self, request):
        if request.headers.get("Authorization") != f"Bot {self.token}":
            return _discord_json({"message": "401: Unauthorized", "code": 0}, 401)
        parts = request.match_info["path"].split("/")
        if parts[-1] == "messages" and request.method == "GET":
            later = [
                m for m in self.written if m["channel_id"] == parts[1] and int(m["id"]) > int(request.query["after"])
            ]
            return _discord_json(later[: int(request.query["limit"])][::-1])
        if parts == ["users", "@me", "channels"]:
            if (person := str((await request.json())["recipient_id"])) in self.unknown_users:
                return _discord_json({"message": "Invalid Recipient(s)", "code": 50033}, 400)
            return _discord_json({"id": self.dm(person), "type": 1, "recipients": [_discord_user(person)]})
        if parts[-1] == "messages":
            return self._send(parts[1], await request.json())
        if parts[-1] == "typing":
            self.typing.append(parts[1])
            return web.Response(status=204)
        if parts[0] == "gateway":
            return _discord_json({"url": self._gateway, "shards": 1, "session_start_limit": {}})
        if parts[0] == "users":
            return _discord_json(self.bot)
        application = {"id": "1", "name": "jay", "description": "", "icon": None, "owner": self.bot, "verify_key": ""}
        return _discord_json(application | {"bot_public": False, "bot_require_code_grant": False})

    def _send(self, channel, body):
        if units(body["content"]) > self.limit:
            return _discord_json({"message": "Invalid Form Body", "code": 50035}, 400)
        chat, thread = (self.group, channel) if channel == self.thread else (channel, None)
        status, wait = self.attempt(Post(chat, thread, body["content"], body))
        if wait:
            return _discord_json(
                {"message": "Rate limited.", "retry_after": wait, "global": False}, 429, Via="1.1 google"
            )
        if status != 200:
            return _discord_json({"message": "refused by the platform", "code": 50013}, status)
        return _discord_json(self._message(self.bot, channel, body["content"]))
