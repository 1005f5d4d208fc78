"""Saves a store in which several people have talked to one agent, for `tests/users/test_upgrade.py`.

    python -m tests.store.released.save_chats SRC

SRC is the `src` folder of a release from before users. Each marker word belongs to one audience.
"""

import asyncio
import gzip
import json
import re
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import apsw

from tests.support import platforms
from tests.support.scripted_model import ScriptedModel
from tests.support.server import MODEL, Server
from tests.support.waiting import until

TOKENS = {
    "TELEGRAM": platforms.Telegram.token,
    "SLACK": platforms.Slack.token,
    "SLACK_APP": platforms.Slack.app_token,
    "SCRUBJAY_API_KEY": "admin",
}
ADA, BOB, CY, SOLE, GROUP = "41", "42", "43", "U41", platforms.Telegram.group


def config(telegram, slack, telegram_keys=""):
    """Ada and Bob get paired on Telegram, where Cy is let in by the config. One person gets paired on Slack."""
    return f"""
[defaults]
model = "{MODEL}"
[agents.jay]
memory = {{ persona = "A jay.", rules = "Be brief.", notes = "" }}
tools.add = ["archival_memory_insert", "archival_memory_search", "memory", "group:schedule", "delegate_task"]
tools.ask = ["list_reminders"]
navigation = [{{ to = "billing", emit_message = "Billing here." }}]
[agents.billing]
tools.add = ["archival_memory_search"]
[session]
identity_links = {{ Cy = ["telegram:{CY}"] }}
[channels.telegram]
agent = "jay"
token_env = "TELEGRAM"
base_url = "{telegram.url}"
allow_from = ["{CY}"]
groups = ["{GROUP}"]
{telegram_keys}
[channels.slack]
agent = "jay"
token_env = "SLACK"
app_token_env = "SLACK_APP"
base_url = "{slack.url}"
"""


def call(tool, **arguments):
    return f"\nCALL {tool} {json.dumps(arguments)}"


async def ask(platform, sender, text, chat=None):
    """Returns the answer."""
    count = len(platform.posts) + 1
    await platform.say(sender, text, chat, mention=chat is not None)
    return (await platform.heard(count))[-1]


async def fill(server, telegram, slack, model):
    client = server.client

    def post(path, **body):
        return server.http.post(path, json=body).raise_for_status().json()

    for platform, sender in ((telegram, ADA), (telegram, BOB), (slack, SOLE)):
        code = re.search(r"code is (\w+)", await ask(platform, sender, "Hello."))[1]
        count = len(platform.posts) + 1
        post("/v1/pairings/approve", code=code)
        await platform.heard(count)

    jay = next(iter(client.agents.list(name="jay"))).id
    learning = [call("memory_insert", label=label, new_string="ownerblock") for label in ("human", "notes")]
    learning += [call("memory", command="create", path="/memories/diary", file_text="ownerblock")]
    learning += [call("archival_memory_insert", content="A secret: ownerpassage")]
    client.agents.messages.create(jay, input="A secret: ownerword" + "".join(learning))
    client.agents.passages.create(jay, text="A secret: unsigned")

    await ask(telegram, ADA, "A secret: adaearlier")
    await ask(telegram, ADA, "/new")
    for platform, sender, chat, name in (
        (telegram, ADA, None, "ada"),
        (telegram, BOB, None, "bob"),
        (telegram, CY, None, "cy"),
        (telegram, ADA, GROUP, "group"),
        (slack, SOLE, None, "sole"),
    ):
        saving = call("archival_memory_insert", content=f"A secret: {name}passage")
        saving += call("set_reminder", message=f"SAY {name}reminder", at="2999-01-01T09:00")
        assert await ask(platform, sender, f"A secret: {name}word{saving}\nSAY Noted.", chat) == "Noted."
    looking = call("conversation_search", query="secret", limit=20) + call("archival_memory_search", query="secret")
    looking += call("memory_replace", label="human", old_string="block", new_string="block.")
    assert await ask(telegram, BOB, f"Look around.{looking}\nSAY Seen.") == "Seen."
    await ask(telegram, BOB, call("delegate_task", task="A secret: bobtask") + "\nSAY Delegated.")
    await ask(telegram, CY, call("navigate_to_billing"))
    await ask(telegram, CY, "A secret: cybilling")
    chats = server.http.get("/v1/conversations/", params={"session_key": f"telegram:direct:{ADA}"}).json()
    fork = post(f"/v1/conversations/{chats[0]['id']}/fork")["id"]
    list(client.conversations.messages.create(fork, input="A secret: adafork"))
    apart = post(f"/v1/conversations/?agent_id={jay}", isolated_block_labels=["human"])["id"]
    saving = call("archival_memory_insert", content="A secret: apartpassage")
    list(client.conversations.messages.create(apart, input=f"A secret: apartword{saving}"))

    shop = client.agents.create(name="shop", model=MODEL, tools=["archival_memory_search"]).id
    client.agents.passages.create(shop, text="A secret: openinghours")
    post("/v1/messages/search", agent_id=jay, query="secret")  # so that the messages are in the index

    # One sleep-time pass reads Bob, and the next would.
    client.agents.update(jay, enable_sleeptime=True)
    for _ in range(6):
        await ask(telegram, BOB, "SAY bobpass")
    await until(lambda: not server.http.get("/v1/runs/active").json())
    assert "May I run" in await ask(telegram, ADA, "Hm." + call("list_reminders"), GROUP)
    await telegram.say(BOB, "A secret: groupearlier", GROUP)  # not for the agent, so it waits for the next turn
    model.reset()
    await telegram.say(ADA, "WAIT upgrade\nSAY adaunfinished")
    await until(lambda: model.requests)


async def main(source):
    with tempfile.TemporaryDirectory() as home, ScriptedModel() as model:
        async with platforms.Telegram() as telegram, platforms.Slack() as slack:
            env = TOKENS | {"PYTHONPATH": source}
            server = Server(home, model.url, config=config(telegram, slack), db=f"{home}/scrubjay.db", env=env)
            with server:
                await fill(server, telegram, slack, model)
        with closing(apsw.Connection(server.db)) as killed:
            killed.execute("VACUUM INTO ?", (f"{home}/whole.db",))
            version = killed.execute("SELECT max(name) FROM scrubjay_migrations").get[:4]
        saved = Path(__file__).with_name("chats") / f"{version}.db.gz"
        saved.write_bytes(gzip.compress(Path(home, "whole.db").read_bytes(), mtime=0))


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
