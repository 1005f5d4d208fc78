"""Users who share one agent, state facts and send files, for the soak and the chaos run."""

import asyncio
import base64
import io
import json
import re
import time
from collections import Counter

from PIL import Image

from tests.support import facts
from tests.support.scripted_model import text_of
from tests.support.server import MODEL

CONFIG = "[facts]\nafter_messages = 3\n"
_TICKET = re.compile(r"person-(\d+)-\d+")


def _file_of(ticket):
    """Every fourth is a document, and the others are images with the ticket as their pixels."""
    if int(ticket.rpartition("-")[2]) % 4 == 3:
        return f"The file of {ticket}.\n".encode() * 20
    Image.frombytes("L", (len(ticket), 1), ticket.encode()).save(png := io.BytesIO(), "PNG")
    return png.getvalue()


class People:
    """`call` is the harness's request, which tries until a server has answered."""

    def __init__(self):
        self.plans, self.problems, self._sent_at = {}, [], {}

    def reply(self, request):
        """The model's text, if the call is for these people or their facts."""
        users = set(_TICKET.findall(json.dumps(request)))
        if len(users) > 1:
            self.problems.append(f"One prompt had the words of users {sorted(users)}")
        if step := facts.answer(request):
            return step.text
        said = list(_TICKET.finditer(text_of(request["messages"][-1])))
        return f"done {said[-1][0]}" if said and request.get("tools") else None

    async def arrive(self, call):
        self._call = call
        agent = await call("POST", "/v1/agents/", {"model": MODEL, "profile": {"facts": True}})
        self._agent = f"/v1/agents/{agent['id']}"

    async def speak(self, user):
        """Sends a user's next message, with a fact and a file."""
        tickets = self.plans.setdefault(f"user{user}", [])
        ticket = f"person-{user}-{len(tickets)}"
        tickets.append(ticket)
        source = {"type": "base64", "data": base64.b64encode(_file_of(ticket)).decode()}
        content = [
            {"type": "file", "name": "note", "source": source},
            {"type": "text", "text": f"My locker{len(tickets)} is {ticket}."},
        ]
        body = {"user_id": f"user{user}", "messages": [{"role": "user", "content": content, "otid": ticket}]}
        self._sent_at[ticket] = time.monotonic()
        reply = await self._call("POST", f"{self._agent}/messages", body)
        del self._sent_at[ticket]
        if (said := text_of(reply["messages"][-1])) != f"done {ticket}":
            self.problems.append(f"{ticket} was answered with {said!r}")

    @property
    def longest_wait(self):
        """Seconds, among the messages that have no answer yet."""
        return max((time.monotonic() - sent for sent in self._sent_at.values()), default=0)

    @property
    def turns(self):
        return sum(map(len, self.plans.values()))

    async def check(self, session, url):
        """Once the faults are over. Returns counts of what was found."""
        checks = [self._check(user, tickets, session, url) for user, tickets in self.plans.items()]
        return sum(await asyncio.gather(*checks), Counter())

    async def _check(self, user, tickets, session, url):
        history = await self._call("GET", f"{self._agent}/messages", order="asc", limit=1000, user_id=user)
        sent = [message["content"] for message in history if message["message_type"] == "user_message"]
        files = []
        for parts in sent:
            async with session.get(f"{url}/v1/attachments/{parts[0]['file']['id']}") as response:
                files.append(await response.read())
        answers = [text_of(message) for message in history if message["message_type"] == "assistant_message"]
        await self._call("POST", f"{self._agent}/facts/extract", user_id=user)
        known = await self._call("GET", f"{self._agent}/facts", limit=1000, user_id=user, include_superseded="true")
        stated = [facts.wording(f"locker{number}", ticket) for number, ticket in enumerate(tickets, 1)]
        for what, got, wanted in [
            ("files", files, list(map(_file_of, tickets))),
            ("answers", answers, [f"done {ticket}" for ticket in tickets]),
            ("facts", sorted(fact["text"] for fact in known), sorted(stated)),
        ]:
            if got != wanted:
                wrong = (Counter(got) - Counter(wanted)) + (Counter(wanted) - Counter(got))
                self.problems.append(f"{user} has {len(got)} {what} for {len(wanted)} messages: {list(wrong)[:3]}")
        return Counter(users=1, files=len(files), facts=len(known))
