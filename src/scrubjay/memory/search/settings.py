"""The `[search]` table of scrubjay.toml."""

from typing import Annotated

from msgspec import Meta

from scrubjay.domain.records import Value

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"


class SearchSettings(Value, frozen=True):
    local_embedder: bool = True
    local_model: Annotated[str, Meta(min_length=1)] = DEFAULT_MODEL  # a Hugging Face repository, or a folder
    max_upload_mb: Annotated[int, Meta(ge=1, le=500)] = 25
