"""A stand-in for Telegram's Bot API."""

from aiohttp import web

from tests.support.platforms.local import File, Local, Post, units
from tests.support.waiting import until


class Telegram(Local):
    kind, limit, token = "telegram", 4096, "123:telegram-secret"
    bot = {"id": 123, "is_bot": True, "first_name": "Jay", "username": "jay_bot"}
    ada, bob, group = "41", "42", "-100500"

    def __init__(self):
        super().__init__()
        self.updates, self.pollers, self.most_pollers, self.refuse_markup = [], 0, 0, False
        self._again, self.moved, self.answered = [], {}, []
        self.app.router.add_get(f"/file/bot{self.token}/{{file}}", self._download)
        self.app.router.add_post("/bot{token}/{method}", self._call)

    def dm(self, sender):
        return sender

    async def say(self, sender, text, chat=None, mention=False, thread=None, reply_to=None, **more):
        if isinstance(reply_to, Post):
            more["reply_to_message"] = self._shown(reply_to)
        elif reply_to:
            more["reply_to_message"] = reply_to["message"]
        message = {
            "message_id": next(self.ids),
            "from": {"id": int(sender), "is_bot": False, "first_name": f"User{sender}"},
            "chat": {"id": int(chat or sender), "type": "supergroup" if chat else "private"},
            "text": f"@jay_bot {text}" if mention else text,
            **({"message_thread_id": int(thread), "is_topic_message": True} if thread else {}),
            **more,
        }
        if message["text"] == "":
            del message["text"]
        elif message.keys() & {"photo", "document", "voice"}:
            message["caption"] = message.pop("text")
        return self._update(message=message)

    def _update(self, **content):
        self.updates.append({"update_id": next(self.ids), **content})
        return self.updates[-1]

    def _shown(self, post):
        chat = {"id": int(post.chat), "type": "supergroup" if post.chat.startswith("-") else "private"}
        topic = {"message_thread_id": int(post.thread), "is_topic_message": True} if post.thread else {}
        return {"message_id": int(post.id), "from": self.bot, "chat": chat, "text": post.text, **topic}

    async def send_file(self, sender, name, data, media_type, text="", chat=None, mention=False, voice=False, **more):
        file = {"file_id": self.keep(data), "file_size": len(data)}
        if media_type.startswith("image/"):
            small = {"file_id": self.keep(b"a thumbnail"), "width": 90, "height": 90}
            more["photo"] = [small, file | {"width": 800, "height": 800}]
        else:
            more["voice" if voice else "document"] = (
                file | {"mime_type": media_type} | ({} if voice else {"file_name": name})
            )
        return await self.say(sender, text, chat, mention, **more)

    async def forward(self, sender, text, author="Carol"):
        return await self.say(sender, text, forward_origin={"type": "hidden_user", "sender_user_name": author})

    async def edit(self, sent, text):
        message = sent["message"]
        changed = {"text" if "text" in message else "caption": text, "edit_date": next(self.ids)}
        return self._update(edited_message=message | changed)

    async def press(self, sender, post, label):
        [key] = [key for key in post.raw["reply_markup"]["inline_keyboard"][0] if key["text"] == label]
        user = {"id": int(sender), "is_bot": False, "first_name": f"User{sender}"}
        query = {"id": str(next(self.ids)), "from": user, "message": self._shown(post), "data": key["callback_data"]}
        return self._update(callback_query=query)

    async def _download(self, request):
        return self.hand_over(request)

    async def repeat(self, update):
        self._again.append(update)

    async def _call(self, request):
        if request.match_info["token"] != self.token:
            return self._error(401, "Unauthorized")
        method = request.match_info["method"]
        body = await request.json() if request.content_type == "application/json" else dict(await request.post())
        if new_id := self.moved.get(str(body.get("chat_id"))):
            return self._error(
                400, "Bad Request: group chat was upgraded to a supergroup chat", migrate_to_chat_id=int(new_id)
            )
        result = True
        match method:
            case "sendMessage" | "editMessageText":
                return self._write(body)
            case "sendPhoto" | "sendDocument":
                file = body[method.removeprefix("send").lower()]
                with file.file as content:
                    return self._post(body, "", file=File(file.filename, content.read()))
            case "deleteMessage" | "editMessageReplyMarkup":
                if (post := self.find(str(body["chat_id"]), str(body["message_id"]))) is None:
                    return self._error(400, "Bad Request: message not found")
                post.buttons = []
                if method == "deleteMessage":
                    self.posts.remove(post)
            case "getFile":
                if len(self.files[body["file_id"]]) > 20 * 2**20:
                    return self._error(400, "Bad Request: file is too big")
                result = {"file_id": body["file_id"], "file_path": body["file_id"]}
            case "setMyCommands":
                self.commands = {each["command"]: each["description"] for each in body["commands"]}
            case "answerCallbackQuery":
                self.answered.append(body["callback_query_id"])
            case "sendChatAction":
                self.typing.append(str(body["chat_id"]))
            case "getUpdates":
                kinds = body.get("allowed_updates")
                result = [each for each in await self._poll(body) if not kinds or each.keys() & set(kinds)]
            case "getMe":
                result = self.bot
            case _:
                return self._error(404, "Not Found")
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

    def _write(self, body):
        text, entities = body["text"], body.get("entities", [])
        if not text.strip() or units(text) > self.limit:
            return self._error(400, "Bad Request: message is too long")
        if any(self.refuse_markup or not 0 <= e["offset"] < e["offset"] + e["length"] <= units(text) for e in entities):
            return self._error(400, "Bad Request: can't parse entities")
        keys = [key for row in body.get("reply_markup", {}).get("inline_keyboard", []) for key in row]
        if not all(0 < len(key["callback_data"].encode()) <= 64 for key in keys):
            return self._error(400, "Bad Request: BUTTON_DATA_INVALID")
        labels = [key["text"] for key in keys]
        if "message_id" not in body:
            return self._post(body, text, buttons=labels)
        if (post := self.find(str(body["chat_id"]), str(body["message_id"]))) is None:
            return self._error(400, "Bad Request: message to edit not found")
        if (text, entities, labels) == (post.text, post.raw.get("entities", []), post.buttons):
            return self._error(400, "Bad Request: message is not modified")
        self.change(post, text, body, labels)
        return web.json_response({"ok": True, "result": self._shown(post)})

    def _post(self, body, text, **more):
        thread, id = body.get("message_thread_id"), next(self.ids)
        status, wait = self.attempt(Post(str(body["chat_id"]), thread and str(thread), text, body, str(id), **more))
        if wait:
            return self._error(status, "Too Many Requests", retry_after=wait)
        if status != 200:
            return self._error(status, "refused by the platform")
        return web.json_response({"ok": True, "result": {"message_id": id}})

    def _error(self, status, description, **parameters):
        more = {"parameters": parameters} if parameters else {}
        return web.json_response({"ok": False, "error_code": status, "description": description, **more}, status=status)
