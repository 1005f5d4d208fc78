"""Signs in to Azure, AWS and Google Cloud with their own libraries, for a provider that has no API key.

The libraries find and refresh the credentials. They block, so they are imported and called in a thread.
"""

import asyncio
import logging
import threading
from collections.abc import Callable
from typing import Any

from scrubjay.domain.errors import ModelError
from scrubjay.models.providers import Endpoint

Sign = Callable[[str, str, bytes | None], dict[str, str]]  # from a method, a URL and a body to the headers to add

_SIGN_IN_SECONDS = 30


def _azure(_: Endpoint) -> Sign:
    from azure.identity import DefaultAzureCredential, get_bearer_token_provider

    logging.getLogger("azure").setLevel(logging.ERROR)  # it logs each request, and each failure that it also raises
    token = get_bearer_token_provider(DefaultAzureCredential(), "https://cognitiveservices.azure.com/.default")
    return lambda *_: {"authorization": f"Bearer {token()}"}


def _bedrock(endpoint: Endpoint) -> Sign:
    from botocore.auth import SigV4Auth
    from botocore.awsrequest import AWSRequest
    from botocore.session import Session

    if (credentials := Session().get_credentials()) is None:
        raise LookupError("no AWS credentials were found")

    def sign(method: str, url: str, body: bytes | None) -> dict[str, str]:
        request = AWSRequest(method, url, data=body)
        SigV4Auth(credentials.get_frozen_credentials(), "bedrock", endpoint.config.region).add_auth(request)
        return dict(request.headers)

    return sign


def _vertex(_: Endpoint) -> Sign:
    import google.auth
    from google.auth.transport.requests import Request

    http = Request()
    credentials: Any = google.auth.default(["https://www.googleapis.com/auth/cloud-platform"], http)[0]

    def sign(*_: object) -> dict[str, str]:
        if not credentials.valid:
            credentials.refresh(http)
        headers: dict[str, str] = {}
        credentials.apply(headers)
        return headers

    return sign


_SIGNERS = {"azure": _azure, "bedrock": _bedrock, "vertex": _vertex}


class CloudCredentials:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._sign: Sign | None = None
        self._queue = asyncio.Lock()  # so that calls wait for a slow sign-in here, and not each in a thread
        self._lock = threading.Lock()  # the thread of a cancelled call may still be at work

    async def headers(self, method: str, url: str, body: bytes | None) -> dict[str, str]:
        endpoint = self._endpoint
        try:
            async with asyncio.timeout(_SIGN_IN_SECONDS), self._queue:
                return await asyncio.to_thread(self._signed, method, url, body)
        except ImportError:
            key = f"set {endpoint.dialect.key_env}, or " if endpoint.dialect.key_env else ""
            raise ModelError("auth", f"to sign in, {key}run `pip install 'scrubjay[{endpoint.kind}]'`") from None
        except Exception as error:  # each library, and each that it uses, has errors of its own
            reason = " ".join(str(error).split()) or type(error).__name__
            raise ModelError("auth", f"signing in to {endpoint.name} failed: {reason}") from None

    def _signed(self, method: str, url: str, body: bytes | None) -> dict[str, str]:
        with self._lock:
            self._sign = self._sign or _SIGNERS[self._endpoint.kind](self._endpoint)
            return self._sign(method, url, body)
