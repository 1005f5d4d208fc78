"""Sends the messages that the user types during a turn, without holding up the keyboard."""

import threading
from collections import deque
from contextlib import suppress

from scrubjay.cli.client import Json
from scrubjay.cli.terminal.session import Session
from scrubjay.cli.terminal.turn import Turn
from scrubjay.domain.errors import ScrubjayError

_TIMEOUT = 10


class Steering:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._sent: deque[tuple[Json, threading.Thread]] = deque()

    def send(self, turn: Turn, content: str | list[Json]) -> None:
        request, earlier = turn.steering_request(content), [thread for _, thread in self._sent]
        thread = threading.Thread(target=self._post, args=(turn, request, earlier), daemon=True)
        self._sent.append((request, thread))
        thread.start()

    def take(self) -> Json | None:
        """The oldest request whose run the chat has yet to follow."""
        if not self._sent:
            return None
        request, thread = self._sent.popleft()
        thread.join()
        return request

    def _post(self, turn: Turn, request: Json, earlier: list[threading.Thread]) -> None:
        turn.accepted.wait()  # messages must arrive in the order in which they were typed
        for thread in earlier:
            thread.join()
        with suppress(ScrubjayError):  # following it sends it again, and shows the error
            next(
                iter(self._session.client.with_timeout(_TIMEOUT).stream(f"{self._session.path}/messages", request)),
                None,
            )
