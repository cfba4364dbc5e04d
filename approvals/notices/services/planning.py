"""Who should hear of a request, worked out from its state alone, so that doing it twice adds nothing."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property

from django.db.models import QuerySet, prefetch_related_objects
from django.utils import timezone

from approvals.models import Approval
from approvals.notices.models import Notice, Preference, is_channel
from approvals.notices.rules import Kind, timing
from approvals.notices.selectors import occasion_of
from approvals.rules.duties import Directory
from approvals.rules.states import Status
from approvals.selectors import decisions_of, who_may_approve
from approvals.selectors.cases import WITH_DECISIONS, later, votes_given
from approvals.selectors.queues import LARGE_FIELDS
from approvals.selectors.visibility import from_lines
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory, working_hours_of
from foundation.core.background import stopping
from foundation.core.batches import batched
from foundation.core.transactions import write
from foundation.deliveries.models import ChatChannel

logger = logging.getLogger(__name__)

_CHUNK = 100
_MOST_A_SWEEP = 1000
_NOTICES_AT_ONCE = 1000
"""How many are worked out together, unless one request alone has more."""
_NOTICES_A_WRITE = 100
"""On SQLite every other write waits for the transaction that stores these."""
_SWITCHES = {Kind.REQUEST: "requests", Kind.REMINDER: "reminders", Kind.OUTCOME: "outcomes", Kind.WITHDRAWN: "outcomes"}

Wanted = tuple[str, Kind]
"""A recipient, and what they should get."""


@dataclass
class _Recipients:
    workspace: Workspace

    @cached_property
    def people(self) -> Directory:
        return directory(self.workspace)

    @cached_property
    def cover_changes(self) -> list[datetime]:
        """When an absence begins or ends, which changes who should know."""
        return [edge for person in self.people.values() for one in person.covers for edge in (one.starts, one.ends)]

    @cached_property
    def _channels(self) -> list[ChatChannel]:
        return list(ChatChannel.objects.filter(workspace=self.workspace).only("groups"))

    def channels_for(self, groups: list[str]) -> list[str]:
        return [channel.id for channel in self._channels if channel.hears(groups)]

    @cached_property
    def _preferences(self) -> dict[str, Preference]:
        return Preference.objects.filter(person__workspace=self.workspace).in_bulk()

    def wants(self, recipient: str, kind: Kind) -> bool:
        preference = self._preferences.get(recipient)
        return preference is None or kind not in _SWITCHES or getattr(preference, _SWITCHES[kind])


def plan_notices() -> None:
    done = 0
    while done < _MOST_A_SWEEP and not stopping.is_set():
        size = _chunk_size()
        if not size or not _plan_chunk(size):
            return
        done += size


def _chunk_size() -> int:
    """How many requests to plan together, given that each may go to everybody. Zero if none is due."""
    next_up = set(_due(timezone.now()).values_list("workspace_id", flat=True)[:_CHUNK])
    if not next_up:
        return 0
    most_people = max((len(directory(one)) for one in Workspace.objects.filter(pk__in=next_up)), default=0)
    return max(1, min(_CHUNK, _NOTICES_AT_ONCE // max(1, most_people)))


def _due(now: datetime) -> QuerySet[Approval]:
    return Approval.objects.filter(notice_due_at__lte=now).order_by("notice_due_at")


def _plan_chunk(size: int) -> int:
    """Planned without a lock. A notice that a transition overtakes meanwhile is dropped when it is to be sent."""
    now = timezone.now()
    approvals = list(_due(now).defer(*LARGE_FIELDS).prefetch_related("agent")[:size])
    prefetch_related_objects([approval for approval in approvals if approval.has_decisions], WITH_DECISIONS)
    workspaces = Workspace.objects.in_bulk({approval.workspace_id for approval in approvals})
    by_workspace = {key: _Recipients(workspace) for key, workspace in workspaces.items()}
    known, next_looks = _known(approvals), dict[str, datetime | None]()

    def notices() -> Iterator[Notice]:
        for approval in approvals:
            recipients = by_workspace[approval.workspace_id]
            wanted, next_looks[approval.id] = _plan(
                approval, recipients, known[approval.id, occasion_of(approval)], now
            )
            yield from (_notice(approval, *one, now) for one in wanted if recipients.wants(*one))

    for some in batched(notices(), _NOTICES_A_WRITE):
        with write():
            Notice.objects.bulk_create(some, ignore_conflicts=True)
    return _note_planned(approvals, next_looks)


def _note_planned(approvals: list[Approval], next_looks: dict[str, datetime | None]) -> int:
    """A request that has been marked as due again since it was read stays due. Returns how many are done."""
    read_as, by_moment = {approval.id: approval.notice_due_at for approval in approvals}, defaultdict(list)
    with write():
        locked = Approval.objects.filter(pk__in=read_as).select_for_update(skip_locked=True, no_key=True)
        for approval_id, due_at in locked.values_list("pk", "notice_due_at"):
            if due_at == read_as[approval_id]:
                by_moment[next_looks[approval_id]].append(approval_id)
        for moment, ids in by_moment.items():
            Approval.objects.filter(pk__in=ids).update(notice_due_at=moment)
    return sum(map(len, by_moment.values()))


def _known(approvals: list[Approval]) -> dict[tuple[str, str], set[str]]:
    known = defaultdict(set)
    told = Notice.objects.filter(approval__in=approvals).values_list("approval_id", "occasion", "recipient")
    for approval_id, occasion, recipient in told:
        known[approval_id, occasion].add(recipient)
    return known


def _plan(
    approval: Approval, recipients: _Recipients, known: set[str], now: datetime
) -> tuple[list[Wanted], datetime | None]:
    """Who should hear now, and when to look again."""
    try:
        if approval.status != Status.PENDING:
            return list(_once_resolved(approval, recipients)), None
        reminder_at = _reminder_at(approval, recipients.workspace)
        remind = reminder_at is not None and reminder_at <= now
        wanted = list(_while_pending(approval, recipients, known, remind=remind))
        return wanted, _next_look(approval, (reminder_at, *recipients.cover_changes), now)
    except (ArithmeticError, LookupError, TypeError, ValueError):  # one bad row must not silence every other
        logger.exception("Could not work out who should hear of %s.", approval.id)
        return [], None


def _notice(approval: Approval, recipient: str, kind: Kind, now: datetime) -> Notice:
    about = {"workspace_id": approval.workspace_id, "approval_id": approval.id, "created_at": now}
    return Notice(recipient=recipient, kind=kind.value, occasion=_occasion(approval, recipient, kind), **about)


def _occasion(approval: Approval, recipient: str, kind: Kind) -> str:
    """A person hears of an escalation once, when it reaches them. A chat channel hears of every one."""
    each_step = is_channel(recipient) and kind == Kind.ESCALATION
    return occasion_of(approval) + (f"/{len(approval.widenings)}" if each_step else "")


def _while_pending(approval: Approval, recipients: _Recipients, known: set[str], *, remind: bool) -> Iterator[Wanted]:
    withdrew = {vote.person_id for vote in votes_given(approval) if vote.withdrawn_at}
    if withdrew and _last_told_the_outcome(approval):
        yield approval.requester_id, Kind.WITHDRAWN
    for recipient, kind in _first_notices(approval, recipients):
        if recipient in withdrew and kind == Kind.REQUEST:
            continue
        yield recipient, kind
        # Someone who gets their first notice now is not sent a reminder along with it.
        if remind and _heard_before(recipient, kind, known, recipients):
            yield recipient, Kind.REMINDER
    if approval.short_handed:
        admins = [person.id for person in recipients.people.values() if "admin" in person.roles]
        channels = recipients.channels_for([*from_lines(approval.asking), "admins"])
        yield from ((recipient, Kind.FLAGGED) for recipient in (*admins, *channels))


def _last_told_the_outcome(approval: Approval) -> bool:
    """Whether the requester's latest mail says that the request is settled."""
    told = Notice.objects.filter(approval=approval, kind__in=(Kind.OUTCOME, Kind.WITHDRAWN), queued_at__isnull=False)
    return told.order_by("pk").values_list("kind", flat=True).last() == Kind.OUTCOME


def _heard_before(recipient: str, kind: Kind, known: set[str], recipients: _Recipients) -> bool:
    return recipient in known or not recipients.wants(recipient, kind)


def _first_notices(approval: Approval, recipients: _Recipients) -> Iterator[Wanted]:
    seats = who_may_approve(approval, recipients.workspace)
    covered = {seat.member_id for person, seat in seats if seat.member_id != person.id}
    for person, seat in seats:
        if person.id not in covered:
            yield person.id, Kind.REQUEST if seat.via == seat.stage.stage.group else Kind.ESCALATION
    widened = any(widening["stage"] == approval.owner for widening in approval.widenings or ())
    if not approval.terms.confirm:
        for channel_id in recipients.channels_for(from_lines(approval.asking)):
            yield channel_id, Kind.ESCALATION if widened else Kind.REQUEST


def _once_resolved(approval: Approval, recipients: _Recipients) -> Iterator[Wanted]:
    theirs = [decision for decision in decisions_of(approval) if decision.person_id == approval.requester_id]
    decided_it = any(decision.confirms == approval.terms.confirm for decision in theirs)
    if approval.requester_id in recipients.people and approval.status != Status.SUPERSEDED and not decided_it:
        yield approval.requester_id, Kind.OUTCOME


def _reminder_at(approval: Approval, workspace: Workspace) -> datetime | None:
    terms, start = approval.terms, approval.stage_started_at or approval.created_at
    if terms.remind_after:
        return later(workspace, terms, start, terms.remind_after)
    halfway = timing.halfway(start, approval.deadline)
    if halfway and terms.working_hours:
        hours = working_hours_of(workspace)
        return hours.add(start, hours.between(start, approval.deadline) / 2)
    return halfway


def _next_look(approval: Approval, moments: Iterable[datetime | None], now: datetime) -> datetime | None:
    """Rounded up to a whole second, so that the requests of one batch share an update."""
    soonest = min((moment for moment in moments if moment and now < moment < approval.deadline), default=None)
    return soonest and soonest + timedelta(microseconds=-soonest.microsecond % 1_000_000)
