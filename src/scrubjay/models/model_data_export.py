"""A script that prints the data of `genai-prices` as the JSON that `model_data` reads."""

import sys
from datetime import UTC, date, datetime, time
from typing import Any

import msgspec
from genai_prices import types
from genai_prices.data_snapshot import get_snapshot


def _rate(price: Any) -> list[Any]:
    if isinstance(price, types.TieredPrices):
        return [float(price.base), [[tier.start, float(tier.price)] for tier in price.tiers]]
    return [float(price)]


def _in_utc(value: time) -> time:
    return datetime.combine(date(2000, 1, 1), value, value.tzinfo or UTC).astimezone(UTC).time()


def _period(price: types.ConditionalPrice) -> dict[str, Any]:
    rates = {key: _rate(value) for key, value in vars(price.prices).items() if value is not None and key[0] != "_"}
    match price.constraint:
        case types.StartDateConstraint(start):
            return {"rates": rates, "start_date": start}
        case types.TimeOfDateConstraint(start_time, end_time):
            return {"rates": rates, "hours": [_in_utc(start_time), _in_utc(end_time)]}
    return {"rates": rates}


def _model(provider: str, model: types.ModelInfo) -> dict[str, Any]:
    prices = model.prices if isinstance(model.prices, list) else [types.ConditionalPrice(prices=model.prices)]
    periods = [_period(price) for price in prices] or [{"rates": {}}]
    return {
        "provider": provider,
        "id": model.id,
        "match": model.match,
        "prices": periods,
        "window": model.context_window,
    }


def _service(provider: types.Provider) -> dict[str, Any]:
    return {
        "api_pattern": provider.api_pattern,
        "model_match": provider.model_match,
        "fallbacks": provider.fallback_model_providers or (),
        "models": [_model(provider.id, model) for model in provider.models],
        "windows": {model.id.lower(): model.context_window for model in provider.models if model.context_window},
    }


if __name__ == "__main__":
    sys.stdout.buffer.write(msgspec.json.encode({each.id: _service(each) for each in get_snapshot().providers}))
