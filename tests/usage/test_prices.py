from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scrubjay.domain.budgets import Budget
from scrubjay.domain.prompts import Usage
from scrubjay.domain.text import dollars
from scrubjay.models.catalog import Models
from scrubjay.models.prices import FREE, Price, plausible
from scrubjay.models.providers import Provider

KEYS = {"OPENAI_API_KEY": "k", "ANTHROPIC_API_KEY": "k", "GEMINI_API_KEY": "k"}
counts = st.integers(0, 10**6)
usages = st.builds(Usage, st.integers(1, 10**6), counts, cost_usd=st.none() | counts.map(lambda n: n / 1e6))


def test_each_kind_of_token_has_its_own_price():
    usage = Usage(1_000_000, 100_000, cached_tokens=600_000, cache_write_tokens=300_000)
    assert Price(3, 15, cache_read=0.3, cache_write=3.75).cost(usage) == pytest.approx(0.3 + 0.18 + 1.125 + 1.5)
    assert Price(3, 15).cost(usage) == 4.5


async def test_listed_prices_are_those_of_the_package(tmp_path):
    import genai_prices

    models = Models({}, tmp_path, KEYS)
    services = {
        "openai/gpt-4o-mini": "openai",
        "anthropic/claude-sonnet-4-5": "anthropic",
        "gemini/gemini-2.5-pro": "google",
    }
    for handle, service in services.items():
        for prompt in (10_000, 400_000):  # the second is past the point where some prices rise
            written = 1000 if service == "anthropic" else 0
            theirs = genai_prices.Usage(
                input_tokens=prompt, output_tokens=700, cache_read_tokens=4000, cache_write_tokens=written
            )
            expected = genai_prices.calc_price(theirs, handle.partition("/")[2], provider_id=service).total_price
            cost = (await models.price(handle, prompt)).cost(Usage(prompt, 700, 4000, written))
            assert cost == pytest.approx(float(expected)), handle
    await models.close()


async def test_the_users_price_wins_and_only_this_machine_is_free(tmp_path):
    providers = {
        "openai": Provider(prices={"gpt-4o": Price(1, 2)}),
        "ollama": Provider(prices={"metered": Price(5)}),
        "far": Provider(kind="vllm", base_url="http://gpu.test:8000/v1"),
        "gateway": Provider(base_url="http://127.0.0.1:4000/v1"),
    }
    models = Models(providers, tmp_path, KEYS)
    expected = {
        "openai/gpt-4o": Price(1, 2),
        "ollama/metered": Price(5),
        "ollama/qwen3:8b": FREE,
        "local/smollm3-3b": FREE,
        **dict.fromkeys(("ollama/gpt-oss:120b-cloud", "far/qwen3", "gateway/mystery", "custom/gpt-4o", "nobody/x")),
    }
    assert {handle: await models.price(handle) for handle in expected} == expected
    assert (await models.price("gateway/gpt-4o-mini")).input > 0
    assert (await models.price("openai/text-embedding-3-small")).input > 0
    embedders = "text-embedding-3-small text-embedding-3-large openai/text-embedding-ada-002 embed-v4.0 mistral-embed"
    others = (
        "gemini-embedding-001 chatgpt-4o-latest codex-mini-latest ft:gpt-4o-mini-2024-07-18:me::x sonar-pro glm-4.6"
    )
    assert not [name for name in f"{embedders} {others}".split() if not await models.price(f"gateway/{name}")]
    assert await models.price("gateway/text-embedding-3-small") == await models.price("openai/text-embedding-3-small")
    await models.close()


@given(st.lists(usages, min_size=1, max_size=5))
def test_a_sum_has_a_cost_only_if_each_part_has(parts):
    total, costs = sum(parts, Usage()), [part.cost_usd for part in parts]
    assert total.prompt_tokens == sum(part.prompt_tokens for part in parts)
    assert total.cost_usd == (None if None in costs else pytest.approx(sum(costs)))


@given(st.builds(Usage, *[st.integers()] * 5))
def test_no_count_of_a_provider_pays_money_back_or_overflows(usage):
    assert 0 <= Price(100_000, 100_000, 100_000, 100_000).cost(plausible(usage)) * 1e9 < 2**63


@given(st.dates(max_value=datetime(9000, 1, 1).date()))
def test_budgets_reset_at_the_next_midnight_and_the_next_first(today):
    daily, monthly = (limit.resets_at for limit in Budget(1, 1).limits("agent", today))
    assert (daily.date() - today).days == 1 and daily.tzinfo == UTC
    assert monthly.day == 1 and (monthly.year - today.year) * 12 + monthly.month - today.month == 1


def test_amounts():
    assert [dollars(n) for n in (0, 0.5, 0.000123, 2, 1234.567)] == [
        "$0.00",
        "$0.50",
        "$0.000123",
        "$2.00",
        "$1,234.57",
    ]
