"""A server in use: agents with memories, a swarm, schedules, and a chat channel on a local stand-in."""

import asyncio
import threading
from contextlib import contextmanager
from functools import cached_property
from types import SimpleNamespace

from tests.support.platforms import Telegram
from tests.support.scripted_model import Step, tool_call
from tests.support.server import MODEL, Server
from tests.support.waiting import wait_for

CONFIG = """
[defaults]
model = "{model}"

[agents.triage]
workspace = false
navigation = [
    {{ to = "refunds", description = "The customer wants money back.", execute_message = "" }},
    {{ to = "repairs", description = "The bicycle needs fixing.", execute_message = "" }},
]

[agents.refunds]
workspace = false
memory = {{ policy = "Orders can be refunded within 30 days." }}
navigation = [{{ kind = "triage", description = "The customer wants something else." }}]

[agents.repairs]
workspace = false
navigation = [{{ kind = "back", description = "The repair is booked." }}]

[channels.telegram]
token_env = "BOT"
base_url = "{telegram}"
agent = "triage"
"""

PLAN = """Noted, and congratulations on the third hive. For a first spring I would keep it light:

| When | Job | Why |
| --- | --- | --- |
| March | Lift each hive to judge its stores | Colonies starve in spring, not winter |
| April | First full inspection, above 15 °C | Find the queen, or at least eggs |
| May | Check for swarm cells weekly | The new colony will outgrow its box |

Since you are **away in the second week of May**, add a super before you leave."""


@contextmanager
def telegram_in_a_thread():
    """Gives the stand-in, and a function that runs one of its coroutines."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def run(work):
        return asyncio.run_coroutine_threadsafe(work, loop).result(60)

    telegram = run(Telegram().__aenter__())
    try:
        yield telegram, run
    finally:
        run(telegram.__aexit__())
        loop.call_soon_threadsafe(loop.stop)


class Scene:
    def __init__(self, home, model, cleanup):
        self.model = model
        self.telegram, self.run = cleanup.enter_context(telegram_in_a_thread())
        config = CONFIG.format(model=MODEL, telegram=self.telegram.url)
        self.server = cleanup.enter_context(Server(home, model.url, config=config, env={"BOT": Telegram.token}))
        self.url = self.server.url
        self.triage = self.get("/agents/", name="triage")[0]["id"]

    def get(self, path, **query):
        return self.server.http.get(f"/v1{path}", params=query).raise_for_status().json()

    def post(self, path, **body):
        return self.server.http.post(f"/v1{path}", json=body).raise_for_status().json()

    def patch(self, path, **body):
        return self.server.http.patch(f"/v1{path}", json=body).raise_for_status().json()

    def agent(self, name="ada", **fields):
        blocks = [{"label": "human", "value": "Name: Ada."}]
        return self.post("/agents/", **{"name": name, "model": MODEL, "memory_blocks": blocks} | fields)["id"]

    def say(self, agent, text, *steps):
        """One turn, in which the model plays `steps` if there are any. Returns the run's id."""
        waiting = list(steps)
        self.model.answer = lambda request: waiting.pop(0) if waiting else None
        return self.post(f"/agents/{agent}/messages", input=text)["usage"]["run_ids"][0]

    def knock(self, name, sender):
        """A stranger writes to the bot."""
        self.run(
            self.telegram.say(sender, "Hello", **{"from": {"id": int(sender), "is_bot": False, "first_name": name}})
        )
        wait_for(lambda: any(each["sender_id"] == sender for each in self.get("/pairings")))

    @cached_property
    def filled(self):
        """Adds something for every page. Holds the ids of an agent, its run, and an agent that waits for approval."""
        blocks = [
            {
                "label": "human",
                "value": "Name: Ada.\nLives near Bristol, with a south-facing garden.\nAway 10 to 16 May.",
            },
            {"label": "persona", "value": "I am Wren. I help with the garden and the bees. I am brief and practical."},
            {"label": "projects", "value": "- Replace the shed roof before October\n- Try a second variety of pear"},
        ]
        wren = self.agent("Wren", description="Garden and bees", tags=["home"], memory_blocks=blocks)
        fact = {"label": "human", "new_string": "Keeps three hives of bees. First spring with them."}
        usage = {"prompt_tokens": 1840, "completion_tokens": 96, "prompt_tokens_details": {"cached_tokens": 1536}}
        steps = [Step(0.2, calls=[tool_call("memory_insert", fact)]), Step(0.4, PLAN, usage=usage)]
        run = self.say(wren, "I have three hives now. What should I plan for my first spring with them?", *steps)
        self.post(f"/agents/{wren}/archival-memory", text="The oldest hive swarmed in June.", tags=["bees"])
        self.say(
            self.triage,
            "My saddle came torn.",
            Step(calls=[tool_call("navigate_to_refunds", {})]),
            Step(text="I can refund that."),
        )
        rules = [{"type": "requires_approval", "tool_name": "memory_insert"}]
        careful = self.agent("Ledger", description="Asks before it writes", tool_rules=rules)
        self.say(
            careful,
            "Note that the rent is due on the 3rd.",
            Step(calls=[tool_call("memory_insert", fact | {"new_string": "Rent: the 3rd."})]),
        )
        self.post(
            "/schedules",
            name="Morning digest",
            agent=careful,
            message="Sum up what is due today.",
            cron="0 7 * * 1-5",
            tz="Europe/London",
        )
        self.knock("Grace", "41")
        return SimpleNamespace(wren=wren, run=run, careful=careful)
