"""One process owns a SQLite file, because it takes over every unfinished run that it finds there."""

from pathlib import Path

from filelock import FileLock, Timeout

from scrubjay.domain.errors import ConfigError, StoreInUse
from scrubjay.domain.home import database_file


class FileOwnership:
    def __init__(self, path: Path) -> None:
        path = database_file(path).resolve()
        self._lock = FileLock(path.with_name(path.name + ".lock"), thread_local=False)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(timeout=0)
        except Timeout:
            raise StoreInUse(
                f"Another Scrubjay process is using {path}. Stop it (scrubjay stop), or choose another file with --db."
            ) from None
        except OSError as error:
            raise ConfigError(f"{path} can't be used as a database: {error.strerror}.") from error

    def release(self) -> None:
        self._lock.release()
