"""A client of the stream of changes."""

import json
from contextlib import contextmanager

ACCEPT = {"accept": "text/event-stream"}


class Listener:
    def __init__(self, response):
        self.events = (json.loads(line[5:])["changes"] for line in response.iter_lines() if line)
        self.first, self.heard = next(self.events), []

    def until(self, **wanted):
        """Reads on until a change has these fields. Returns all that came since the last call."""
        start = len(self.heard)
        while not any(wanted.items() <= change.items() for change in self.heard[start:]):
            event = next(self.events)
            assert event, f"only a heartbeat came, and no {wanted} among {self.heard[start:]}"
            self.heard += event
        return self.heard[start:]


@contextmanager
def listening(http, **headers):
    with http.stream("GET", "/v1/changes", headers=ACCEPT | headers) as response:
        yield Listener(response.raise_for_status())
