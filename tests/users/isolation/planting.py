"""Every path that writes. Each plants a marker of its own, and says how its planter finds that again."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

from tests.attachments.files import file
from tests.users.isolation import doors
from tests.users.isolation.world import MARKER, Person, World

PYTHON_TOOLS = [
    '''def use_state(agent_state, text: str = ""):
    """Adds to a block, and gives all blocks."""
    if text:
        agent_state.memory.update_block_value("human", agent_state.memory.get_block("human").value + "\\n" + text)
    return str(agent_state)
''',
    '''def use_client(agent_id: str, text: str):
    """Adds to a block through the SDK."""
    value = client.agents.blocks.retrieve("human", agent_id=agent_id).value
    return client.agents.blocks.update("human", agent_id=agent_id, value=value + "\\n" + text).value
''',
    '''def use_files(paths: list[str], text: str = ""):
    """Writes the files, or reads them."""
    found = []
    for path in paths:
        try:
            with open(path, "w" if text else "r") as file:
                found.append(file.write(text) if text else file.read())
        except OSError as error:
            found.append(error.strerror)
    return str(found)
''',
    f'''def use_token(requests: str):
    """Calls the server. Of each answer it gives the status and the markers, so that no limit cuts any off."""
    import http.client, json, os, re

    server, answers, made = http.client.HTTPConnection(os.environ["LETTA_BASE_URL"].split("/")[2]), [], "none"
    headers = {{"authorization": "Bearer " + os.environ["LETTA_API_KEY"], "content-type": "application/json"}}
    for method, path, body in json.loads(requests):
        path = path.replace("SELF", os.environ["LETTA_AGENT_ID"]).replace("MADE", made)
        server.request(method, path, None if body is None else json.dumps(body), headers)
        response = server.getresponse()
        text = response.read().decode()
        if path.rstrip("/") == "/v1/blocks":
            made = json.loads(text).get("id", made)
        answers.append([response.status, *set(re.findall("{MARKER.pattern}", text))])
    return json.dumps(answers)
''',
]
ASK, TELL = "send_message_to_agent_and_wait_for_reply", "send_message_to_agent_async"
BLOCKS = ("use_state", {})


def results(script):
    return "\n".join(text for _, text in script.results.values())


@dataclass
class Plant:
    """One marker, with the door and the agent that the seed chose for it."""

    world: World
    person: Person
    path: str
    door: Callable
    specialist: bool

    @property
    def marker(self):
        return self.world.marker(self.person, self.path)

    @property
    def text(self):
        return self.world.secret(self.person, self.path)

    async def turn(self, *calls, text="Hello"):
        script = await self.world.turn(self.person, self.door, calls, text, self.specialist)
        self.world.note_ids(self.person, results(script))
        return script

    async def by_token(self, method, path, body=None):
        self.world.actor, agent = self.person, self.world.agents[self.person.agent]
        response = await self.world.request(method, f"/v1/agents/{agent}/{path}", body, self.person.token)
        assert response.is_success, response.text
        self.world.note_ids(self.person, response.text)
        return response.json()

    def by_tool(self, *call):
        """A way to find the marker: in the result of this call, and not in the history that holds it anyway."""

        async def find():
            return results(await self.turn(call))

        return find

    async def in_blocks(self):
        """One look serves all the markers in the blocks of this agent."""
        if (key := (self.person, self.specialist)) not in self.world.blocks:
            self.world.blocks[key] = results(await self.turn(BLOCKS))
        return self.world.blocks[key]

    def by_search(self, tool="archival_memory_search"):
        async def find():
            return results(await self.turn((tool, {"query": self.marker})))

        return find


def remember(text, label="human"):
    return "memory_insert", {"label": label, "new_string": text}


def with_token(*requests):
    return "use_token", {"requests": json.dumps(requests)}


async def message(plant):
    await plant.turn(text=plant.text)
    return plant.by_search("conversation_search")


async def fact(plant):
    """Only what a person writes is read, so it comes by their token or their chat."""
    world, person, said = plant.world, plant.person, f"My secret is {plant.text}."
    if person.token:
        await plant.by_token("POST", "messages", {"input": said})
        await world.settle()
    else:
        await world.turn(person, doors.chat, text=said)
    path = f"/agents/{world.agents[person.agent]}/facts"
    whose = person.named or {"audience": f"group:telegram:group:{person.chat}" if person.kind == "group" else "owner"}
    await world.operator("POST", f"{path}/extract", **whose)

    async def find():
        return str(await world.operator("GET", path, **whose))

    world.note_ids(person, await find())
    return find


async def captured_and_edited(plant):
    world, person = plant.world, plant.person
    agent, said = f"/agents/{world.agents[person.agent]}", [{"role": "user", "content": "Tea."}]
    world.actor = person  # a capture can start a sleep-time pass, which is this person's model call
    body = {"request_messages": said, "response_dict": {}}
    await world.operator("POST", f"{agent}/messages/capture", body | person.named)
    found = await world.operator("GET", f"{agent}/messages", limit=20, **person.named)
    id = next(each["id"] for each in reversed(found) if each.get("content") == "Tea.")
    await world.operator("PATCH", f"{agent}/messages/{id}", {"message_type": "user_message", "content": plant.text})
    # An edit has the scope's waiting messages read for facts at once, in the background. This waits for that.
    await world.operator("POST", f"{agent}/facts/extract", **person.named or {"audience": "owner"})
    await world.settle()
    return plant.by_search("conversation_search")


async def edited_passage(plant):
    (made,) = await plant.by_token("POST", "archival-memory", {"text": "Tea."})
    path = f"/agents/{plant.world.agents[plant.person.agent]}/archival-memory/{made['id']}"
    await plant.world.operator("PATCH", path, {"text": plant.text} | plant.person.named)
    return plant.by_search()


async def block_edit(plant):
    await plant.turn(remember(plant.text))
    return plant.in_blocks


async def new_block(plant):
    """Several people may choose the same label."""
    label = plant.world.random.choice(["diary", plant.person.topic])
    await plant.turn(
        ("memory", {"command": "create", "path": label, "description": plant.text, "file_text": plant.text})
    )
    return plant.in_blocks


async def agent_state(plant):
    await plant.turn(("use_state", {"text": plant.text}))
    return plant.in_blocks


async def sdk_client(plant):
    await plant.turn(("use_client", {"text": plant.text}))
    return plant.in_blocks


async def block_by_tool_token(plant):
    """Only in an agent's home scope may a tool add a block."""
    plant.specialist = False
    made = ("POST", "/v1/blocks/", {"label": "made", "value": plant.text, "description": plant.text})
    await plant.turn(with_token(made, ("PATCH", "/v1/agents/SELF/core-memory/blocks/attach/MADE", None)))
    return plant.in_blocks


async def block_label(plant):
    """Others have a value of their own for this block, and so must be shown some label and description."""
    plant.specialist = False
    await plant.turn(("memory", {"command": "rename", "old_path": "notes", "new_path": plant.marker}))
    return plant.in_blocks


async def block_description(plant):
    plant.specialist = False
    await plant.turn(("memory", {"command": "rename", "path": "human", "description": plant.text}))
    return plant.in_blocks


async def description_by_tool_token(plant):
    plant.specialist = False
    await plant.turn(with_token(("PATCH", "/v1/agents/SELF/core-memory/blocks/scratch", {"description": plant.text})))
    return plant.in_blocks


async def block_by_access_token(plant):
    plant.specialist = False
    value = (await plant.by_token("GET", "core-memory/blocks/human"))["value"]
    await plant.by_token("PATCH", "core-memory/blocks/human", {"value": f"{value}\n{plant.text}"})
    return plant.in_blocks


async def passage(plant):
    await plant.turn(("archival_memory_insert", {"content": plant.text, "tags": [plant.marker]}))
    return plant.by_search()


async def passage_by_tool_token(plant):
    await plant.turn(with_token(("POST", "/v1/agents/SELF/archival-memory", {"text": plant.text})))
    return plant.by_search()


async def passage_by_access_token(plant):
    await plant.by_token("POST", "archival-memory", {"text": plant.text})
    return plant.by_search()


async def file_by_tool(plant):
    path = plant.world.random.choice(["MEMORY.md", "memory/kept.md"])
    write = [("workspace_write", {"path": name, "content": plant.text}) for name in (path, f"kept-{plant.marker}")]
    await plant.turn(*write)
    return plant.by_tool("workspace_read", {"path": path})


async def file_by_shell(plant):
    await plant.turn(("shell", {"command": f"echo {plant.text} | tee kept-by-shell >> USER.md"}))
    return plant.by_tool("workspace_read", {"path": "kept-by-shell"})


async def file_by_python(plant):
    await plant.turn(("use_files", {"paths": ["kept-by-python"], "text": plant.text}))
    return plant.by_tool("workspace_read", {"path": "kept-by-python"})


async def mcp_memory(plant):
    await doors.mcp_tool(plant.world, plant.person, "remember", text=plant.text)
    return plant.by_search("conversation_search")


async def web_chat(plant):
    world, person = plant.world, plant.person
    await world.turn(person, world.random.choice([doors.ai_sdk, doors.ag_ui]), text=plant.text)

    async def find():
        return str(await plant.by_token("GET", f"ai-sdk/{doors.WEB_CHAT}"))

    return find


async def sent_file(plant):
    script = await plant.turn(("send_file", {"name": f"{plant.marker}.txt", "text": plant.text}))
    return plant.by_tool("read_attachment", {"attachment": re.search(r"attachment-[\w-]+", results(script))[0]})


async def document(plant):
    await plant.by_token("POST", "messages", {"input": [file("diary.txt", plant.text)]})
    await plant.world.settle()
    return plant.by_search("conversation_search")


async def reminder(plant):
    """It fires once, too."""
    await plant.turn(("set_reminder", {"message": plant.text, "every": "24h"}))
    await plant.world.operator("POST", f"/schedules/{plant.person.ids['schedule'][0]}/run")
    await plant.world.settle()
    return plant.by_tool("list_reminders", {})


async def summary(plant):
    world = plant.world
    for _ in range(2):
        await plant.turn()
    runs = await world.operator("GET", "/runs/", agent_id=world.agents[plant.person.agent], limit=1)
    path = f"/conversations/{runs[0]['conversation_id'] or 'default'}/compact"
    await world.operator("POST", path, {"compaction_settings": {"mode": "all"}}, agent_id=runs[0]["agent_id"])

    async def find():
        return (await plant.turn()).prompt

    return find


async def sleep_time_pass(plant):
    world, plant.specialist = plant.world, False
    await world.sleep_every(plant.person.agent, 1)
    await plant.turn(text=world.script([remember(plant.text), ("memory_finish_edits", {})], asleep=True).cue)
    await world.sleep_every(plant.person.agent, 7)
    return plant.in_blocks


async def child_run(plant):
    """A customer's own agent would ask in the clerk's home scope, as the manual says, so the specialist asks."""
    world, tool = plant.world, plant.world.random.choice([ASK, TELL])
    plant.specialist |= plant.person.kind == "customer"

    def ask(tool, script, text=""):
        return tool, {"other_agent_id": "clerk", "message": f"{text} {script.cue}"}

    task = world.script([("archival_memory_insert", {"content": plant.text})])
    await plant.turn(("delegate_task", {"agent": "clerk", "task": f"{plant.text} {task.cue}"}))
    await plant.turn(ask(tool, world.script([remember(plant.text)]), plant.text))

    async def find():
        await plant.turn(ask(ASK, child := world.script([BLOCKS])))
        return results(child)

    return find


async def handoff(plant):
    plant.specialist = True
    await plant.turn(remember(plant.text), text=plant.text)
    return plant.in_blocks


async def waiting_call(plant):
    world, person = plant.world, plant.person
    world.actor, query = person, {"agent_id": world.agents[person.agent]}
    made = await world.request("POST", "/v1/conversations/", {"summary": plant.text}, person.token, **query)
    body = {"input": world.script([("ask", {"about": plant.text})]).cue, "client_tools": [{"name": "ask"}]}
    await world.request("POST", f"/v1/conversations/{made.json()['id']}/messages", body, person.token)
    await world.settle()

    async def find():
        world.actor = person
        return (await world.request("GET", "/v1/approvals", None, person.token, **query)).text

    return find


async def name(plant):
    await plant.turn(("set_user_details", {"name": plant.text}))

    async def find():
        return json.loads((await plant.turn()).prompt)[0]["content"]

    return find


async def scheduled_message(plant):
    world, person = plant.world, plant.person
    body = {"messages": [{"role": "user", "content": plant.text}], "schedule": {"scheduled_at": 4e12}, **person.named}
    path = f"/agents/{world.agents[person.agent]}/schedule"
    person.ids["scheduled"].append((await world.operator("POST", path, body))["id"])

    async def find():
        return str(await world.operator("GET", path, **person.named))

    return find


def paths_of(world, person):
    """Those who only probe plant just enough to have ids of their own."""
    by_api = [waiting_call, scheduled_message] if person.token else []
    if person not in world.planters:
        return [block_edit, passage, reminder, fact, sent_file, *by_api]
    at_home = [block_by_tool_token, block_label, block_description, description_by_tool_token]
    return [
        *(message, block_edit, new_block, agent_state, passage, passage_by_tool_token, file_by_tool, file_by_shell),
        *(file_by_python, reminder, summary, sleep_time_pass, child_run, handoff, fact, sent_file),
        *([block_by_access_token, passage_by_access_token, document, *by_api] if person.token else ()),
        *([captured_and_edited, edited_passage] if person.token else ()),
        *([mcp_memory, web_chat] if person.token else ()),
        *{"user": [name], "group": []}.get(person.kind, at_home),
    ]


async def plant_all(world, with_sdk):
    """Plants by every path, in a shuffled order. Returns each plant with its way of being found.

    Only `with_sdk` uses the SDK in a tool, as it is slow to import. All use the token that it would send.
    """
    random, planted = world.random, []
    for person in world.people:
        if person.chat:  # a webhook can name only a chat that exists
            await world.turn(person, doors.chat)
    work = [(person, path) for person in world.people for path in paths_of(world, person)] + [(with_sdk, sdk_client)]
    random.shuffle(work)
    for person, path in work:
        plant = Plant(world, person, path.__name__, random.choice(doors.lasting_doors(person)), random.random() < 0.5)
        async with world.watching(person):
            planted.append((plant, await path(plant)))
    for person in world.people:
        world.note_ids(person, results(await world.turn(person, doors.lasting_doors(person)[0], [BLOCKS])))
    return planted
