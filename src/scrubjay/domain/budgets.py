"""Limits on spending, and the days and months in UTC that they hold for."""

from collections.abc import Iterator
from datetime import UTC, date, datetime, time, timedelta
from typing import Annotated, Literal

from msgspec import Meta

from scrubjay.domain.errors import Invalid, ScrubjayError
from scrubjay.domain.records import Value
from scrubjay.domain.text import dollars

Dollars = Annotated[float, Meta(ge=0, le=1e9)]
BudgetKind = Literal["agent", "user", "key"]
Period = Literal["daily", "monthly"]


class Budget(Value, frozen=True, forbid_unknown_fields=True):
    daily_usd: Dollars | None = None
    monthly_usd: Dollars | None = None

    def __bool__(self) -> bool:
        return self.daily_usd is not None or self.monthly_usd is not None

    def limits(self, kind: BudgetKind, today: date) -> Iterator["Limit"]:
        if self.daily_usd is not None:
            yield Limit(kind, "daily", self.daily_usd, _midnight(today + timedelta(days=1)))
        if self.monthly_usd is not None:
            next_month = (today.replace(day=1) + timedelta(days=31)).replace(day=1)
            yield Limit(kind, "monthly", self.monthly_usd, _midnight(next_month))


class Limit(Value, frozen=True):
    """One period of a budget."""

    kind: BudgetKind
    period: Period
    limit_usd: float
    resets_at: datetime

    def spent_notice(self, whose: str = "") -> str:
        """Without `whose`, it names nobody, so whoever was refused may read it."""
        whose = whose or f"this {self.kind}"
        amount, reset = dollars(self.limit_usd), f"{self.resets_at:%Y-%m-%d %H:%M} UTC"
        return f"The {self.period} budget of {amount} for {whose} is spent. It resets at {reset}."


class Unpriced(Invalid):
    """A budget applies, and a model's price is not known."""


class OverBudget(ScrubjayError):
    """A budget is spent (402)."""

    def __init__(self, limit: Limit) -> None:
        super().__init__(limit.spent_notice())
        self.limit = limit


def _midnight(day: date) -> datetime:
    return datetime.combine(day, time(), UTC)
