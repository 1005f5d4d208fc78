"""Takes known secret values out of an agent file."""

import re
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

import msgspec

from scrubjay.context.snapshot import ConfigSnapshot
from scrubjay.domain.agents import Agent
from scrubjay.domain.attachments import masked_bytes
from scrubjay.domain.masking import Named, SecretMask, is_secret_name, secrets_among, without_path
from scrubjay.domain.mcp import McpServer
from scrubjay.domain.records import Json
from scrubjay.store import project_secrets
from scrubjay.store.sql import Sql

# A secret may be a mere setting, such as a time zone or a model's name. Masking it in these would break the file.
_STRUCTURE = re.compile(
    r"(.+_)?(ids?|at|type|name|model|handle|embedding)|role|audience|scope|isolation|label|timezone|status|children|tools|required|digest"
)
_FREE_FORM = ("metadata", "metadata_", "args")  # whose keys are the user's own
_MIN_OPTION_LENGTH = 16  # `--sort-key name` holds no credential


def _credentials(server: McpServer) -> Iterator[Named]:
    if "{{" not in server.auth_token:
        yield "token", server.auth_token
    yield from secrets_among([*server.env.items(), *server.custom_headers.items(), ("", server.url)])
    yield from secrets_among(("", argument) for argument in server.args)
    words = [word for argument in server.args for word in argument.split("=", 1)]
    for option, value in pairwise(words):
        is_value = len(value) >= _MIN_OPTION_LENGTH and not value.startswith(("-", "/", "~", ".", "@"))
        if is_value and re.fullmatch(r"--[\w-]+|[A-Z_]+", option) and is_secret_name(option):
            yield option, value


def _masked(value: Any, mask: SecretMask, key: str = "", free: bool = False) -> Any:
    if isinstance(value, str):
        return value if not free and _STRUCTURE.fullmatch(key) else mask(value)
    if isinstance(value, list | tuple):
        return [_masked(item, mask, key, free) for item in value]
    if isinstance(value, dict):
        if key == "delivery" and not free and isinstance(value.get("to"), str):
            value = value | {"to": without_path(value["to"])}
        if key in ("file", "files") and not free and isinstance(value.get("data"), str):  # of a message, in base64
            value = value | {"data": b64encode(masked_bytes(b64decode(value["data"]), mask)).decode()}
        return {name: _masked(item, mask, name, free or name in _FREE_FORM) for name, item in value.items()}
    return value


async def secret_remover(
    snapshot: ConfigSnapshot, sql: Sql, agents: Iterable[Agent], servers: Iterable[McpServer]
) -> Callable[[Json], Json]:
    """It masks the secrets of these agents and MCP servers, of the project and of the server, in part of a file."""
    secrets = [*(await project_secrets.values(sql)).items()]
    secrets += [secret for agent in agents for secret in agent.secrets.items()]
    secrets += [secret for server in servers for secret in _credentials(server)]
    mask = snapshot.mask(sql, secrets)
    return lambda fields: _masked(msgspec.to_builtins(fields), mask)
