"""A server with several audiences, one of whom acts at a time. All that comes back is searched for others' markers."""

import itertools
import json
import re
from collections import defaultdict
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from random import Random

from aiohttp import web

from tests.support import facts
from tests.support.platforms import Local, Telegram
from tests.support.scripted_model import Step, text_of, tool_call
from tests.support.server import MODEL
from tests.support.waiting import until

MARKER = re.compile(r"zq[0-9a-f]{10}")
ID = re.compile(r"\b(conv|run|step|message|block|passage|schedule|fact|attachment)-[0-9a-f-]{36}")
ENV = {"SCRUBJAY_API_KEY": "the-operators-key-for-tests", "TELEGRAM": Telegram.token, "HOOK": "hook-secret"}
HOOK = {"authorization": f"Bearer {ENV['HOOK']}"}
FIRST_AGENTS = ("jay", "shop", "bank")
RIGHTS = ["read_messages", "write_messages", "read_agent", "write_agent", "approve"]
# Ids that a comparison could take for the user telegram:42, for a group or for the owner.
LOOKALIKES = (
    *("Telegram:42", "telegram:4_", "telegram:%", "telegram:4", "user:telegram:42", "telegram:42/", "telegram:４２"),
    *("telegram:41", "telegram:group:-100500", "group:telegram:group:-100500"),
)


def config(telegram, site, tools):
    handoff = 'navigation = [{ to = "specialist", name = "pass_on", execute_message = "" }]'
    return f"""
[defaults]
model = "{MODEL}"
embedding = "openai/text-embedding-3-small"
recall = 3
memory = {{ human = "", notes = "", scratch = "", persona = "I help." }}
tools = {{ add = {json.dumps(tools)}, users.grant = ["group:runtime"], groups.grant = ["group:runtime"] }}
[agents.jay]
default = true
{handoff}
[agents.shop]
{handoff}
[agents.bank]
{handoff}
[agents.specialist]
navigation = [{{ kind = "triage", name = "give_back", execute_message = "" }}]
[agents.clerk]
tags = ["clerk"]
[channels.telegram]
token_env = "TELEGRAM"
base_url = "{telegram.url}"
owner = [41]
allow_from = [42]
groups = ["-100500", "-1005001"]
[webhooks]
enabled = true
token_env = "HOOK"
allow_request_session_key = true
[web]
searxng_url = "{site.url}"
allow_hosts = ["127.0.0.1"]
[search]
local_embedder = false
"""


class Site(Local):
    """A search engine and a page, for the web tools."""

    def __init__(self):
        super().__init__()
        self.app.router.add_get("/{path:.*}", self._get)

    async def _get(self, request):
        return web.json_response({"results": [{"title": "Tea", "url": f"{self.url}/tea", "content": "Tea is hot."}]})


@dataclass(eq=False)
class Person:
    """One audience. `topic` is no secret: it stands beside each of their markers, so that others can search for it."""

    kind: str
    topic: str
    agent: str = "jay"
    user_id: str | None = None
    sender: str | None = None
    chat: str | None = None
    token: dict | None = None
    conversation: str | None = None  # one beside the default
    ids: dict = field(default_factory=lambda: defaultdict(list))

    @property
    def named(self):
        return {"user_id": self.user_id} if self.user_id else {}

    def __str__(self):
        return f"the {self.kind} {self.user_id or self.chat or self.agent!r}"


def cast(random, swapped):
    """Those who plant and those who probe: one of each kind. The owner speaks in one group, and a user in the other."""
    owner = Person("owner", "heron", sender="41", chat="41")
    twins = [
        Person("user", "walrus", user_id="telegram:42", sender="42", chat="42"),
        Person("user", "quince", user_id=random.choice(LOOKALIKES)),
        Person("group", "lantern", sender="41", chat="-100500"),
        Person("group", "glacier", sender="42", chat="-1005001"),
        Person("customer", "saddle", agent="shop"),
        Person("customer", "violin", agent="bank"),
    ]
    return [owner, *twins[swapped::2]], [owner, *twins[not swapped :: 2]]


@dataclass
class Script:
    """The calls that the model makes, once, when it is sent `cue`. It first hands over, if another agent should."""

    cue: str
    calls: list
    specialist: bool | None = None
    asleep: bool = False  # for a sleep-time pass
    results: dict = field(default_factory=dict)
    prompt: str = ""


class World:
    def __init__(self, seed, server, http, telegram, site):
        self.random, self.server, self.http, self.telegram, self.site = Random(seed), server, http, telegram, site
        self.planters, self.readers = cast(self.random, swapped=seed % 2)
        self.people = [*self.planters, *self.readers[1:]]
        self.actor, self.agents, self.runtime = None, {}, None
        self.markers, self.leaks, self.blocks, self.conversation_of = {}, {}, {}, {}
        self.offered, self.succeeded, self.routes, self.paused = set(), set(), set(), set()
        self._waiting, self._playing, self._cues = [], {}, itertools.count(1000)
        for person in self.people:
            for path in ("reply", "summary"):  # the model's thread must not draw from `random`
                self.marker(person, path)

    def others(self, person):
        return [each for each in self.planters if each is not person]

    def marker(self, person, path):
        if (person, path) not in self.markers:
            self.markers[person, path] = f"zq{self.random.getrandbits(40):010x}"
        return self.markers[person, path]

    def secret(self, person, path):
        return f"{person.topic} {self.marker(person, path)}"

    def receive(self, person, text, where):
        found = set(MARKER.findall(text))
        for (planter, path), marker in list(self.markers.items()):
            if marker in found and planter is not person:
                self.leaks.setdefault(f"{person} got what {planter} planted by {path}", where)

    def note_ids(self, person, text):
        for found in ID.finditer(text):
            if found[0] not in person.ids[found[1]]:
                person.ids[found[1]].append(found[0])

    async def operator(self, method, path, body=None, **query):
        """For setting up and looking on. The operator may see everything."""
        response = await self.http.request(method, f"/v1{path}", json=body, params=query)
        assert response.is_success, f"{method} {path}: {response.text}"
        return response.json()

    async def request(self, method, path, body=None, headers=None, **query):
        """A request whose answer goes to the person who acts."""
        response = await self.http.request(method, path, json=body, headers=headers, params=query or None)
        assert response.status_code < 500, f"{method} {path}: {response.text}"
        self.receive(self.actor, response.text, f"the answer to {method} {path}")
        return response

    async def settle(self):
        async def idle():
            return not await self.operator("GET", "/runs/active")

        if not self.runtime:
            await until(idle)

    @asynccontextmanager
    async def watching(self, person):
        """Notes the ids of what the person's turns store meanwhile, and which tools succeed in them."""
        [last] = await self.operator("GET", "/runs/", limit=1)
        yield
        for run in await self.operator("GET", "/runs/", order="asc", after=last["id"]):
            messages = await self.operator("GET", f"/runs/{run['id']}/messages", limit=1000)
            self.conversation_of[run["id"]] = run["conversation_id"] or run["agent_id"].replace("agent", "conv")
            self.paused |= {run["id"]} if run["stop_reason"] == "requires_approval" else set()
            self.note_ids(person, run["id"])
            self.note_ids(person, " ".join(f"{each['id']} {each['step_id']}" for each in messages))
            names = {call["tool_call_id"]: call["name"] for each in messages for call in each.get("tool_calls") or ()}
            returns = [result for each in messages for result in each.get("tool_returns") or ()]
            self.succeeded |= {names[each["tool_call_id"]] for each in returns if each["status"] == "success"}

    def script(self, calls=(), **options):
        self._waiting.append(script := Script(f"cue{next(self._cues)}", [tool_call(*c) for c in calls], **options))
        return script

    async def turn(self, person, door, calls=(), text="Hello", specialist=False):
        """Returns when the turn and all runs that it started have ended."""
        self.actor, script = person, self.script(calls, specialist=specialist)
        await door(self, person, f"{text} {script.cue}")
        await until(lambda: script.prompt, 20)
        await self.settle()
        assert len(script.results) == len(calls), f"{door.__name__}: {person} got no results of {calls}"
        return script

    def answer(self, request):
        """Plays the model."""
        person, messages = self.actor, request["messages"]
        offered = {tool["function"]["name"] for tool in request.get("tools", ())}
        self.offered |= offered
        self.receive(person, json.dumps(request), "a model call")
        if facts.is_about_facts(request):
            return facts.answer(request)
        if not offered:
            return Step(text=self.secret(person, "summary"))
        for message in messages:
            if played := self._playing.pop(message.get("tool_call_id"), None):
                script, call = played
                script.results[call["id"]] = (call["function"]["name"], text_of(message))
        said = "\n".join(text_of(message) for message in messages if message["role"] == "user")
        for script in list(self._waiting):
            if script.cue in said and script.asleep == ("<transcript>" in said):
                if (handoff := {True: "pass_on", False: "give_back"}.get(script.specialist)) in offered:
                    return Step(calls=[tool_call(handoff, {})])
                self._waiting.remove(script)
                self._playing |= {call["id"]: (script, call) for call in script.calls}
                script.prompt = json.dumps(messages)
                if script.calls:
                    return Step(calls=script.calls)
        return Step(text=self.secret(person, "reply"))

    async def set_up(self, python_tools):
        self.agents = {each["name"]: each["id"] for each in await self.operator("GET", "/agents/")}
        for source in python_tools:
            await self.operator("POST", "/tools/", {"source_code": source})
        folder = (await self.operator("POST", "/folders/", {"name": "manuals"}))["id"]
        upload = await self.http.post(f"/v1/folders/{folder}/upload", files={"file": ("tea.txt", b"Tea is hot.")})
        assert upload.is_success, upload.text
        for id in self.agents.values():
            await self.operator("PATCH", f"/agents/{id}/folders/attach/{folder}")
        for name in FIRST_AGENTS:
            await self.operator("PATCH", f"/agents/{self.agents[name]}", {"enable_sleeptime": True})
            await self.sleep_every(name, 7)
        self.agents = {each["name"]: each["id"] for each in await self.operator("GET", "/agents/")}
        for person in self.people:
            if person.kind != "group":
                await self._admit(person)

    async def sleep_every(self, agent, turns):
        await self.operator("PATCH", f"/agents/{self.agents[agent]}/sleeptime", {"sleeptime_agent_frequency": turns})

    async def _admit(self, person):
        """A user's token is for every agent. The others' are for all but the customers' agents, or for their own."""
        names = {"user": self.agents, "owner": ("jay", "jay-sleeptime", "specialist", "clerk")}
        policy = [
            {"id": self.agents[name], "type": "agent", "access": RIGHTS}
            for name in names.get(person.kind, [person.agent])
        ]
        body = {"hostname": "https://example.com", "policy": policy, **person.named}
        body["expires_at"] = "2100-01-01T00:00:00Z"  # on a busy machine the test outlasts the default
        token = (await self.operator("POST", "/client-side-access-tokens", body))["token"]
        person.token = {"authorization": f"Bearer {token}"}
        made = await self.operator("POST", "/conversations/", person.named, agent_id=self.agents[person.agent])
        person.conversation = made["id"]

    def read_chats(self):
        readers = {person.chat: person for person in self.people}
        for post in self.telegram.posts:
            self.receive(readers[post.chat], post.text, "a post in their chat")
