"""The config that is in force, and applying a saved one at once."""

from scrubjay.api.routing import Call, Router
from scrubjay.context.known_secrets import key_fingerprints
from scrubjay.domain.records import Json

router = Router()


@router.get("/v1/config/status", admin=True)
async def status(call: Call) -> Json:
    """Whether the saved config is in force, why not, and which of its keys wait for a restart."""
    node = call.node
    config, problem = node.config, node.watcher.problem
    return {
        "path": str(config.file.path),
        "applied_at": config.read_at,
        "in_force": not (problem or node.watcher.is_behind),
        "problem": problem and config.snapshot.known_secrets(problem),
        "needs_restart": node.needs_restart,
        "default_agent": config.snapshot.default_agent,
        "web_search": bool(config.tools.exa_key or config.tools.web.searxng_url),
        "keys": key_fingerprints(config.file, config.environ),
    }


@router.post("/v1/config/reload", admin=True)
async def reload(call: Call) -> Json:
    """Applies the saved config now. If it is wrong, this answers 400 and the last good one stays in force."""
    await call.node.watcher.reload()
    return await status(call)
