"""Turns what a caller writes for a model into its `provider/model` handle."""

from scrubjay.context.snapshot import CurrentConfig
from scrubjay.models.catalog import Models


class ModelNames:
    def __init__(self, current: CurrentConfig, models: Models) -> None:
        self._current, self._models = current, models

    async def default_model(self) -> str | None:
        return self._current().default_model or await self._models.default_model()

    def handle(self, reference: str) -> str:
        """The handle that an alias or a bare name stands for."""
        snapshot = self._current()
        return snapshot.model_aliases.handle(reference, snapshot.default_model)

    def model_for(self, reference: str) -> str:
        """Like `handle`, for an override: raises Invalid unless the config allows the model."""
        return self._current().model_for(reference)
