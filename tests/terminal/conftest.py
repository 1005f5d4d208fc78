import pytest

from tests.support.terminal import User


@pytest.fixture
def user(tmp_path, server, model):
    """Someone with a home and a folder of their own, on the common server."""
    with User(tmp_path, SCRUBJAY_URL=server.url) as user:
        yield user
