"""The ids that imported records get."""

from collections.abc import Iterable

from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import is_id, new_id


class IdMap:
    """Gives each of a file's ids a fresh one. With `keep`, they are a server's ids and stay as they are."""

    def __init__(self, keep: bool) -> None:
        self.keep = keep
        self._known: dict[tuple[str, str], str] = {}

    def declare(self, prefix: str, id: str, derived: str | None = None) -> str:
        """`derived` is the id that the record must have here."""
        if (prefix, id) in self._known:
            raise Invalid(f"The id {id[:50]} is used twice.")
        if derived:
            self._known[prefix, id] = derived
        return self.shared(prefix, id)

    def shared(self, prefix: str, id: str) -> str:
        """For an id that may have been declared before."""
        if (prefix, id) not in self._known:
            if not (is_id(prefix, id) if self.keep else id.startswith(f"{prefix}-")):
                form = f"{prefix}-{'UUID' if self.keep else 0}"
                raise Invalid(f"{id[:50]!r} is malformed: this id must have the form {form}.")
            self._known[prefix, id] = id if self.keep else new_id(prefix)
        return self._known[prefix, id]

    def of_file(self, id: str) -> str:
        """A fresh one even with `keep`. Messages that shared a file go on sharing it."""
        return self._known.setdefault(("attachment", id), new_id("attachment"))

    def find(self, prefix: str, id: str) -> str:
        if self.keep:  # an earlier request may have brought it
            return id
        if (prefix, id) not in self._known:
            raise Invalid(f"The agent file refers to {id[:50]}, and holds no {prefix} with that id.")
        return self._known[prefix, id]

    def all(self, prefix: str, ids: Iterable[str] | None) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.find(prefix, id) for id in ids or ()))
