from tests.engine.test_stop_and_retry import cancel, streaming
from tests.support.waiting import wait_for


def test_a_reply_that_is_stopped_from_the_other_node_keeps_its_text(pair, model, agent_on, said):
    one, two = pair
    agent = agent_on(one)
    with streaming(one.http, agent, "STALL So far", "So far"):
        cancel(two.http, agent)
    wait_for(lambda: said(two, agent) == ["STALL So far", "So far"])
