"""One Agno agent with stored history, behind AgentOS. It runs in Agno's own environment: PORT MODEL_URL DATABASE."""

import sys

from agno.agent import Agent
from agno.db.sqlite import SqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS

port, model_url, database = sys.argv[1:]
agent = Agent(
    id="helper",
    instructions="Be brief and kind.",
    model=OpenAIChat(id="gpt-4o-mini", base_url=model_url, api_key="scripted"),
    db=SqliteDb(db_file=database),
    add_history_to_context=True,
    telemetry=False,
)
server = AgentOS(agents=[agent], telemetry=False)
server.serve(server.get_app(), host="127.0.0.1", port=int(port))
