"""A stand-in for Discord's HTTP API and gateway."""

import json
import re
from datetime import UTC, datetime

from aiohttp import WSMsgType, web

from tests.support.platforms.local import File, Local, Post, units
from tests.support.waiting import until


def _discord_user(id, **more):
    return {"id": id, "username": f"User{id}", "discriminator": "0", "avatar": None, **more}


def _discord_json(data, status=200, **headers):
    """The library takes a body for JSON only if its type has no charset."""
    return web.Response(body=json.dumps(data), status=status, headers={"Content-Type": "application/json", **headers})


_MARKUP = re.compile(
    r"```\S*\n(?P<pre>.*?)\n(?:> )?```|\\(?P<escaped>[^A-Za-z0-9\s])|`` (?P<wide>.+?) ``|`(?P<code>[^`]+)`"
    r"|\[(?P<label>[^\]]*)\]\(<[^>]*>\)|<(?P<url>https?://[^>]*)>|\*|~~|^#{1,3} ",
    re.DOTALL | re.MULTILINE,
)


def as_read(content):
    """Without the markup."""
    return _MARKUP.sub(lambda found: found[found.lastgroup] if found.lastgroup else "", content).replace("\u200b", "")


class Discord(Local):
    kind, limit, token = "discord", 2000, "discord-secret"
    bot = _discord_user("100000000000000123", username="jay_bot", bot=True)
    ada, bob, group, guild, thread, role = "41", "42", "500", "900", "501", "77"

    def __init__(self):
        super().__init__()
        self.socket, self.written, self.unknown_users = None, [], set()
        self.answered, self._nonces = [], {}
        self.app.router.add_get("/attachments/{file}", self._download)
        self.clock = lambda: datetime.now(UTC)
        self.app.router.add_get("/socket", self._socket)
        self.app.router.add_route("*", "/{path:.*}", self._call)

    def dm(self, sender):
        return f"7{sender}"

    def _message(self, author, channel, content):
        id = (int(self.clock().timestamp() * 1000) - 1_420_070_400_000 << 22) + next(self.ids)  # it tells the time
        self.written.append({"id": str(id), "type": 0, "channel_id": channel, "author": author, "content": content})
        self.written[-1]["mentions"] = []
        return self.written[-1]

    def say_unheard(self, sender, text, chat=None, mention=False):
        """A message that reaches no socket."""
        self._message(
            _discord_user(sender), chat or self.dm(sender), f"<@{self.bot['id']}> {text}" if mention else text
        )

    async def send_file(self, sender, name, data, media_type, text="", chat=None, mention=False, voice=False, **more):
        url = f"{self.url}/attachments/{self.keep(data)}"
        file = {
            "id": "1",
            "filename": name,
            "content_type": media_type,
            "size": len(data),
            "url": url,
            "proxy_url": url,
        }
        return await self.say(sender, text, chat, mention, attachments=[file | more], flags=voice << 13)

    async def forward(self, sender, text, author="Carol"):
        """Discord never names the author."""
        times = {"timestamp": self.clock().isoformat(), "edited_timestamp": None}
        snapshot = {"message": {"type": 0, "content": text, "embeds": [], "attachments": [], **times}}
        reference = {"type": 1, "channel_id": self.group, "message_id": "1"}
        return await self.say(sender, "", message_snapshots=[snapshot], message_reference=reference)

    async def edit(self, sent, text):
        when = self.clock().replace(microsecond=next(self.ids)).isoformat()
        await self.repeat(sent | {"content": text, "edited_timestamp": when}, "MESSAGE_UPDATE")

    async def press(self, sender, post, label):
        [button] = [each for each in post.raw["components"][0]["components"] if each["label"] == label]
        data = {"custom_id": button["custom_id"], "component_type": 2}
        await self._interact(sender, post.thread or post.chat, type=3, data=data, message=self._written(post.id))

    async def command(self, sender, text, chat=None):
        name, _, argument = text.removeprefix("/").partition(" ")
        options = [self.commands[name]["options"][0] | {"value": argument}] if argument else []
        await self._interact(sender, chat or self.dm(sender), type=2, data={"name": name, "options": options})

    async def _interact(self, sender, chat, **content):
        user = _discord_user(sender)
        place = {"user": user, "channel": {"id": chat, "type": 1, "recipients": [user]}}
        if chat in (self.group, self.thread):
            place = {"guild_id": self.guild, "member": {"user": user, "roles": [], "flags": 0}, "channel": {"id": chat}}
        fixed = {"application_id": "1", "token": "t", "version": 1, "attachment_size_limit": 10 * 2**20}
        await self.repeat({"id": str(next(self.ids)), **fixed, **place, **content}, "INTERACTION_CREATE")

    def _written(self, id):
        return next((message for message in self.written if message["id"] == id), None)

    async def _download(self, request):
        return self.hand_over(request)

    async def say(self, sender, text, chat=None, mention=False, thread=None, reply_to=None, roles=(), **more):
        if reply_to:
            replied = self._written(reply_to.id) if isinstance(reply_to, Post) else reply_to
            reference = {"channel_id": replied["channel_id"], "message_id": replied["id"]}
            more |= {"type": 19, "message_reference": reference, "referenced_message": replied}
        content = f"<@{self.bot['id']}> {text}" if mention else text
        message = self._message(_discord_user(sender), thread or chat or self.dm(sender), content)
        message |= more  # in place, so that the history has it too
        if chat:
            message |= {"guild_id": self.guild, "member": {"roles": list(roles), "flags": 0}}
        await self.repeat(message)
        return message

    async def repeat(self, message, event="MESSAGE_CREATE"):
        await until(lambda: self.socket is not None and not self.socket.closed)
        await self._dispatch(self.socket, event, message)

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

    def _last(self, channel):
        return {"last_message_id": next((m["id"] for m in self.written[::-1] if m["channel_id"] == channel), None)}

    def _guild(self):
        metadata = {"archived": False, "auto_archive_duration": 60, "archive_timestamp": "2027-01-01T00:00:00+00:00"}
        thread = {"id": self.thread, "parent_id": self.group, "owner_id": self.ada, "name": "t", "type": 11}
        own_role = {"id": "78", "name": "jay_bot", "tags": {"bot_id": self.bot["id"]}}
        return {
            "id": self.guild,
            "name": "guild",
            "unavailable": False,
            "roles": [{"id": self.guild, "name": "@everyone"}, {"id": self.role, "name": "staff"}, own_role],
            "channels": [{"id": self.group, "type": 0, "name": "general", "position": 0, **self._last(self.group)}],
            "threads": [
                thread | self._last(self.thread) | {"message_count": 0, "member_count": 1, "thread_metadata": metadata}
            ],
        }

    async def _call(self, request):
        parts = request.match_info["path"].split("/")
        if parts[0] == "interactions":
            self.answered.append((await request.json())["type"])
            return _discord_json({"interaction": {"id": parts[1], "type": 2}})
        if request.headers.get("Authorization") != f"Bot {self.token}":
            return _discord_json({"message": "401: Unauthorized", "code": 0}, 401)
        if parts[-1] == "messages" and request.method == "GET":
            query, limit = request.query, int(request.query["limit"])
            found = [
                m
                for m in self.written
                if m["channel_id"] == parts[1]
                and int(query.get("after", 0)) < int(m["id"]) < int(query.get("before", 2**64))
            ]
            return _discord_json((found[:limit] if "after" in query else found[-limit:])[::-1])
        if parts[2:3] == ["messages"] and len(parts) == 4:
            return await self._one_message(request, parts[1], parts[3])
        if parts[2:3] == ["members"]:
            return _discord_json({"user": _discord_user(parts[3]), "roles": [self.role], "flags": 0})
        if parts[-1] == "commands":
            if request.method == "GET":
                return _discord_json(list(self.commands.values()))
            command = await request.json()
            if not all(0 < len(each["description"]) <= 100 for each in (command, *command["options"])):
                return _discord_json({"message": "Invalid Form Body", "code": 50035}, 400)
            self.commands[command["name"]] = command
            return _discord_json(command)
        if parts == ["users", "@me", "channels"]:
            if (person := str((await request.json())["recipient_id"])) in self.unknown_users:
                return _discord_json({"message": "Invalid Recipient(s)", "code": 50033}, 400)
            return _discord_json({"id": self.dm(person), "type": 1, "recipients": [_discord_user(person)]})
        if parts[-1] == "messages" and request.content_type == "multipart/form-data":
            form = await request.post()
            with form["files[0]"].file as content:
                return self._send(
                    parts[1], json.loads(form["payload_json"]), File(form["files[0]"].filename, content.read())
                )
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

    async def _one_message(self, request, channel, id):
        message, post = self._written(id), self.find(channel, id)
        if message is None or message["channel_id"] != channel or (request.method != "GET" and post is None):
            return _discord_json({"message": "Unknown Message", "code": 10008}, 404)
        if request.method == "DELETE":
            self.posts.remove(post)
            return web.Response(status=204)
        if request.method == "PATCH":
            body = {"content": message["content"]} | await request.json()
            if units(body["content"]) > self.limit:
                return _discord_json({"message": "Invalid Form Body", "code": 50035}, 400)
            message["content"] = body["content"]
            self.change(post, as_read(body["content"]), body, self._labels(body))
        return _discord_json(message)

    def _labels(self, body):
        return [button["label"] for row in body.get("components", ()) for button in row["components"]]

    def _send(self, channel, body, file=None):
        content = body.get("content") or ""
        if units(content) > self.limit or len(body["nonce"]) > 25 or not (content.strip() or file):
            return _discord_json({"message": "Invalid Form Body", "code": 50035}, 400)
        if file and len(file.data) > 10 * 2**20:
            return _discord_json({"message": "Request entity too large", "code": 40005}, 413)
        if body["nonce"] in self._nonces:
            return _discord_json(self._nonces[body["nonce"]])
        chat, thread = (self.group, channel) if channel == self.thread else (channel, None)
        post = Post(chat, thread, as_read(content), body, buttons=self._labels(body), file=file)
        status, wait = self.attempt(post)
        if wait:
            return _discord_json(
                {"message": "Rate limited.", "retry_after": wait, "global": False}, 429, Via="1.1 google"
            )
        if status != 200:
            return _discord_json({"message": "refused by the platform", "code": 50013}, status)
        message = self._nonces[body["nonce"]] = self._message(self.bot, channel, content)
        post.id = message["id"]
        return _discord_json(message)
