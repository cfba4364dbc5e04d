"""The Inbox's four lists. Each reads a bounded number of rows, however many requests there are."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

from django.db.models import Q, QuerySet

from approvals.models import Approval, Decision
from approvals.notices.models import Notice
from approvals.notices.rules import Kind
from approvals.rules.states import Status
from approvals.selectors import visible_approvals
from approvals.selectors.cases import WITH_DECISIONS
from approvals.selectors.queues import LARGE_FIELDS, Position, may_approve, queue_of
from foundation.accounts.actors import Actor
from foundation.accounts.models import Agent
from foundation.accounts.selectors import directory
from foundation.core.errors import Invalid

PAGE_SIZE = 25
MOST_READ = 300
SEARCH_WINDOW = 5000

_MOST_FLAGGED = 5
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


@dataclass
class Listing:
    approvals: list[Approval] = field(default_factory=list)
    cursor: str = ""
    """Where the next page starts, if there may be one."""
    barred: int = 0
    """How many requests to the actor's groups were passed over because they may not decide them."""

    @property
    def by_run(self) -> list[list[Approval]]:
        """Each run's requests together, the runs in the order of their first request."""
        groups: dict[str, list[Approval]] = {}
        for approval in self.approvals:
            groups.setdefault(approval.run_id, []).append(approval)
        return list(groups.values())


def to_decide(actor: Actor, cursor: str = "") -> Listing:
    listing, passed = Listing(), ""
    for approval in queue_of(actor, _position(cursor), most_read=MOST_READ):
        if not may_approve(actor, approval):
            listing.barred += 1
        elif len(listing.approvals) < PAGE_SIZE:
            listing.approvals.append(approval)
        else:
            break
        passed = _cursor(approval.deadline, approval.id)
    else:
        passed = passed if listing.barred + len(listing.approvals) == MOST_READ else ""
    listing.cursor = passed
    return listing


def asked_for(actor: Actor, cursor: str = "") -> Listing:
    """Leaves out what the policy simply allowed, which is mostly reads."""
    person = directory(actor.workspace)[actor.id]
    mine = Approval.objects.filter(workspace_id=actor.workspace_id, requested_by__in=person.addresses)
    return _newest(mine, mine.filter(Q(asked_at__isnull=False) | Q(status=Status.DENIED)), cursor)


def all_visible(actor: Actor, cursor: str = "", status: str = "") -> Listing:
    wanted = visible_approvals(actor).filter(Q(status=status) if status else Q())
    return _newest(Approval.objects.filter(workspace_id=actor.workspace_id), wanted, cursor)


def decided_by(actor: Actor, cursor: str = "") -> Listing:
    position = _position(cursor)
    earlier = Q(at__lte=position[0]) & ~Q(at=position[0], pk__gte=position[1]) if position else Q()
    decisions = Decision.objects.filter(earlier, person_id=actor.id, inherited=False).order_by("-at", "-pk")
    rows = list(decisions.values_list("approval_id", "at", "pk")[: PAGE_SIZE + 1])
    ids = list(dict.fromkeys(approval_id for approval_id, _, _ in rows[:PAGE_SIZE]))
    found = _for_rows(visible_approvals(actor)).in_bulk(ids)
    following = _cursor(*rows[PAGE_SIZE - 1][1:]) if len(rows) > PAGE_SIZE else ""
    return Listing([found[key] for key in ids if key in found], following)


def flagged_to(actor: Actor) -> list[Approval]:
    """The requests that too few can approve. No index lists them, so they are found through the admin's notices."""
    if not actor.has("admin"):
        return []
    notices = Notice.objects.filter(workspace_id=actor.workspace_id, recipient=actor.id, kind=Kind.FLAGGED)
    latest = list(notices.order_by("-queued_at").values_list("approval_id", flat=True)[:MOST_READ])
    if not latest:
        return []
    flagged = Approval.objects.filter(pk__in=latest, short_handed=True).only("title").order_by("deadline")
    return list(flagged[:_MOST_FLAGGED])


def last_caller(actor: Actor) -> Agent | None:
    agents = Agent.objects.filter(workspace_id=actor.workspace_id, builtin=False, last_seen_at__isnull=False)
    return agents.order_by("-last_seen_at").first()


def has_any_request(actor: Actor) -> bool:
    return Approval.objects.filter(workspace_id=actor.workspace_id).exists()


def _newest(indexed: QuerySet[Approval], wanted: QuerySet[Approval], cursor: str) -> Listing:
    """A page of `wanted`, newest first.

    No index can tell who may see a request, so finding a page could mean reading the whole table. Each page therefore
    looks only at the next SEARCH_WINDOW rows of `indexed`, and links to the ones after them.
    """
    older = Q(pk__lt=cursor) if cursor else Q()
    ids = indexed.filter(older).order_by("-pk").values_list("pk", flat=True)
    edge = next(iter(ids[SEARCH_WINDOW : SEARCH_WINDOW + 1]), "")
    found = list(_for_rows(wanted.filter(older, pk__gte=edge)).order_by("-pk")[: PAGE_SIZE + 1])
    return Listing(found[:PAGE_SIZE], found[PAGE_SIZE - 1].id if len(found) > PAGE_SIZE else edge)


def _for_rows(approvals: QuerySet[Approval]) -> QuerySet[Approval]:
    return approvals.select_related("agent", "run").defer(*LARGE_FIELDS).prefetch_related(WITH_DECISIONS)


def _cursor(moment: datetime, key: str) -> str:
    return f"{(moment - _EPOCH) // _MICROSECOND}.{key}"


def _position(cursor: str) -> Position | None:
    if not cursor:
        return None
    microseconds, _, key = cursor.partition(".")
    try:
        return _EPOCH + int(microseconds) * _MICROSECOND, key
    except (ValueError, OverflowError):
        raise Invalid("That is not a page of this list.") from None
