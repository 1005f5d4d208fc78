"""A chat's session key says whose conversation it is, on every platform."""

import pytest

from scrubjay.domain.scopes import group_audience, is_direct_session
from scrubjay.gateway.platforms import PLATFORMS


@pytest.mark.parametrize("kind", PLATFORMS)
def test_a_groups_threads_share_its_audience(kind):
    chat, thread = ("!room:example.org:8448", "$event") if kind == "matrix" else ("5", "9")
    group = f"{kind}:group:{chat}"
    assert group_audience(f"{group}:thread:{thread}") == group_audience(group) == f"group:{group}"
    assert is_direct_session(f"{kind}:direct:41") and is_direct_session(f"{kind}:account:direct:41")
    assert group_audience(f"{kind}:direct:41") is None and not is_direct_session(f"{kind}:group:5")


def test_a_matrix_server_named_thread_is_part_of_the_rooms_id():
    assert group_audience("matrix:group:!room:thread:8448") == "group:matrix:group:!room:thread:8448"
