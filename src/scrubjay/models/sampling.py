"""Which of a request's sampling settings a model would not be sent."""

from collections.abc import Iterable

from msgspec.structs import replace

from scrubjay.domain.messages import new_message
from scrubjay.domain.prompts import ModelInfo, ModelSettings, Prompt
from scrubjay.domain.records import Json
from scrubjay.models.protocols.exchange import PROTOCOLS
from scrubjay.models.providers import Dialect

_MESSAGES = (new_message("user", "?"),)


def unsent(model: ModelInfo, dialect: Dialect, settings: ModelSettings, names: Iterable[str]) -> list[str]:
    """Those without which the request is the same, so that the protocols alone say what they take."""

    def body(given: ModelSettings) -> Json:
        return PROTOCOLS[dialect.protocol].encode(model, Prompt("", _MESSAGES, settings=given), dialect, False)

    whole = body(settings)
    return [name for name in names if body(replace(settings, **{name: None})) == whole]
