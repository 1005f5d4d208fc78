"""How models are named, which of them an override may choose, and the order of fallbacks."""

from collections.abc import Iterable

from scrubjay.config.file import Config
from scrubjay.config.validation import unknown
from scrubjay.context.policy import is_listed
from scrubjay.context.profile import Name
from scrubjay.domain.errors import Invalid
from scrubjay.domain.records import Value


class ModelsSection(Value, frozen=True):
    aliases: dict[str, Name] = {}
    allow: tuple[Name, ...] = ()


class ModelAliases:
    """The `[models]` section: aliases, and the models that an override may choose."""

    def __init__(self, config: Config) -> None:
        section = config.section("models", ModelsSection, ModelsSection())
        for alias, handle in section.aliases.items():
            if "/" in alias or not _is_handle(handle):
                raise config.error(("models", "aliases", alias), 'write an alias as word = "provider/model".')
        self._aliases = {alias.lower(): handle for alias, handle in section.aliases.items()}
        self._allowed = tuple(self._aliases.get(name.lower(), name) for name in section.allow)
        for index, name in enumerate(self._allowed):
            if "/" not in name and name != "*":
                raise config.error(("models", "allow", index), 'expected an alias, "provider/model" or "provider/*".')

    def handle(self, reference: str, beside: str | None = None) -> str:
        """A bare word is an alias, or else a model of the same provider as the handle `beside`."""
        reference = reference.strip()
        if _is_handle(reference):
            return reference
        if alias := self._aliases.get(reference.lower()):
            return alias
        if beside and reference and "/" not in reference:
            return f"{beside.partition('/')[0]}/{reference}"
        hint = f" As an alias: {unknown('alias', reference, self._aliases)}" if self._aliases else ""
        raise Invalid(f"{reference!r} names no model: write it as provider/model.{hint}")

    def check(self, handle: str, exempt: Iterable[str | None] = ()) -> None:
        if self._allowed and handle not in exempt and not is_listed(handle, self._allowed):
            raise Invalid(f"The model {handle} is not allowed. Choose one of: {', '.join(self._allowed)}.")


def fallbacks_after(chosen: str, primary: str | None, listed: Iterable[str], own: bool) -> tuple[str, ...]:
    """The agent's own list is the whole chain. An inherited one is followed by the agent's usual model."""
    chain = [*listed] if own or primary is None else [*listed, primary]
    return tuple(model for model in dict.fromkeys(chain) if model != chosen)


def _is_handle(reference: str) -> bool:
    provider, _, name = reference.partition("/")
    return bool(provider and name)
