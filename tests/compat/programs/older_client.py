"""Calls the server with letta-client 0.1.324, and prints each call's result, or its error, as JSON.

Arguments: the server's address, a model's handle, and the command of an MCP server.
"""

import json
import sys
import time
import uuid

from letta_client import Letta, StdioServerConfig
from letta_client.core.api_error import ApiError

url, model, command, *args = sys.argv[1:]
client, name, results = Letta(base_url=url), f"n{uuid.uuid4().hex[:8]}", {}
EMBEDDING = "openai/text-embedding-3-small"


def call(label, function, *args, **kwargs):
    try:
        value = function(*args, **kwargs)
    except ApiError as error:
        results[label] = {"refused": error.status_code}
        return None
    results[label] = json.loads(json.dumps(value, default=lambda each: getattr(each, "__dict__", str(each))))
    return value


blocks = [{"label": "human", "value": "Ada"}]
agent = call("create", client.agents.create, name=name, model=model, embedding=EMBEDDING, memory_blocks=blocks).id
reply = call("send", client.agents.messages.create, agent, messages=[{"role": "user", "content": "SAY Hello."}])
edit = {"message_type": "assistant_message", "content": "Goodbye."}
call("edit message", client.agents.messages.modify, agent, reply.messages[-1].id, request=edit)
call("messages", client.agents.messages.list, agent)
passage = call("add passage", client.agents.passages.create, agent, text="Likes tea.")[0].id
body = {"additional_body_parameters": {"text": "Likes oolong."}}
call("edit passage", client.agents.passages.modify, agent, passage, request_options=body)
call("passages", client.agents.passages.list, agent)
call("search agents", client.agents.search, search=[{"field": "name", "operator": "eq", "value": name}])

source = call("create source", client.sources.create, name=name, embedding=EMBEDDING).id
file = call("upload", client.sources.files.upload, source, file=("tea.txt", b"Boil water.", "text/plain")).id
for _ in range(200):
    if call("file", client.sources.get_file_metadata, source, file).processing_status in ("completed", "error"):
        break
    time.sleep(0.05)
call("sources", client.sources.list)
call("count sources", client.sources.count)
call("source", client.sources.retrieve, source)
call("change source", client.sources.modify, source, description="Tea.")
call("source by name", client.sources.retrieve_by_name, name)
call("folder by name", client.folders.retrieve_by_name, name)
call("totals", client.folders.retrieve_metadata, include_detailed_per_source_metadata=True)
call("source passages", client.sources.passages.list, source)
call("folder passages", client.folders.passages.list, source)
call("files", client.sources.files.list, source)
call("attach source", client.agents.sources.attach, agent, source)
call("held sources", client.agents.sources.list, agent)
call("holders", client.sources.get_agents_for_source, source)
call("detach source", client.agents.sources.detach, agent, source)
call("delete file", client.sources.files.delete, source, file)
call("delete source", client.sources.delete, source)

run = call("send async", client.agents.messages.create_async, agent, messages=[{"role": "user", "content": "Hi."}]).id
call("jobs", client.jobs.list)
call("active jobs", client.jobs.list_active)
call("job", client.jobs.retrieve, run)
call("providers", client.providers.list)

server = StdioServerConfig(server_name=name, type="stdio", command=command, args=args)
call("try server", client.tools.test_mcp_server, request=server)
call("add server", client.tools.add_mcp_server, request=server)
call("servers", client.tools.list_mcp_servers)
call("server tools", client.tools.list_mcp_tools_by_server, name)
call("add tool", client.tools.add_mcp_tool, name, "add")
call("delete server", client.tools.delete_mcp_server, name)

group = call("create group", client.groups.create, agent_ids=[agent], description="Talks.").id
call("change group", client.groups.modify, group, manager_config={"manager_type": "round_robin", "max_turns": 3})
call("groups", client.groups.list, manager_type="round_robin")
call("delete group", client.groups.delete, group)
print(json.dumps(results))
