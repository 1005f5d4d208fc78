"""Tools as the API shows them."""

from scrubjay.domain.records import Json
from scrubjay.domain.tools import Tool


def _requirement_json(requirement: str) -> Json:
    name, _, version = requirement.partition("==")
    return {"name": name, "version": version or None}


def tool_json(tool: Tool) -> Json:
    return {
        "id": tool.id,
        "name": tool.name,
        "description": tool.description,
        "tool_type": tool.tool_type,
        "source_type": tool.source_type,
        "source_code": tool.source_code,
        "json_schema": {"name": tool.name, "description": tool.description, "parameters": tool.parameters},
        "args_json_schema": tool.args_json_schema,
        "tags": tool.tags,
        "metadata_": tool.metadata,
        "return_char_limit": tool.return_char_limit,
        "pip_requirements": [_requirement_json(each) for each in tool.pip_requirements] or None,
        "npm_requirements": None,
        "default_requires_approval": tool.default_requires_approval,
        "enable_parallel_execution": tool.enable_parallel_execution,
        "idempotent": tool.idempotent,
        "created_by_id": None,
        "last_updated_by_id": None,
        "project_id": None,
    }
