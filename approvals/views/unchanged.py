"""Knowing that a list of the Inbox reads as it last did, without drawing it again.

What a list says of a request changes only with an audit entry or with the time. The exceptions, a run's title and
a change to the reader's session, show at the next whole drawing, a minute later at most.
"""

from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.http import HttpRequest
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
    reader: Actor
    version: str
    state: tuple[object, ...]
    at: datetime
    until: datetime


_drawn: dict[tuple[str | None, ...], _Drawn] = {}


def still_reads(request: HttpRequest) -> bool:
    """Loads no session, which would be most of the work. Only the cookie that drew the list gets a yes."""
    drawn = _drawn.get(_key(request))
    if drawn is None or drawn.version != request.GET.get("v") or not drawn.at <= timezone.now() < drawn.until:
        return False
    return drawn.state == _state(drawn.reader)


class ListWatch:
    """Make one before the list is read, so that a change during the drawing is not taken for drawn."""

    def __init__(self, request: HttpRequest, reader: Actor) -> None:
        self._key, self._reader, self._now, self._state = _key(request), reader, timezone.now(), _state(reader)

    def remember(self, version: str, shown: Sequence[Approval]) -> None:
        """An empty list is not remembered, since it says when an agent last called."""
        if not shown:
            return
        now, workspace = self._now, self._reader.workspace
        moments = [one.deadline if one.status == Status.PENDING else one.resolved_at or one.created_at for one in shown]
        countdowns = [now + (moment - now) % _MINUTE for moment in moments]
        countdowns += filter(None, [next_due(workspace)])
        covers = [cover for person in directory(workspace).values() for cover in person.covers]
        edges = [edge for cover in covers for edge in (cover.starts, cover.ends)]
        edges += [approval.taken_until for approval in shown if approval.taken_until]
        if len(_drawn) >= _MOST_REMEMBERED:
            _drawn.clear()
        until = min(countdowns + [one for one in edges if one >= now])
        _drawn[self._key] = _Drawn(self._reader, version, self._state, now, until)


def _key(request: HttpRequest) -> tuple[str | None, ...]:
    return request.session.session_key, *(request.GET.get(name) for name in ("tab", "status", "after"))


def _state(reader: Actor) -> tuple[object, ...]:
    return head_of(reader.workspace_id), [approval.id for approval in flagged_to(reader)]
