"""Who should hear of a request, worked out from its state alone, so that doing it twice adds nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from django.db.models import QuerySet
from django.utils import timezone

from accounts.models import Workspace
from accounts.selectors import directory
from approvals.models import Approval
from approvals.notices.models import CHAT, Notice, Preference
from approvals.notices.rules import Kind, timing
from approvals.notices.selectors import occasion_of
from approvals.rules.duties import Directory
from approvals.rules.states import Status
from approvals.selectors import decisions_of, who_may_approve
from approvals.selectors.cases import WITH_DECISIONS
from approvals.services.lifecycle import later
from core.background import stopping
from core.transactions import write
from deliveries.models import ChatAddress

logger = logging.getLogger(__name__)

_CHUNK = 50
_CHUNKS_A_SWEEP = 20
_SWITCHES = {Kind.REQUEST: "requests", Kind.REMINDER: "reminders", Kind.OUTCOME: "outcomes"}

Wanted = tuple[str, Kind]
"""A recipient, and what they should get."""


@dataclass
class _Audience:
    workspace: Workspace

    @cached_property
    def people(self) -> Directory:
        return directory(self.workspace)

    @cached_property
    def has_chat(self) -> bool:
        return ChatAddress.objects.filter(workspace=self.workspace).exists()

    @cached_property
    def _preferences(self) -> dict[str, Preference]:
        return Preference.objects.filter(person__workspace=self.workspace).in_bulk()

    def wants(self, recipient: str, kind: Kind) -> bool:
        if recipient == CHAT:
            return self.has_chat
        preference = self._preferences.get(recipient)
        return preference is None or kind not in _SWITCHES or getattr(preference, _SWITCHES[kind])


def plan_notices() -> None:
    for _ in range(_CHUNKS_A_SWEEP):
        if stopping.is_set() or not _due(timezone.now()).exists() or not _plan_chunk():
            return


def _due(now: datetime) -> QuerySet[Approval]:
    return Approval.objects.filter(notice_due_at__lte=now).order_by("notice_due_at")


def _plan_chunk() -> int:
    with write():
        now = timezone.now()
        # A transition that comes meanwhile waits for these locks, and then marks its request as due again.
        locked = _due(now).select_for_update(skip_locked=True, no_key=True, of=("self",))
        approvals = list(locked.select_related("agent").prefetch_related(WITH_DECISIONS)[:_CHUNK])
        workspaces = Workspace.objects.in_bulk({approval.workspace_id for approval in approvals})
        audiences = {key: _Audience(workspace) for key, workspace in workspaces.items()}
        known = _known(approvals)
        notices = []
        for approval in approvals:
            notices += _plan(approval, audiences[approval.workspace_id], known[approval.id, occasion_of(approval)], now)
        Notice.objects.bulk_create(notices, ignore_conflicts=True)
    return len(approvals)


def _known(approvals: list[Approval]) -> dict[tuple[str, str], set[str]]:
    known = defaultdict(set)
    rows = Notice.objects.filter(approval__in=approvals).values_list("approval_id", "occasion", "recipient")
    for approval_id, occasion, recipient in rows:
        known[approval_id, occasion].add(recipient)
    return known


def _plan(approval: Approval, audience: _Audience, known: set[str], now: datetime) -> list[Notice]:
    wanted: list[Wanted] = []
    again = None
    try:
        if approval.status == Status.PENDING:
            wanted = list(_while_pending(approval, audience, known, now))
            again = _next_look(approval, audience, now)
        else:
            wanted = list(_once_resolved(approval, audience))
    except (ArithmeticError, LookupError, TypeError, ValueError):  # one bad row must not silence every other
        logger.exception("Could not work out who should hear of %s.", approval.id)
    Approval.objects.filter(pk=approval.pk).update(notice_due_at=again)
    about = {"workspace": audience.workspace, "approval": approval, "created_at": now}
    return [
        Notice(recipient=recipient, kind=kind, occasion=_occasion(approval, recipient, kind), **about)
        for recipient, kind in wanted
        if audience.wants(recipient, kind)
    ]


def _occasion(approval: Approval, recipient: str, kind: Kind) -> str:
    """A person is escalated to once, but the chat hears of each step."""
    each_step = recipient == CHAT and kind == Kind.ESCALATION
    return occasion_of(approval) + (f"/{len(approval.widenings)}" if each_step else "")


def _while_pending(approval: Approval, audience: _Audience, known: set[str], now: datetime) -> Iterator[Wanted]:
    reminder_at = _reminder_at(approval, audience.workspace)
    for recipient, kind in _first_notices(approval, audience):
        yield recipient, kind
        # Whoever hears of it only now needs no reminder in the same breath.
        if reminder_at and reminder_at <= now and _heard_before(recipient, kind, known, audience):
            yield recipient, Kind.REMINDER
    if approval.short_handed:
        admins = [person.id for person in audience.people.values() if "admin" in person.roles]
        yield from ((recipient, Kind.FLAGGED) for recipient in (*admins, CHAT))


def _heard_before(recipient: str, kind: Kind, known: set[str], audience: _Audience) -> bool:
    return recipient in known or not audience.wants(recipient, kind)


def _first_notices(approval: Approval, audience: _Audience) -> Iterator[Wanted]:
    seats = who_may_approve(approval, audience.workspace)
    covered = {seat.member_id for person, seat in seats if seat.member_id != person.id}
    for person, seat in seats:
        if person.id not in covered:
            yield person.id, Kind.REQUEST if seat.via == seat.stage.stage.group else Kind.ESCALATION
    widened = any(widening["stage"] == approval.owner for widening in approval.widenings or ())
    yield CHAT, Kind.ESCALATION if widened else Kind.REQUEST


def _once_resolved(approval: Approval, audience: _Audience) -> Iterator[Wanted]:
    decided_it = any(decision.person_id == approval.requester_id for decision in decisions_of(approval))
    if approval.requester_id in audience.people and approval.status != Status.SUPERSEDED and not decided_it:
        yield approval.requester_id, Kind.OUTCOME


def _reminder_at(approval: Approval, workspace: Workspace) -> datetime | None:
    terms, start = approval.terms, approval.stage_started_at or approval.created_at
    if terms.remind_after:
        return later(workspace, terms, start, terms.remind_after)
    halfway = timing.halfway(start, approval.deadline)
    return later(workspace, terms, start, terms.deadline / 2) if halfway and terms.working_hours else halfway


def _next_look(approval: Approval, audience: _Audience, now: datetime) -> datetime | None:
    """The reminder, or the next time that an absence begins or ends and so changes who should know."""
    covers = [cover for person in audience.people.values() for cover in person.covers]
    moments = [_reminder_at(approval, audience.workspace), *(edge for one in covers for edge in (one.starts, one.ends))]
    return min((moment for moment in moments if moment and now < moment < approval.deadline), default=None)
