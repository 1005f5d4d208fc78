"""Calls each operation of the official SDK, and checks each reply against the SDK's own types with no coercion."""

import inspect
import json
import sys
import time
import typing
from pathlib import Path

import httpx
import pytest
from letta_client import APIStatusError, Letta, Stream
from letta_client._resource import SyncAPIResource
from letta_client.pagination import SyncArrayPage, SyncNextFilesPage
from pydantic import TypeAdapter

from tests.support.schemas import ReplyChecker
from tests.support.server import MODEL
from tests.support.waiting import wait_for

MCP_SERVER = Path(__file__).parents[1] / "tools" / "mcp_server.py"
SOURCE = 'def one() -> int:\n    """Gives one."""\n    return 1\n'
REMEMBER = 'CALL memory_insert {"label": "human", "new_string": "Keeps bees."}'


def operations(resource, prefix=""):
    for name in vars(type(resource)):
        if not name.startswith(("_", "with_")):
            member = getattr(resource, name)
            if isinstance(member, SyncAPIResource):
                yield from operations(member, f"{prefix}{name}.")
            elif inspect.ismethod(member) and (prefix or name == "health"):
                yield prefix + name, resource, name


class Strict:
    """Puts a check round every operation of a client, and keeps the names of those that are yet to be called."""

    def __init__(self, url, key):
        self.responses, self.faults = [], []
        transport = httpx.Client(event_hooks={"response": [self.responses.append]}, trust_env=False, timeout=60)
        self.client = Letta(base_url=url, api_key=key, max_retries=0, http_client=transport)
        found = list(operations(self.client))
        self.uncalled = {label for label, _, _ in found}
        for label, resource, name in found:
            setattr(resource, name, self._checked(label, getattr(resource, name)))

    def _checked(self, label, method):
        original = inspect.unwrap(method)
        shape = eval(original.__annotations__["return"], original.__globals__)

        def call(*args, **fields):
            self.uncalled.discard(label)
            result = method(*args, **fields)
            if isinstance(result, Stream):
                body = self.responses[-1].read().decode()
                events = [line[6:] for line in body.splitlines() if line.startswith("data: {")]
                assert events, label
                for event in events:
                    self._validate(label, result._cast_to, event)
                return [json.loads(event) for event in events]
            if typing.get_origin(shape) in (typing.Union, type(int | str)) and "Stream" in str(shape):
                self._validate(label, typing.get_args(shape)[0], self.responses[-1].text)
            elif isinstance(result, SyncArrayPage):
                assert result.items, f"{label} listed nothing, so nothing was checked"
                self._validate(label, list[shape.__pydantic_generic_metadata__["args"][0]], self.responses[-1].text)
            elif shape is not None and not (shape is str and label == "agents.export_file"):
                assert (result != [] or label == "agents.files.open") and (
                    not isinstance(result, SyncNextFilesPage) or result.files
                ), label
                self._validate(label, shape, self.responses[-1].text)
            return result

        return call

    def _validate(self, label, shape, text):
        try:
            TypeAdapter(shape).validate_json(text, strict=True)
        except ValueError as error:
            self.faults.append(f"{label}: {str(error)[:600]}")


def agents_and_blocks(c, id):
    c.agents.retrieve(id, include=["agent.blocks", "agent.tools", "agent.tags", "agent.secrets"])
    c.agents.update(id, description="Changed.")
    c.agents.list()
    c.agents.recompile(id)
    c.tags.list()
    block = c.blocks.create(label="notes", value="One.")
    c.blocks.retrieve(block.id)
    c.blocks.update(block.id, value="Two.")
    c.blocks.list()
    c.agents.blocks.attach(block.id, agent_id=id)
    c.blocks.agents.list(block.id)
    c.agents.blocks.list(id)
    c.agents.blocks.update("notes", agent_id=id, value="Three.")
    assert c.agents.blocks.retrieve("notes", agent_id=id).value == "Three."
    c.agents.blocks.detach(block.id, agent_id=id)
    c.blocks.delete(block.id)
    person = {"identifier_key": "ada", "name": "Ada", "identity_type": "user"}
    identity = c.post("/v1/identities/", body=person, cast_to=object)["id"]
    c.agents.identities.attach(identity, agent_id=id)
    c.agents.retrieve(id, include=["agent.identities"])
    c.agents.identities.detach(identity, agent_id=id)


def tools(c, id):
    tool = c.tools.create(source_code=SOURCE)
    c.tools.upsert(source_code=SOURCE)
    c.tools.update(tool.id, tags=["numbers"])
    c.tools.retrieve(tool.id)
    c.tools.list()
    c.tools.search(query="gives one")
    c.agents.tools.attach(tool.id, agent_id=id)
    c.agents.tools.list(id)
    assert c.agents.tools.run("one", agent_id=id).status == "success"
    c.agents.tools.update_approval("one", agent_id=id, body_requires_approval=True)
    c.agents.tools.detach(tool.id, agent_id=id)
    c.tools.delete(tool.id)
    config = {"mcp_server_type": "stdio", "command": sys.executable, "args": [str(MCP_SERVER)]}
    server = c.mcp_servers.create(server_name="sums", config=config)
    c.mcp_servers.retrieve(server.id)
    c.mcp_servers.update(server.id, server_name="maths", config=config)
    c.mcp_servers.list()
    c.mcp_servers.refresh(server.id)
    add = next(each for each in c.mcp_servers.tools.list(server.id) if each.name == "add")
    c.mcp_servers.tools.retrieve(add.id, mcp_server_id=server.id)
    assert c.mcp_servers.tools.run(add.id, mcp_server_id=server.id, args={"a": 1, "b": 2}).func_return == "3"
    c.mcp_servers.delete(server.id)


def turns(c, id):
    said = c.agents.messages.create(id, input=REMEMBER).messages[0]
    c.agents.messages.stream(id, input=REMEMBER, stream_tokens=True)
    run = c.agents.messages.create_async(id, input="In the background.")
    c.runs.messages.stream(run.id)
    c.agents.messages.list(id)
    c.messages.retrieve(said.id)
    c.messages.list()
    c.messages.search(query="background")
    c.runs.retrieve(said.run_id)
    c.runs.list()
    for read in (c.runs.messages.list, c.runs.steps.list, c.runs.usage.retrieve, c.runs.trace.retrieve):
        read(said.run_id)
    c.steps.list()
    for read in (c.steps.retrieve, c.steps.metrics.retrieve, c.steps.trace.retrieve, c.steps.messages.list):
        read(said.step_id)
    c.steps.feedback.create(said.step_id, feedback="positive")
    c.agents.messages.compact(id, compaction_settings={"mode": "all"})
    c.agents.messages.create_async(id, input="WAIT never")
    c.agents.messages.cancel(id)
    c.agents.messages.reset(id)
    later = {"type": "one-time", "scheduled_at": (time.time() + 86_400) * 1000}
    scheduled = c.agents.schedule.create(id, messages=[{"role": "user", "content": "Later."}], schedule=later)
    c.agents.schedule.retrieve(scheduled.id, agent_id=id)
    c.agents.schedule.list(id)
    c.agents.schedule.delete(scheduled.id, agent_id=id)


def conversations(c, id):
    talk = c.conversations.create(agent_id=id)
    c.conversations.update(talk.id, summary="A talk")
    run_id = c.conversations.messages.create(talk.id, input=REMEMBER, background=True)[0]["run_id"]
    c.conversations.messages.stream(talk.id, run_id=run_id)
    c.conversations.retrieve(talk.id)
    c.conversations.list(agent_id=id)
    c.conversations.fork(talk.id)
    c.conversations.recompile(talk.id)
    c.conversations.messages.compact(talk.id, compaction_settings={"mode": "all"})
    c.conversations.messages.create(talk.id, input="CALL ask {}", client_tools=[{"name": "ask"}])
    c.conversations.cancel(talk.id)
    c.conversations.messages.list(talk.id)
    c.conversations.delete(talk.id)


def archives(c, id):
    archive = c.archives.create(name="facts")
    c.archives.update(archive.id, description="Facts.")
    c.archives.retrieve(archive.id)
    c.archives.list()
    c.agents.archives.attach(archive.id, agent_id=id)
    one = c.archives.passages.create(archive.id, text="Jays cache acorns.")
    c.archives.passages.create_many(archive.id, passages=[{"text": "Bees dance."}])
    (other,) = c.agents.passages.create(id, text="Owls hoot.")
    c.agents.passages.list(id)
    assert c.agents.passages.search(id, query="acorns").results
    c.passages.search(query="acorns", archive_id=archive.id)
    c.archives.passages.delete(one.id, archive_id=archive.id)
    c.agents.passages.delete(other.id, agent_id=id)
    c.agents.archives.detach(archive.id, agent_id=id)
    c.archives.delete(archive.id)


def folders(c, id):
    folder = c.folders.create(name="papers")
    c.folders.update(folder.id, description="Papers.")
    c.folders.retrieve(folder.id)
    c.folders.list()
    file = c.folders.files.upload(folder.id, file=("a.txt", b"Jays cache acorns."))
    wait_for(lambda: c.folders.files.retrieve(file.id, folder_id=folder.id).processing_status == "completed")
    c.folders.files.list(folder.id)
    c.agents.folders.attach(folder.id, agent_id=id)
    c.folders.agents.list(folder.id)
    c.agents.folders.list(id)
    c.agents.files.list(id)
    c.agents.files.close(file.id, agent_id=id)
    c.agents.files.open(file.id, agent_id=id)
    c.agents.files.close_all(id)
    c.agents.folders.detach(folder.id, agent_id=id)
    c.folders.files.delete(file.id, folder_id=folder.id)
    c.folders.delete(folder.id)


def the_rest(c, id):
    c.health()
    c.models.list()
    c.models.embeddings.list()
    exported = c.agents.export_file(id)
    c.agents.delete(c.agents.import_file(file=exported.encode()).agent_ids[0])
    name = c.templates.create(type="agent", agent_id=id).name
    c.templates.update(name, agent_file_json=json.loads(exported))
    c.templates.save(name)
    c.templates.rollback(name, version="1")
    c.templates.agents.create(f"{name}:latest")
    c.templates.delete(name)
    policy = [{"type": "agent", "id": id, "access": ["read_agent"]}]
    token = c.access_tokens.create(hostname="http://localhost:3000", policy=policy).token
    c.access_tokens.list()
    c.access_tokens.delete(token, body={})
    relayed = {"messages": [{"role": "user", "content": "hi", "client_message_id": "1"}]}
    for call in (
        c.environments.list,
        lambda: c.environments.retrieve("device"),
        lambda: c.environments.send_message("connection", **relayed),
    ):
        with pytest.raises(APIStatusError) as refusal:
            call()
        assert refusal.value.status_code == 501


@pytest.mark.timeout(300)
def test_every_operation_answers_in_the_sdks_types(start_server):
    key = "the admin key for this test"
    server = start_server(env={"SCRUBJAY_API_KEY": key})
    strict = Strict(server.url, key)
    assert len(strict.uncalled) == 129
    agent = strict.client.agents.create(model=MODEL, tags=["t"], memory_blocks=[{"label": "human", "value": "Ada."}])
    for exercise in (agents_and_blocks, tools, turns, conversations, archives, folders, the_rest):
        exercise(strict.client, agent.id)
    assert not strict.faults, "\n".join(strict.faults)
    assert not strict.uncalled
    checker = ReplyChecker(server)
    for response in strict.responses:
        checker(response)
    assert not checker.faults, "\n".join(checker.faults)
