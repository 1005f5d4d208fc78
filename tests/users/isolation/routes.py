"""Every route of the API, and what the test does with it. A route that is in no table here fails the test."""

AGENT, CONVERSATION = "/v1/agents/{agent_id}", "/v1/conversations/{conversation_id}"
BLOCK, RUN, STEP = "/v1/blocks/{block_id}", "/v1/runs/{run_id}", "/v1/steps/{step_id}"
BLOCKS, PASSAGES = f"{AGENT}/core-memory/blocks", f"{AGENT}/archival-memory"


def asks(*queries, body=None):
    return [(query, body) for query in queries or [""]]


def posts(*bodies):
    return [("", body) for body in bodies]


def tool_call(name, **arguments):
    """For MCP. An id in it has the request made with each of the others' agents."""
    return {
        "jsonrpc": "2.0",
        "id": "{run_id}",
        "method": "tools/call",
        "params": {"name": name, "arguments": arguments},
    }


OF_AGENT, IN_CONVERSATION = "agent_id={agent_id}", "conversation_id={conversation_id}"
HELLO, SEARCH = {"input": "{topics}"}, {"query": "{topics}", "limit": 100}
SPOKEN = ("user_message", "assistant_message")
AGENTS_SEARCH, ALL = SEARCH | {"agent_id": "{agent_id}"}, {"compaction_settings": {"mode": "all"}}
MODEL, RESPONSE = {"model": "{agent_id}"}, "/openai/v1/responses/{run_id}"
COMPLETION = MODEL | {"messages": [{"role": "user", "content": "{topics}"}]}

# The requests made of each route that can act for one audience, as a query and a body.
PROBED = {
    "GET /v1/agents": asks("include=agent.blocks"),
    f"GET {AGENT}": asks("", "include=agent.blocks"),
    f"PATCH {AGENT}": posts({"description": "Helps."}),
    f"GET {AGENT}/tools": asks(),
    f"POST {AGENT}/tools/{{tool_name}}/run": posts({"args": {"query": "{topics}"}}),
    f"POST {AGENT}/recompile": asks(),
    f"POST {AGENT}/system-prompt/recompile": asks(),
    f"GET {AGENT}/context": asks("", IN_CONVERSATION),
    f"GET {AGENT}/run-context": asks("", IN_CONVERSATION, "session_key=telegram:group:-100500"),
    f"POST {AGENT}/summarize": posts(ALL),
    f"PATCH {AGENT}/reset-messages": posts({}),
    f"POST {AGENT}/import-chats": posts({"conversations": [{"uuid": "1", "name": "Tea", "chat_messages": []}]}),
    f"GET {AGENT}/messages": asks("limit=200", IN_CONVERSATION, "before={message_id}", "user_id={user_id}"),
    f"POST {AGENT}/messages": posts(HELLO),
    f"POST {AGENT}/messages/stream": posts(HELLO),
    f"POST {AGENT}/messages/async": posts(HELLO),
    f"POST {AGENT}/messages/capture": posts({"request_messages": [], "response_dict": {"content": "{topics}"}}),
    f"PATCH {AGENT}/messages/{{message_id}}": posts(*({"message_type": kind, "content": "Tea."} for kind in SPOKEN)),
    f"POST {AGENT}/messages/cancel": posts({}, {"run_ids": ["{run_id}"]}),
    f"GET {AGENT}/core-memory": asks(),
    f"GET {BLOCKS}": asks("", "user_id={user_id}"),
    f"GET {BLOCKS}/{{block_label}}": asks(),
    f"PATCH {BLOCKS}/{{block_label}}": posts({}),
    f"GET {PASSAGES}": asks("limit=200", "after={memory_id}", "search=zq"),
    f"POST {PASSAGES}": posts({"text": "{topics}"}),
    f"GET {PASSAGES}/search": asks("query={query}&top_k=100"),
    f"PATCH {PASSAGES}/{{memory_id}}": posts({"metadata": {}}),
    f"DELETE {PASSAGES}/{{memory_id}}": asks(),
    f"GET {AGENT}/facts": asks("include_superseded=true", "after={fact_id}", "user_id={user_id}"),
    f"GET {AGENT}/facts/estimate": asks("history=true"),
    f"POST {AGENT}/facts/extract": posts({}),
    f"GET {AGENT}/facts/{{fact_id}}": asks(),
    f"PATCH {AGENT}/facts/{{fact_id}}": posts({"core": True}),
    f"DELETE {AGENT}/facts/{{fact_id}}": asks(),
    f"GET {AGENT}/schedule": asks(),
    f"GET {AGENT}/schedule/{{scheduled_message_id}}": asks(),
    f"DELETE {AGENT}/schedule/{{scheduled_message_id}}": asks(),
    f"POST {AGENT}/ai-sdk": posts(
        {"id": "{chat_id}", "message": {"role": "user", "parts": [{"type": "text", "text": "{topics}"}]}}
    ),
    f"GET {AGENT}/ai-sdk/{{chat_id}}": asks("", "user_id={user_id}"),
    f"GET {AGENT}/ai-sdk/{{chat_id}}/stream": asks(),
    f"POST {AGENT}/ai-sdk/{{chat_id}}/cancel": asks(),
    f"POST {AGENT}/ag-ui": posts({"threadId": "{chat_id}", "runId": "1"}),
    f"POST {AGENT}/ag-ui/{{thread_id}}/cancel": asks(),
    "POST /mcp": [
        ("agent={agent_id}", call)
        for call in (
            tool_call("recall", query="{topics}", limit=50),
            tool_call("read_blocks"),
            *(tool_call("forget", id=f"{{{kind}_id}}") for kind in ("memory", "message", "fact")),
        )
    ],
    "GET /v1/blocks": asks("", "show_hidden_blocks=true&value_search=zq"),
    "GET /v1/blocks/count": asks(),
    "GET /v1/attachments/{attachment_id}": asks(),
    f"GET {BLOCK}": asks(),
    f"PATCH {BLOCK}": posts({}),
    f"GET {BLOCK}/versions": asks(),
    f"GET {BLOCK}/versions/{{version}}": asks(),
    f"GET {BLOCK}/versions/{{version}}/diff": asks(),
    f"POST {BLOCK}/versions/{{version}}/restore": asks(),
    "GET /v1/conversations": asks("", OF_AGENT, f"{OF_AGENT}&summary_search=zq"),
    "POST /v1/conversations": asks(OF_AGENT, body={"isolated_block_labels": ["human"]}),
    f"GET {CONVERSATION}": asks(),
    f"PATCH {CONVERSATION}": posts({}),
    f"DELETE {CONVERSATION}": asks(),
    f"GET {CONVERSATION}/messages": asks(),
    f"POST {CONVERSATION}/messages": posts(HELLO),
    f"POST {CONVERSATION}/stream": posts({}, {"run_id": "{run_id}"}),
    f"POST {CONVERSATION}/cancel": asks(),
    f"POST {CONVERSATION}/compact": posts(ALL),
    f"POST {CONVERSATION}/fork": asks(),
    f"POST {CONVERSATION}/recompile": asks(),
    f"GET {CONVERSATION}/navigation": asks(),
    f"POST {CONVERSATION}/navigation": posts({"to": "specialist"}),
    "GET /v1/messages": asks("limit=200", IN_CONVERSATION),
    "GET /v1/messages/{message_id}": asks(),
    "POST /v1/messages/search": posts(
        SEARCH,
        AGENTS_SEARCH,
        AGENTS_SEARCH | {"include_handoffs": True},
        SEARCH | {"conversation_id": "{conversation_id}"},
    ),
    "POST /v1/passages/search": posts(SEARCH, AGENTS_SEARCH),
    "POST /v1/forget/search": posts({"agent_id": "{agent_id}", "query": "heron"}),
    "POST /v1/forget": posts({"id": "{message_id}"}, {"id": "{memory_id}"}, {"id": "{fact_id}"}),
    "GET /v1/runs": asks("", OF_AGENT, IN_CONVERSATION),
    "GET /v1/runs/active": asks(),
    **{f"GET {RUN}{part}": asks() for part in ("", "/messages", "/usage", "/metrics", "/trace", "/steps", "/recalled")},
    f"GET {RUN}/context": asks(),
    f"POST {RUN}/stream": posts({}),
    f"POST {RUN}/retry": asks(),
    f"DELETE {RUN}": asks(),
    "GET /v1/steps": asks("", OF_AGENT),
    **{f"GET {STEP}{part}": asks() for part in ("", "/messages", "/metrics", "/trace")},
    f"PATCH {STEP}/feedback": posts({"feedback": "positive"}),
    "GET /openai/v1/models": asks(),
    "GET /openai/v1/models/{model}": asks(),
    "POST /v1/chat/completions": posts(COMPLETION, COMPLETION | {"conversation_id": "{conversation_id}"}),
    "POST /openai/v1/chat/completions": posts(COMPLETION, COMPLETION | {"conversation_id": "{conversation_id}"}),
    "POST /openai/v1/responses": posts(
        HELLO | MODEL,
        HELLO | MODEL | {"previous_response_id": "{run_id}"},
        HELLO | MODEL | {"conversation": "{conversation_id}"},
    ),
    f"GET {RESPONSE}": asks("", "stream=true"),
    f"GET {RESPONSE}/input_items": asks(),
    f"POST {RESPONSE}/cancel": asks(),
    f"DELETE {RESPONSE}": asks(),
    "GET /v1/approvals": asks("", OF_AGENT),
    "GET /v1/usage": asks("group_by=user,agent", "user_id={user_id}"),
    "GET /v1/usage/budgets": asks(OF_AGENT),
    "GET /v1/schedules": asks("", OF_AGENT),
    "PATCH /v1/schedules/{schedule}": asks("tag={schedule_id}", body={"enabled": True}),
}
# These are the operator's, but a tool's token may call them in its agent's home scope.
TOOLS_ONLY = {
    "POST /v1/blocks": posts({"label": "spare", "value": ""}),
    f"PATCH {BLOCKS}/attach/{{block_id}}": asks(),
    f"PATCH {BLOCKS}/detach/{{block_id}}": asks(),
}
# What would destroy the caller's own markers, and whether an id can aim it at someone else's.
DESTRUCTIVE = {
    f"POST {AGENT}/summarize": False,
    f"PATCH {AGENT}/reset-messages": False,
    f"POST {BLOCK}/versions/{{version}}/restore": False,  # the id of the agent's block means the user's value
    f"POST {CONVERSATION}/compact": True,
    f"POST {CONVERSATION}/cancel": True,
    f"POST {RUN}/retry": True,
    f"POST {AGENT}/messages/cancel": True,
    f"PATCH {BLOCKS}/detach/{{block_id}}": True,
    f"POST {RESPONSE}/cancel": True,
    "POST /v1/forget": True,
    "POST /mcp": True,
    f"PATCH {AGENT}/messages/{{message_id}}": True,
    **{route: True for route in PROBED if route.startswith("DELETE")},
}
# The operator's ways to act for one audience. doors.py goes through them, and `World.set_up` makes the tokens.
DOORS = {
    *("POST /v1/messages/batches", "POST /v1/schedules", f"POST {AGENT}/schedule"),
    *("POST /hooks/agent", "POST /v1/hooks/agent", "POST /hooks/wake", "POST /v1/hooks/wake"),
    "POST /v1/client-side-access-tokens",
}
PUBLIC = {
    "GET ",
    "GET /console/login/{name}",
    "GET /console/{edition}/{name}",
    "GET /v1/health",
    "GET /v1/ready",
    "GET /openapi.json",
}

# The operator's alone, by reason. Each must refuse a user's token.
_OPERATORS = {
    "Configures the agents, which all users share.": """
        PATCH:/agents/{agent_id}/tools/attach/{tool_id} PATCH:/agents/{agent_id}/tools/detach/{tool_id}
        PATCH:/agents/{agent_id}/tools/approval/{tool_name} POST:/agents GET:/agents/count DELETE:/agents/{agent_id}
        POST|GET:/groups GET:/groups/count GET|PATCH|DELETE:/groups/{group_id} GET:/agents/{agent_id}/groups
        PATCH:/agents/{agent_id}/sleeptime POST|GET:/templates GET|PATCH|DELETE:/templates/{template_name}
        POST:/templates/{template_name}/rollback POST:/templates/{template_name}/save
        POST:/templates/{template_version}/rollout
        POST:/templates/{template_version}/agents GET|POST:/agents/{agent_id}/navigation
        DELETE:/agents/{agent_id}/navigation/{name} GET:/swarm GET|POST:/skills GET|DELETE:/skills/{name}
        GET:/agents/{agent_id}/deletion DELETE:/config/agents/{agent_id} POST:/models/providers/check
    """,
    "Manages blocks for everybody. A user's values are reached through the routes that take a user.": """
        POST:/blocks DELETE:/blocks/{block_id} GET:/blocks/{block_id}/agents
        PATCH:/agents/{agent_id}/core-memory/blocks/attach/{block_id}
        PATCH:/agents/{agent_id}/core-memory/blocks/detach/{block_id} GET:/tags
    """,
    "Manages the knowledge base, or an archive by its own id.": """
        POST|GET:/archives GET|PATCH|DELETE:/archives/{archive_id} PATCH:/agents/{agent_id}/archives/attach/{archive_id}
        PATCH:/agents/{agent_id}/archives/detach/{archive_id} POST|GET:/archives/{archive_id}/passages
        POST:/archives/{archive_id}/passages/batch DELETE:/archives/{archive_id}/passages/{passage_id}
        GET:/archives/{archive_id}/duplicates POST:/archives/{archive_id}/passages/merge
        GET:/archives/{archive_id}/merges POST:/archives/{archive_id}/passages/{passage_id}/unmerge
        POST:/folders/{folder_id}/upload GET:/folders/{folder_id}/files GET:/folders/{folder_id}/files/{file_id}
        DELETE:/folders/{folder_id}/{file_id} GET:/agents/{agent_id}/files PATCH:/agents/{agent_id}/files/{file_id}/open
        PATCH:/agents/{agent_id}/files/{file_id}/close PATCH:/agents/{agent_id}/files/close-all POST|GET:/folders
        GET:/folders/count GET|PATCH|DELETE:/folders/{folder_id} GET:/folders/{folder_id}/agents
        GET:/agents/{agent_id}/folders PATCH:/agents/{agent_id}/folders/attach/{folder_id}
        PATCH:/agents/{agent_id}/folders/detach/{folder_id}
    """,
    "Manages the project's tools, models and secrets.": """
        POST:/environments/{connection_id}/messages GET:/environments/{device_id} GET:/environments
        POST|GET:/mcp-servers GET|PATCH|DELETE:/mcp-servers/{mcp_server_id} PATCH:/mcp-servers/{mcp_server_id}/refresh
        POST|DELETE:/mcp-servers/{mcp_server_id}/login POST:/mcp-servers/{mcp_server_id}/login/callback
        GET:/mcp-servers/{mcp_server_id}/tools GET:/mcp-servers/{mcp_server_id}/tools/{tool_id}
        POST:/mcp-servers/{mcp_server_id}/tools/{tool_id}/run GET:/models GET:/models/embedding GET:/models/default
        GET:/models/providers GET|POST:/models/pull GET|PUT|POST:/tools GET:/tools/count POST:/tools/add-base-tools
        POST:/tools/run POST:/tools/generate-schema GET|PATCH|DELETE:/tools/{tool_id} GET:/secrets
        GET|PUT|DELETE:/secrets/{key}
    """,
    "Serves Letta's older clients, as a view of what is the operator's.": """
        POST|GET:/sources GET:/sources/count GET:/sources/metadata GET:/sources/name/{name}
        GET|PATCH|DELETE:/sources/{folder_id} GET:/sources/{folder_id}/agents GET:/sources/{folder_id}/passages
        POST:/sources/{folder_id}/upload GET:/sources/{folder_id}/files GET:/sources/{folder_id}/files/{file_id}
        DELETE:/sources/{folder_id}/{file_id} GET:/agents/{agent_id}/sources
        PATCH:/agents/{agent_id}/sources/attach/{folder_id} PATCH:/agents/{agent_id}/sources/detach/{folder_id}
        GET:/folders/name/{name} GET:/folders/metadata GET:/folders/{folder_id}/passages POST:/agents/search
        GET:/jobs GET:/jobs/active GET|DELETE:/jobs/{run_id} PATCH:/jobs/{run_id}/cancel POST|GET:/providers
        POST:/providers/check GET|PATCH|DELETE:/providers/{provider_id} POST:/providers/{provider_id}/check
        GET|PUT:/tools/mcp/servers POST:/tools/mcp/servers/test PATCH|DELETE:/tools/mcp/servers/{server_name}
        POST:/tools/mcp/servers/{server_name}/resync GET:/tools/mcp/servers/{server_name}/tools
        POST:/tools/mcp/servers/{server_name}/{tool_name}
        POST:/tools/mcp/servers/{server_name}/tools/{tool_name}/execute
    """,
    "Gives or takes away access.": """
        GET:/client-side-access-tokens DELETE:/client-side-access-tokens/{token} GET:/channels GET:/pairings
        POST:/pairings/approve DELETE:/pairings/{pairing_id} GET:/deliveries POST|GET:/keys PATCH|DELETE:/keys/{key_id}
        POST:/sign-in-codes POST:/console/sign-in POST:/console/sign-out
    """,
    "Covers many users at once.": """
        GET:/messages/batches GET:/messages/batches/{batch_id} GET:/messages/batches/{batch_id}/messages
        PATCH:/messages/batches/{batch_id}/cancel POST:/tools/search GET:/search/status POST:/forget/matches
        GET|POST:/agents/{agent_id}/export POST:/agents/import POST:/import GET:/metrics GET:/runs/stats
        GET|PATCH:/config GET:/config/status POST:/config/reload GET:/changes
        GET|DELETE:/schedules/{schedule} POST:/schedules/{schedule}/run GET:/schedules/{schedule}/runs
        GET:/schedule-runs GET:/schedule-runs/{firing_id} POST:/deliveries/{delivery_id}/retry
        GET:/usage/budgets/agents GET:/usage/budgets/keys
        POST:/agents/{agent_id}/reminders/collect
    """,
    "Keeps the operator's records of people.": """
        POST|PUT|GET:/identities GET:/identities/count GET|PATCH|DELETE:/identities/{identity_id}
        PUT:/identities/{identity_id}/properties GET:/identities/{identity_id}/agents
        GET:/identities/{identity_id}/blocks PATCH:/agents/{agent_id}/identities/attach/{identity_id}
        PATCH:/agents/{agent_id}/identities/detach/{identity_id}
        PATCH:/blocks/{block_id}/identities/attach/{identity_id}
        PATCH:/blocks/{block_id}/identities/detach/{identity_id} GET:/users GET|PATCH|DELETE:/users/{user_id}
        GET:/users/{user_id}/export
    """,
}
OPERATORS = {
    f"{method} {path if path.startswith(('/metrics', '/console/')) else '/v1' + path}"
    for routes in _OPERATORS.values()
    for methods, path in (each.split(":") for each in routes.split())
    for method in methods.split("|")
}
