"""A chat's session key says whose conversation it is, on every platform."""

import pytest

from scrubjay.domain.scopes import group_audience, is_direct_session
from scrubjay.gateway.platforms import PLATFORMS


@pytest.mark.parametrize("kind", PLATFORMS)
def test_a_groups_threads_share_its_audience(kind):
    assert group_audience(f"{kind}:group:5:thread:9") == group_audience(f"{kind}:group:5") == f"group:{kind}:group:5"
    assert is_direct_session(f"{kind}:direct:41") and is_direct_session(f"{kind}:account:direct:41")
    assert group_audience(f"{kind}:direct:41") is None and not is_direct_session(f"{kind}:group:5")
