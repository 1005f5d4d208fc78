"""The SDK's `environments`, which only Letta's hosted service can offer."""

from scrubjay.api.routing import Call, Router
from scrubjay.domain.errors import NotSupported

router = Router("/v1/environments")

_REASON = (
    "Environments are a relay between devices in Letta's hosted service, and Scrubjay has none."
    " To run tools on another machine, send `client_tools` from there, or serve them over MCP."
)


@router.get()
async def list_environments(call: Call) -> None:
    """Always 501."""
    raise NotSupported(_REASON)


@router.get("/{device_id}")
async def retrieve_environment(call: Call, device_id: str) -> None:
    """Always 501."""
    raise NotSupported(_REASON)


@router.post("/{connection_id}/messages")
async def send_to_environment(call: Call, connection_id: str) -> None:
    """Always 501."""
    raise NotSupported(_REASON)
