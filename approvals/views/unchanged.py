"""Knowing that a list of the Inbox reads as it last did, without drawing it again.

What a list says of a request changes only with an audit entry or with the time. The exception is a run's title,
which shows at the next whole drawing, a minute later at most.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.utils import timezone

from approvals.models import Approval
from approvals.rules.states import Status
from approvals.selectors.inbox import flagged_to
from approvals.services.timers import next_due
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import directory
from foundation.audit.selectors import head_of

_MINUTE = timedelta(minutes=1)
_MOST_REMEMBERED = 10_000


class _Drawn(NamedTuple):
    version: str
    state: tuple[object, ...]
    at: datetime
    until: datetime


_drawn: dict[tuple[str, ...], _Drawn] = {}


class ListWatch:
    """Make one before the list is read, so that a change during the drawing is not taken for drawn."""

    def __init__(self, actor: Actor, tab: str, status: str, after: str) -> None:
        self._workspace, self._key, self._now = actor.workspace, (actor.id, tab, status, after), timezone.now()
        flagged = [approval.id for approval in flagged_to(actor)] if tab == "mine" else []
        zone = timezone.get_current_timezone_name()
        self._state = head_of(actor.workspace_id), actor.workspace.directory_version, zone, flagged

    def still_reads(self, version: str | None) -> bool:
        drawn = _drawn.get(self._key)
        if drawn is None or (drawn.version, drawn.state) != (version, self._state):
            return False
        return drawn.at <= self._now < drawn.until

    def remember(self, version: str, shown: Sequence[Approval]) -> None:
        """An empty list is not remembered, since it says when an agent last called."""
        if not shown:
            return
        now = self._now
        moments = [one.deadline if one.status == Status.PENDING else one.resolved_at or one.created_at for one in shown]
        countdowns = [now + (moment - now) % _MINUTE for moment in moments]
        countdowns += filter(None, [next_due(self._workspace)])
        covers = [cover for person in directory(self._workspace).values() for cover in person.covers]
        edges = [edge for cover in covers for edge in (cover.starts, cover.ends)]
        edges += [approval.taken_until for approval in shown if approval.taken_until]
        if len(_drawn) >= _MOST_REMEMBERED:
            _drawn.clear()
        _drawn[self._key] = _Drawn(version, self._state, now, min(countdowns + [one for one in edges if one >= now]))
