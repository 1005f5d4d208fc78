import pytest

import scrubjay
from tests.support.server import MODEL, environment, with_test_defaults


async def test_facts_from_python(tmp_path, model, monkeypatch):
    (tmp_path / "scrubjay.toml").write_text(with_test_defaults(""))
    for name, value in environment(tmp_path, model.url).items():
        monkeypatch.setenv(name, value)
    async with scrubjay.open(":memory:") as runtime:
        await runtime.create_agent("jay", model=MODEL, facts=True)
        ctx = await runtime.build_run_context("jay", user_id="ada")
        await runtime.run_agent_turn(ctx, "My city is Lisbon. My pet is Rex.")
        assert (await runtime.estimate_facts("jay"))["messages"] == 1
        assert (await runtime.extract_facts("jay"))["facts"] == 2

        city, pet = await runtime.facts("jay", user_id="ada")
        corrected = await runtime.correct_fact(city.id, "Lives in Porto.")
        await runtime.delete_fact(pet.id)
        assert await runtime.facts("jay", user_id="ada", include_superseded=True) == [corrected]
        assert corrected.text == "Lives in Porto." and await runtime.facts("jay") == []
        with pytest.raises(scrubjay.ScrubjayError, match="not found"):
            await runtime.delete_fact(pet.id)
