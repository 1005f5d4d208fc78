"""The SDK's `environments`, which only Letta's hosted service can offer."""

from typing import NoReturn

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotSupported

router = Router("/v1/environments")


@router.get(name="list_environments")
@router.get("/{device_id}", name="retrieve_environment")
@router.post("/{connection_id}/messages", name="send_to_environment")
async def environments(call: Call) -> NoReturn:
    """Always 501."""
    raise NotSupported(
        "Environments are a relay between devices in Letta's hosted service, and Scrubjay has none."
        " To run tools on another machine, send `client_tools` from there, or serve them over MCP."
    )
