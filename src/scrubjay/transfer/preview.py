"""Describes what an import would make."""

from scrubjay.store.agents import AGENTS
from scrubjay.store.sql import Sql
from scrubjay.transfer.agent_file.reader import AgentFileReader
from scrubjay.transfer.options import ImportPreview, PreviewedAgent


async def preview_of(sql: Sql, read: AgentFileReader) -> ImportPreview:
    bundle = read.bundle
    agents = [member.agent for member in bundle.agents]
    histories = [history for history in bundle.histories if history.messages]
    return ImportPreview(
        agents=[PreviewedAgent(each.name, each.model, bool(await AGENTS.named(sql, each.name))) for each in agents],
        blocks=list(dict.fromkeys(block.label for block in bundle.blocks if not (block.scope_id or block.hidden))),
        tools=[tool.name for tool in bundle.tools if tool.source_code],
        mcp_servers=[server.name for server in bundle.mcp_servers],
        folders=[folder.name for folder in bundle.folders],
        files=len(bundle.files),
        conversations=len(histories),
        messages=sum(message.role != "system" for history in histories for message in history.messages),
        passages=len(bundle.passages),
        facts=len(bundle.facts),
        users=len(bundle.users),
        missing_models=list(dict.fromkeys(read.missing_models)),
        risks=list(dict.fromkeys(read.risks)),
    )
