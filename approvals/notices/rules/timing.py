from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta, tzinfo

from approvals.notices.rules import Kind

QUIET = timedelta(seconds=30)
LONGEST_HOLD = timedelta(minutes=5)
SHORTEST_REMINDED_STAGE = timedelta(minutes=10)
_SATURDAY = 5


@dataclass(frozen=True)
class Held:
    """The unsent notices of one kind for one recipient."""

    kind: str
    oldest: datetime
    newest: datetime
    soonest_deadline: datetime
    last_message_at: datetime | None


def may_leave(held: Held, now: datetime) -> bool:
    """The first of a burst leaves at once, and the rest together when the burst is over."""
    if held.kind == Kind.ESCALATION or held.last_message_at is None or held.oldest - held.last_message_at > QUIET:
        return True
    urgent = held.kind != Kind.OUTCOME and held.soonest_deadline - now <= LONGEST_HOLD
    return urgent or now - held.newest >= QUIET or now - held.oldest >= LONGEST_HOLD


def halfway(stage_start: datetime, deadline: datetime) -> datetime | None:
    """When to remind, if the rule does not say."""
    span = deadline - stage_start
    return stage_start + span / 2 if span >= SHORTEST_REMINDED_STAGE else None


def next_digest(after: datetime, hour: int, zone: tzinfo, *, weekends: bool) -> datetime:
    today = after.astimezone(zone).date()
    days = (today + timedelta(days=count) for count in range(5))
    times = (datetime.combine(day, time(hour), zone) for day in days if weekends or day.weekday() < _SATURDAY)
    return next(moment.astimezone(UTC) for moment in times if moment.astimezone(UTC) > after)
