"""The `[telemetry]` table of the config file."""

from collections.abc import Mapping
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from scrubjay.config.file import Config
from scrubjay.domain.errors import ConfigError
from scrubjay.domain.records import Value

_VARIABLES = {"log_format": "SCRUBJAY_LOG_FORMAT", "log_level": "SCRUBJAY_LOG_LEVEL"}


class TelemetrySettings(Value, frozen=True, forbid_unknown_fields=True):
    log_format: Literal["text", "json"] = "text"
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    log_requests: bool = False
    log_runs: bool = False  # those that fail are logged anyway
    traces_url: Annotated[str, Meta(pattern="^https?://[^/]")] | None = None  # of an OTLP/HTTP collector
    traces_sample: Annotated[float, Meta(ge=0, le=1)] = 1.0
    service_name: str = "scrubjay"


def telemetry_settings(config: Config, environ: Mapping[str, str]) -> TelemetrySettings:
    settings = config.section("telemetry", TelemetrySettings, TelemetrySettings())
    for name, variable in _VARIABLES.items():
        if given := environ.get(variable, "").strip().lower():
            try:
                settings = msgspec.convert({**msgspec.structs.asdict(settings), name: given}, TelemetrySettings)
            except msgspec.ValidationError:
                choices = ", ".join(TelemetrySettings.__annotations__[name].__args__)
                raise ConfigError(f"{variable} is one of {choices}, not {given!r}.") from None
    return settings
