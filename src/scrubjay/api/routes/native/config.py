"""The config that is in force, and applying a saved one at once."""

from scrubjay.api.routing import Call, Router
from scrubjay.context.known_secrets import key_fingerprints
from scrubjay.context.missing_setup import agents_without_search_key
from scrubjay.domain.records import Json

router = Router()


@router.get("/v1/config/status", admin=True)
async def status(call: Call, checks: bool = False) -> Json:
    """Whether the saved config is in force, why not, and which of its keys wait for a restart."""
    node = call.node
    config, problem, reading = node.config, node.watcher.problem, node.watcher.is_behind
    return {
        "path": str(config.file.path),
        "applied_at": config.read_at,
        "exists": config.gateway.from_file,
        "reading": reading,
        "in_force": not (problem or reading),
        "problem": problem and config.snapshot.known_secrets(problem),
        "needs_restart": node.needs_restart,
        "default_agent": config.snapshot.default_agent,
        "agents": config.snapshot.ids,
        **({"checks": await _checks(call)} if checks else {}),
    }


async def _checks(call: Call) -> Json:
    """For `scrubjay doctor`: a fingerprint of each key in use, and agents whose `web_search` has nothing to search."""
    node, config = call.node, call.node.config
    can_search = config.tools.exa_key or config.tools.web.searxng_url
    lacking = [] if can_search else await agents_without_search_key(node.store, config.snapshot, node.contexts)
    return {
        "keys": key_fingerprints(config.file, config.environ),
        "stored_keys": sorted(config.keys),
        "web_search_not_set_up": lacking,
        "web_search_key": config.tools.web.exa_api_key_env,
    }


@router.post("/v1/config/reload", admin=True)
async def reload(call: Call) -> Json:
    """Applies the saved config now. If it is wrong, this answers 400 and the last good one stays in force."""
    await call.node.watcher.reload()
    return await status(call)
