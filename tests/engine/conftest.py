import uuid

import pytest

from tests.support.histories import TOUCH


@pytest.fixture
def new_touch(client, model):
    """Makes a tool that counts its runs, on the common server or another. Returns its name."""

    def make(on=None, **fields):
        source = TOUCH.format(name=f"touch_{uuid.uuid4().hex[:8]}", url=model.url)
        return (on or client).tools.create(source_code=source, extra_body=fields).name

    return make
