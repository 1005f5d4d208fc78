"""Log lines on stderr, as text or as JSON. A call adds fields with `extra={"fields": {...}}`."""

import json
import logging
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TextIO

from scrubjay.config.telemetry import TelemetrySettings
from scrubjay.domain.log_context import current_mask, current_run
from scrubjay.domain.records import Json
from scrubjay.domain.runs import Run

LOG_BYTES = 5 << 20


def run_fields(run: Run) -> Json:
    return {
        "run_id": run.id,
        "agent_id": run.agent_id,
        "conversation_id": run.conversation_id,
        "project": run.request.project,
    }


class _Masking(logging.Formatter):
    def __init__(self, mask: Callable[[str], str]) -> None:
        super().__init__()
        self._mask = mask

    def masked(self, text: str) -> str:
        return self._mask(current_mask.get()(text))


class _Json(_Masking):
    def format(self, record: logging.LogRecord) -> str:
        run = current_run.get()
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "pid": record.process,
            "message": self.masked(record.getMessage()),
            **(run_fields(run) if run else {}),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["exception"] = self.masked(self.formatException(record.exc_info))
        return json.dumps(line, default=str)


class _Text(_Masking):
    def format(self, record: logging.LogRecord) -> str:
        return self.masked(super().format(record))

    def formatMessage(self, record: logging.LogRecord) -> str:
        run = current_run.get()
        fields = {**({"run_id": run.id} if run else {}), **getattr(record, "fields", {})}
        line = " ".join([record.message, *(f"{name}={value}" for name, value in fields.items() if value is not None)])
        # Text from outside must neither forge a line nor drive the terminal.
        line = line if line.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
        return f"{self.formatTime(record)} {record.levelname} {line}"


class _Bounded(logging.StreamHandler[TextIO]):
    """If stderr is the given file, empties it into a copy when it is full. Other processes hold it open too."""

    def __init__(self, path: Path) -> None:
        super().__init__()
        self._path = path

    def emit(self, record: logging.LogRecord) -> None:
        with suppress(OSError):
            written = os.fstat(self.stream.fileno())
            if written.st_size > LOG_BYTES and os.path.samestat(written, self._path.stat()):
                shutil.copy(self._path, f"{self._path}.1")
                os.truncate(self._path, 0)
        super().emit(record)


def configure_logs(settings: TelemetrySettings, mask: Callable[[str], str], home: Path) -> None:
    handler = _Bounded(home / "server.log")
    handler.setFormatter(_Json(mask) if settings.log_format == "json" else _Text(mask))
    level = logging.getLevelNamesMapping()[settings.log_level.upper()]
    # Libraries stay at warnings: some of them log URLs and headers, keys and all, below that.
    logging.basicConfig(level=max(level, logging.WARNING), handlers=[handler], force=True)
    logging.getLogger("scrubjay").setLevel(level)
    logging.captureWarnings(True)
