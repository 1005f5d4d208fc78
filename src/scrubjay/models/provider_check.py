"""Tries a provider's address and key before they are saved."""

import os
from collections.abc import Mapping
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from scrubjay.domain.errors import ModelError
from scrubjay.models.endpoints import find_endpoints
from scrubjay.models.json_cache import JsonCache
from scrubjay.models.listing import ListedModel
from scrubjay.models.model_data import ModelData
from scrubjay.models.providers import Provider
from scrubjay.models.remote import RemoteProvider
from scrubjay.models.transport import Transport


class ProviderCheck(Struct, frozen=True):
    ok: bool
    error: str | None = None
    models: tuple[str, ...] = ()  # the handles of its chat models
    default: str | None = None


async def check_provider(name: str, config: Provider, environ: Mapping[str, str]) -> ProviderCheck:
    """Costs no tokens. Raises ConfigError if the table itself is wrong."""
    endpoint = find_endpoints({name: replace(config, models=())}, environ)[name]
    transport = Transport()
    remote = RemoteProvider(endpoint, transport, JsonCache(Path(os.devnull), ListedModel), ModelData())
    try:
        if not (status := await remote.check()).ok:
            return ProviderCheck(False, status.error)
        handles = tuple(f"{name}/{model}" for model in await remote.names("chat"))
        return ProviderCheck(True, None, handles, await remote.default_model())
    except ModelError as error:
        return ProviderCheck(False, str(error))
    finally:
        remote.close()
        await transport.close()
