"""Ada, Bob and a bot's account on a real homeserver, with the methods of the other platforms' stand-ins."""

import asyncio
import hmac
import json
import uuid
from urllib.parse import quote

import httpx

from tests.support.platforms import File, Post
from tests.support.synapse import REGISTRATION_SECRET
from tests.support.waiting import until

ENCRYPTION = {"type": "m.room.encryption", "state_key": "", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
_QUIET = json.dumps({"room": {"timeline": {"limit": 200}}, "account_data": {"not_types": ["*"]}})


class Matrix:
    """`posts` has what Ada and Bob see of the bot. They accept every invitation."""

    kind = "matrix"

    def __init__(self, url):
        self.url, self.posts, self.typing, self.group = url, [], [], None
        self.memberships = {}  # the bot's, by room
        self._tokens, self._direct, self._seen, self._reactions, self._watchers = {}, {}, set(), {}, {}

    async def __aenter__(self):
        self._http = httpx.AsyncClient(base_url=self.url, trust_env=False, timeout=60)
        self._reading = asyncio.Lock()
        self.bot, self.ada, self.bob = [await self._register(name) for name in ("Jay", "Ada", "Bob")]
        self.token = self._tokens[self.bot]
        self._watch(self.ada)
        return self

    async def __aexit__(self, *_):
        for watcher in self._watchers.values():
            watcher.cancel()
        ended = await asyncio.gather(*self._watchers.values(), return_exceptions=True)
        await self._http.aclose()
        assert not [error for error in ended if isinstance(error, Exception)]

    async def _register(self, name, admin=False):
        nonce = (await self._http.get("/_synapse/admin/v1/register")).json()["nonce"]
        username = f"{name.lower()}-{uuid.uuid4().hex[:8]}"
        signed = "\0".join((nonce, username, "password", "admin" if admin else "notadmin"))
        mac = hmac.new(REGISTRATION_SECRET.encode(), signed.encode(), "sha1").hexdigest()
        body = {"nonce": nonce, "username": username, "displayname": name, "password": "password", "admin": admin}
        account = (await self._http.post("/_synapse/admin/v1/register", json=body | {"mac": mac})).json()
        self._tokens[account["user_id"]] = account["access_token"]
        return account["user_id"]

    async def request(self, user, method, path, **more):
        headers = {"Authorization": f"Bearer {self._tokens[user]}", **more.pop("headers", {})}
        path = path if path.startswith("/") else f"/_matrix/client/v3/{path}"
        response = await self._http.request(method, path, headers=headers, **more)
        assert response.is_success, response.text
        return response

    async def call(self, user, method, path, body=None):
        return (await self.request(user, method, path, json=body)).json()

    async def limit_bot(self, per_second, burst):
        limit = {"messages_per_second": per_second, "burst_count": burst}
        admin = await self._register("Admin", admin=True)
        await self.call(admin, "POST", f"/_synapse/admin/v1/users/{self.bot}/override_ratelimit", limit)

    async def new_room(self, creator, *invited, **settings):
        self._watch(creator)
        room = (await self.call(creator, "POST", "createRoom", {"preset": "private_chat", **settings}))["room_id"]
        for user in invited:
            await self.invite(creator, room, user, is_direct=settings.get("is_direct", False))
        return room

    async def invite(self, sender, room, user, is_direct=False):
        content = {"membership": "invite", "is_direct": is_direct}
        await self.call(sender, "PUT", f"rooms/{room}/state/m.room.member/{user}", content)
        if user != self.bot:
            await self.call(user, "POST", f"join/{room}", {})
            self._watch(user)

    async def bot_is(self, membership, room):
        await until(lambda: self.memberships.get(room) == membership)

    def dm(self, sender):
        return self._direct[sender]

    async def post(self, sender, content, chat=None, type="m.room.message"):
        """As in a real client, the first direct message is sent before the bot has accepted the invitation."""
        if not chat and sender not in self._direct:
            self._direct[sender] = await self.new_room(sender, self.bot, is_direct=True)
        room = chat or self.dm(sender)
        sent = await self.call(sender, "PUT", f"rooms/{room}/send/{type}/{uuid.uuid4()}", content)
        return Post(room, None, content.get("body", ""), {"sender": sender}, sent["event_id"])

    def _content(self, text, mention=False, thread=None, reply_to=None):
        content, relation = {"msgtype": "m.text", "body": text, "m.mentions": {}}, {}
        if mention:
            pill = f'<a href="https://matrix.to/#/{quote(self.bot)}">Jay</a>: {text}'
            content |= {"body": f"Jay: {text}", "format": "org.matrix.custom.html", "formatted_body": pill}
            content["m.mentions"] = {"user_ids": [self.bot]}
        if thread:
            relation = {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
        if thread or reply_to:
            content["m.relates_to"] = relation | {"m.in_reply_to": {"event_id": reply_to.id if reply_to else thread}}
        return content

    async def say(self, sender, text, chat=None, mention=False, thread=None, reply_to=None):
        return await self.post(sender, self._content(text, mention, thread, reply_to), chat)

    async def send_file(self, sender, name, data, media_type, text="", chat=None, mention=False, voice=False):
        headers = {"Content-Type": media_type}
        stored = await self.request(sender, "POST", "/_matrix/media/v3/upload", content=data, headers=headers)
        content = self._content(text or name, mention) | {
            "msgtype": {"image": "m.image", "audio": "m.audio"}.get(media_type.partition("/")[0], "m.file"),
            "filename": name,
            "url": stored.json()["content_uri"],
            "info": {"mimetype": media_type, "size": len(data)},
        }
        return await self.post(sender, content | ({"org.matrix.msc3245.voice": {}} if voice else {}), chat)

    async def edit(self, sent, text, sender=None):
        relation = {"rel_type": "m.replace", "event_id": sent.id}
        content = self._content(f"* {text}") | {"m.new_content": self._content(text), "m.relates_to": relation}
        await self.post(sender or sent.raw["sender"], content, sent.chat)

    async def press(self, sender, post, label):
        key = {"Approve": "👍\ufe0f", "Deny": "👎"}[label]
        relation = {"rel_type": "m.annotation", "event_id": post.id, "key": key}
        await self.post(sender, {"m.relates_to": relation}, post.chat, "m.reaction")

    @property
    def texts(self):
        return [post.text for post in self.posts]

    async def heard(self, count):
        await until(lambda: len(self.posts) >= count)
        return self.texts

    def _watch(self, user):
        if user not in self._watchers:
            self._watchers[user] = asyncio.create_task(self._follow(user))

    async def _follow(self, user):
        query = {"filter": _QUIET}
        while True:
            batch = (await self.request(user, "GET", "sync", params=query)).json()
            query |= {"since": batch["next_batch"], "timeout": 20_000}
            for room, shown in batch.get("rooms", {}).get("invite", {}).items():
                if any(event["sender"] == self.bot for event in shown["invite_state"]["events"]):
                    await self.call(user, "POST", f"join/{room}", {})
            async with self._reading:
                for room, changes in batch.get("rooms", {}).get("join", {}).items():
                    if any(self.bot in e["content"].get("user_ids", ()) for e in changes["ephemeral"]["events"]):
                        self.typing.append(room)
                    for event in changes["timeline"]["events"]:
                        if event["sender"] == self.bot and event["event_id"] not in self._seen:
                            self._seen.add(event["event_id"])
                            await self._show(user, room, event)

    async def _show(self, user, room, event):
        content, id = event["content"], event["event_id"]
        relation = content.get("m.relates_to", {})
        target = next((post for post in self.posts if post.id == relation.get("event_id")), None)
        if event["type"] == "m.room.member":
            self.memberships[room] = content["membership"] if event["state_key"] == self.bot else "join"
        elif event["type"] == "m.room.redaction":
            gone = content.get("redacts") or event["redacts"]
            self.posts[:] = [post for post in self.posts if post.id != gone]
            if gone in self._reactions:
                post, label = self._reactions.pop(gone)
                post.buttons.remove(label)
        elif event["type"] == "m.reaction" and target:
            self._reactions[id] = target, {"👍": "Approve", "👎": "Deny"}[relation["key"]]
            target.buttons.append(self._reactions[id][1])
        elif relation.get("rel_type") == "m.replace":
            target.versions.append(target.text)
            target.text, target.raw = content["m.new_content"]["body"], content["m.new_content"]
        elif event["type"] == "m.room.message" and content:
            post = Post(room, relation.get("event_id"), "" if "url" in content else content["body"], content, id)
            if "url" in content:
                address = f"/_matrix/client/v1/media/download/{content['url'].removeprefix('mxc://')}"
                post.file = File(content["filename"], (await self.request(user, "GET", address)).content)
            self.posts.append(post)
