"""Reading a multipart form that holds one file."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import NamedTuple

from starlette.datastructures import UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import Request

from scrubjay.domain.errors import Invalid, Malformed
from scrubjay.domain.text import clean


class FormContent(NamedTuple):
    file: UploadFile | None
    fields: dict[str, str]  # without the empty ones


@asynccontextmanager
async def read_form(request: Request) -> AsyncIterator[FormContent]:
    """The file is spooled to disk, and can be read until the block ends."""
    try:
        form = await request.form(max_files=1, max_fields=20)
    except (HTTPException, ValueError, LookupError) as error:
        raise Malformed(f"The multipart form can't be read: {error}") from None
    try:
        if "user_id" in form:
            raise Invalid("An upload can't be for one user. Leave user_id out of the form.")
        file = form.get("file")
        fields = {name: clean(value) for name, value in form.items() if isinstance(value, str) and value}
        yield FormContent(file if isinstance(file, UploadFile) else None, fields)
    finally:
        await form.close()
