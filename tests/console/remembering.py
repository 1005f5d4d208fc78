"""Agents with facts, for the tests of the memory views."""

from tests.support import facts


def learn(scene, agent, *texts, **named):
    """Says each text, and has its facts extracted. `named` may have a user_id."""
    scene.model.answer = facts.answer
    for text in texts:
        scene.post(f"/agents/{agent}/messages", input=text, **named)
        scene.post(f"/agents/{agent}/facts/extract", **named)


def row(scope, text):
    return scope.get_by_role("listitem").filter(has_text=text)
