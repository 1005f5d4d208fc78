"""Shows the reminders that come due while the prompt waits."""

import asyncio
from collections import deque
from collections.abc import Callable

from prompt_toolkit.application import run_in_terminal

from scrubjay.cli.terminal.session import Session
from scrubjay.domain.errors import ScrubjayError

_MIN_PAUSE, _RETRY_PAUSE, _MAX_PAUSE = 1, 5, 60
_TIMEOUT = 3  # the prompt can't return before a request has


class ReminderWatch:
    def __init__(self, session: Session, show: Callable[[str], None]) -> None:
        self._session, self._show = session, show
        self._collected: deque[str] = deque()  # the server has handed them over, so they must be shown

    async def run(self) -> None:
        while not self._session.is_letta:
            pause = await asyncio.to_thread(self._collect)
            if self._collected:
                await run_in_terminal(self.show)
            await asyncio.sleep(min(max(pause, _MIN_PAUSE), _MAX_PAUSE))

    def show(self) -> None:
        while self._collected:
            self._show(self._collected.popleft())

    def _collect(self) -> float:
        """Returns the seconds until there may be more."""
        session = self._session
        try:
            found = session.client.with_timeout(_TIMEOUT).post(f"/v1/agents/{session.agent_id}/reminders/collect")
        except ScrubjayError:  # the user's next message will show what is wrong
            return _RETRY_PAUSE
        self._collected += (reminder["text"] for reminder in found["reminders"])
        return _MAX_PAUSE if found["next_in"] is None else float(found["next_in"])
