"""Figures: named whole numbers that add up, kept per day. Money is in billionths of a dollar, time in milliseconds."""

from collections import Counter
from collections.abc import Iterable, Mapping
from datetime import datetime
from decimal import ROUND_HALF_EVEN, Decimal
from typing import Any
from zoneinfo import ZoneInfo

from runs.rules.assessing import Assessment
from runs.rules.receipts import History, Receipt
from runs.rules.verdicts import COMPLETE

Figures = dict[str, int]
Days = dict[str, Figures]

ALL_TIME = "all"
USAGE = ("model_calls", "input_tokens", "cached_tokens", "output_tokens", "cost", "unpriced_calls")
"""These are also kept per model, under `figure|model`."""


def to_billionths(dollars: Decimal) -> int:
    return int(dollars.scaleb(9).to_integral_value(ROUND_HALF_EVEN))


def to_dollars(billionths: int) -> Decimal:
    return Decimal(format(Decimal(billionths).scaleb(-9).normalize(), "f"))


def day_of(moment: datetime, zone: str) -> str:
    return moment.astimezone(ZoneInfo(zone)).date().isoformat()


def add(into: Figures, figures: Mapping[str, int], sign: int = 1) -> None:
    for name, value in figures.items():
        into[name] = into.get(name, 0) + sign * value
        if not into[name]:
            del into[name]


def add_days(into: Days, days: Mapping[str, Mapping[str, int]], sign: int = 1) -> None:
    for day, figures in days.items():
        add(into.setdefault(day, {}), figures, sign)
        if not into[day]:
            del into[day]


def summed(many: Iterable[Mapping[str, int]]) -> Figures:
    total: Figures = {}
    for figures in many:
        add(total, figures)
    return total


def cost_of(figures: Mapping[str, int]) -> Decimal | None:
    """None when no call has a price: unpriced is not free."""
    priced = figures.get("model_calls", 0) > figures.get("unpriced_calls", 0)
    return to_dollars(figures.get("cost", 0)) if priced else None


def totals_of(figures: Mapping[str, int]) -> dict[str, Any]:
    counts = {name: figures.get(name, 0) for name in (*USAGE, "tool_calls", "retries")}
    return {**counts, "cost": cost_of(figures), "review_seconds": figures.get("review_time", 0) / 1000}


def by_model(figures: Mapping[str, int]) -> dict[str, Figures]:
    models: dict[str, Figures] = {}
    for name, value in figures.items():
        figure, bar, model = name.partition("|")
        if bar:
            models.setdefault(model, {})[figure] = value
    return models


def outcome_figures(
    history: History,
    assessment: Assessment,
    reassigned_at: datetime | None,
    reported_calls: Mapping[str, int],
    claims_aside: Days,
    zone: str,
) -> Days:
    """What a run adds to the measures, beside its usage, each on the day that it happened."""
    days: Days = {ALL_TIME: {f"verdict:{assessment.verdict}": 1}}

    def count(moment: datetime, **figures: int) -> None:
        add_days(days, {day_of(moment, zone): figures})

    if assessment.finished_at:
        count(assessment.finished_at, finished=1, verified=int(assessment.verdict == "verified_complete"))
        count(assessment.finished_at, self_checked=int(assessment.finding == "self_checked"))
    if reassigned_at:
        count(reassigned_at, reassigned=1, recovered=int(assessment.verdict in COMPLETE))
    for wait in history.waits():
        if wait.opened.own and wait.ended:
            waited = max(0, round((wait.ended.at - wait.opened.at).total_seconds() * 1000))
            count(wait.ended.at, review_time=waited, reviews=int(wait.ended.type == "wait_ended"))
    unmatched, claims = Counter(reported_calls), claims_by_day(history.operations(), zone)
    add_days(claims, claims_aside)
    for day, tools in sorted(claims.items()):
        unreported = (Counter(tools) - unmatched).total()  # gated calls that no event or trace reports
        unmatched -= Counter(tools)
        add_days(days, {day: {"tool_calls": unreported, "gated_calls": unreported}})
    for moment in _duplicates(history):
        count(moment, duplicates=1)
    return days


def claims_by_day(operations: Iterable[list[Receipt]], zone: str) -> Days:
    """How many gated calls of each tool began on each day."""
    days: Days = {}
    for receipts in operations:
        if claim := next((one for one in receipts if one.own and "approval_id" in one.data), None):
            add_days(days, {day_of(claim.at, zone): {claim.data["tool"]: 1}})
    return days


def _duplicates(history: History) -> list[datetime]:
    moments = []
    for receipts in history.operations():
        if any(one.own for one in receipts):
            moments += [one.at for one in receipts if one.own and one.data.get("duplicate")][:1]
            continue
        reports: Counter[str] = Counter()
        for one in receipts:
            if one.data["state"] == "verified" and one.data.get("effect_class") != "read":
                reports[one.source] += 1
                moments += [one.at] if reports[one.source] > 1 else []
    return moments
