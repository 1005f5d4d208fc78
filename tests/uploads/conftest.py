import pytest

from scrubjay.memory.files import formats


@pytest.fixture(scope="session")
def read():
    """What the child process runs, with a limit of 1 MB."""

    def run(raw, name="", media_type=None):
        return formats.read(raw.encode() if isinstance(raw, str) else raw, name, media_type, None, max_chars=1 << 20)

    return run
