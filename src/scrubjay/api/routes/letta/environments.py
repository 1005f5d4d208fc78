"""The SDK's `environments`, which only Letta's hosted service can offer."""

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotSupported

router = Router("/v1/environments")


@router.get()
@router.get("/{device_id}")
@router.post("/{connection_id}/messages")
async def environments(call: Call) -> None:
    """Always 501."""
    raise NotSupported(
        "Environments are a relay between devices in Letta's hosted service, and Scrubjay has none."
        " To run tools on another machine, send `client_tools` from there, or serve them over MCP."
    )
