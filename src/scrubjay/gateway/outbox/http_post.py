"""POSTs to a user's URL."""

import msgspec

from scrubjay.domain.errors import Forbidden, Invalid
from scrubjay.domain.records import Json
from scrubjay.gateway.channels.adapter import SendError, failure_for, network_error, parse_retry_after
from scrubjay.models.public_addresses import public_connector
from scrubjay.tools.addresses import host_of


async def post_json(
    url: str, body: Json, key: str, *, timeout: float, public_only: bool, token: str | None = None
) -> int:
    """Returns a 2xx status or raises SendError, which names only the host: a webhook's path is often its secret.

    `key` is the same on a retry, so that the receiver can tell one. Redirects are not followed.
    """
    import aiohttp

    headers = {"Content-Type": "application/json", "Idempotency-Key": key}
    if token:
        headers["Authorization"] = f"Bearer {token}"
    try:
        host = host_of(url)
        connector = public_connector() if public_only else None
        async with (
            aiohttp.ClientSession(connector=connector, timeout=aiohttp.ClientTimeout(total=timeout)) as http,
            http.post(url, data=msgspec.json.encode(body), headers=headers, allow_redirects=False) as response,
        ):
            status, wait = response.status, parse_retry_after(response.headers.get("Retry-After"))
    except (Forbidden, Invalid) as error:
        raise SendError("refused", str(error)) from None
    except ValueError:
        raise SendError("refused", "The URL can't be used. It can't hold a password if there is a token too.") from None
    except (aiohttp.ClientError, TimeoutError) as error:
        raise network_error(host, error) from None
    if status >= 300:
        raise SendError(failure_for(status), f"{host} answered {status}.", wait, status)
    return status
