"""Whether a turn has the owner's rights."""

from scrubjay.domain.runs import ContextRequest


def is_for_owner(request: ContextRequest) -> bool:
    """With `dm_scope = "main"`, other people write in the owner's conversation too."""
    return not request.audience and (request.sender is None or request.sender.owner)
