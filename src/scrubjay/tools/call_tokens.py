"""The token with which one call of a Python tool reaches the API.

A token is a file in the home folder, named by the token's hash, which the process that runs the call keeps locked. So
every worker can check it without the store, and it ends with the call even if that process is killed.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO

import msgspec

from scrubjay.domain.errors import Invalid
from scrubjay.domain.keys import digest_of, new_secret
from scrubjay.domain.records import Value
from scrubjay.domain.scopes import Scope
from scrubjay.tools.runnable import Invocation
from scrubjay.tools.settings import ToolSettings

CALL_TOKEN_PREFIX = "sjc_"


class CallClaims(Value, frozen=True):
    project: str
    agent_id: str
    scope: Scope
    run_id: str | None = None  # None when a client runs the tool directly


def _is_locked(file: IO[bytes]) -> bool:
    import fcntl

    try:
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


class CallTokens:
    def __init__(self, home: Path) -> None:
        self._folder = home.absolute() / "tool-tokens"
        self._swept = False

    @contextmanager
    def environment(self, call: Invocation, settings: ToolSettings) -> Iterator[dict[str, str]]:
        """The variables that Letta's SDK reads. A tool that is given a key gets neither: it may be another server's."""
        given = {**settings.sandbox.env, **call.env}
        if not call.agent or not settings.api_url or "LETTA_API_KEY" in given or os.name != "posix":
            yield {}
            return
        claims = CallClaims(call.store.project, call.agent.id, call.scope, call.run.id if call.run else None)
        with self._issue(claims) as token:
            yield {"LETTA_API_KEY": token, "LETTA_BASE_URL": given.get("LETTA_BASE_URL", settings.api_url)}

    @contextmanager
    def _issue(self, claims: CallClaims) -> Iterator[str]:
        import fcntl

        token = new_secret(CALL_TOKEN_PREFIX)
        path = self._folder / digest_of(token)
        with ExitStack() as cleanup:
            try:
                self._prepare()
                file = cleanup.enter_context(path.open("xb", buffering=0))
                cleanup.callback(path.unlink, missing_ok=True)
                fcntl.flock(file, fcntl.LOCK_EX)
                file.write(msgspec.json.encode(claims))
            except OSError as error:
                raise Invalid(f"The tool's token can't be written in the home folder: {error.strerror}.") from None
            yield token

    def claims(self, token: str) -> CallClaims | None:
        """None unless the token's call is running."""
        with suppress(OSError), (self._folder / digest_of(token)).open("rb", buffering=0) as file:
            if _is_locked(file):
                return msgspec.json.decode(file.read(), type=CallClaims)
        return None

    def _prepare(self) -> None:
        """The first call removes the files that a killed server left. An empty one may be about to be locked."""
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if not self._swept:
            self._swept = True
            for path in self._folder.iterdir():
                with suppress(OSError), path.open("rb") as file:
                    if file.read(1) and not _is_locked(file):
                        path.unlink()
