"""Erasing content that is older than a workspace wants to keep, a short transaction at a time."""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from math import inf
from typing import Any

from django.db.models import Exists, OuterRef, Q, QuerySet
from django.utils import timezone

from approvals.models import Approval
from approvals.rules.states import IN_DOUBT, Effect, Status
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.audit.services import record
from foundation.core.background import stopping
from foundation.core.errors import Invalid
from foundation.core.transactions import write
from foundation.deliveries.models import Delivery
from oversight.compliance import blanking
from oversight.compliance.erasure import BATCH, lock_trees, note_erasure
from oversight.compliance.holds import HeldTrees
from oversight.compliance.models import ErasedRun, Retention
from runs.models import Event, Run

KINDS = ("requests", "runs", "messages")
MOST_DAYS = 36_500


def retention_of(workspace: Workspace) -> Retention:
    return Retention.objects.filter(pk=workspace.pk).first() or Retention(workspace=workspace)


def set_retention(actor: Actor, **days: int | None) -> None:
    """Takes any of `KINDS`. The next sweep, within minutes, applies it."""
    actor.require("admin")
    if any(number is not None and not 1 <= number <= MOST_DAYS for number in days.values()):
        raise Invalid(f"Content is kept for 1 to {MOST_DAYS:,} days, or for ever.")
    with write():
        before = retention_of(actor.workspace)
        if changed := {kind: number for kind, number in days.items() if getattr(before, kind) != number}:
            Retention.objects.update_or_create(workspace=actor.workspace, defaults={**changed, "swept_at": None})
            record(actor, "retention.changed", actor.workspace_id, facts=changed)


def apply_retention(actor: Actor) -> dict[str, int]:
    """Returns how many of each kind lost their content."""
    actor.require("admin")
    retention, counts = retention_of(actor.workspace), dict.fromkeys(KINDS, 0)
    # Holds placed since the backup are lost, and must be placed again before anything goes.
    if actor.workspace.restore_hold:
        return counts
    held, cutoffs = HeldTrees(actor.workspace_id), _cutoffs(retention)
    if cutoff := cutoffs.get("requests"):
        old = _old_requests(actor, cutoff)
        counts["requests"] = _erase_trees(actor, old, held, lambda ids: blanking.blank_requests(actor, ids))
    if cutoff := cutoffs.get("runs"):
        old = _old_runs(actor, cutoff)
        counts["runs"] = _erase_trees(actor, old, held, lambda ids: blanking.blank_runs(actor.workspace_id, ids))
    if cutoff := cutoffs.get("messages"):
        counts["messages"] = _erase_messages(actor, cutoff, held)
    if counts["requests"]:
        blanking.blank_notices(actor.workspace_id, actor.workspace.created_at)
    if any(counts.values()):
        blanking.clear_the_log()
    return counts


def would_erase(actor: Actor, retention: Retention, *, without_hold: str = "") -> dict[str, int]:
    """How many of each kind the next sweep would take under this retention."""
    actor.require("admin")
    held, counts = HeldTrees(actor.workspace_id, without=without_hold).all(), dict.fromkeys(KINDS, 0)
    if held is None:
        return counts
    for kind, cutoff in _cutoffs(retention).items():
        if kind == "messages":
            for batch in _in_batches(_old_messages(actor, cutoff), "subject_id"):
                counts[kind] += sum(held.isdisjoint(roots) for roots in _trees_concerned(batch).values())
        else:
            old = _old_requests(actor, cutoff) if kind == "requests" else _old_runs(actor, cutoff)
            counts[kind] = sum(root_id not in held for root_id in old.values_list("root_id", flat=True).iterator())
    return counts


def shortens(before: Retention, after: Retention) -> bool:
    return any((getattr(after, kind) or inf) < (getattr(before, kind) or inf) for kind in KINDS)


def _cutoffs(retention: Retention) -> dict[str, datetime]:
    now = timezone.now()
    return {kind: now - timedelta(days=days) for kind in KINDS if (days := getattr(retention, kind))}


def _old_requests(actor: Actor, cutoff: datetime) -> QuerySet[Any]:
    usable = Q(status=Status.PENDING) | Q(status=Status.APPROVED, effect_state=Effect.NONE, use_by__gt=timezone.now())
    in_doubt = Q(effect_state__in=IN_DOUBT) & ~Q(effect_class="read")
    recent = Q(made_at__gte=cutoff) | Q(resolved_at__gte=cutoff) | Q(settled_at__gte=cutoff)
    return Approval.objects.filter(workspace=actor.workspace, erased_at=None).exclude(usable | in_doubt | recent)


def _old_runs(actor: Actor, cutoff: datetime) -> QuerySet[Any]:
    events = Event.objects.filter(run=OuterRef("pk"))
    later = Event.objects.filter(run=OuterRef("run"), pk__gt=OuterRef("last_event_id"))
    erased = ErasedRun.objects.filter(~Exists(later), run=OuterRef("pk"))
    return Run.objects.filter(
        ~Exists(erased), ~Exists(events.filter(at__gte=cutoff)), workspace=actor.workspace, created_at__lt=cutoff
    )


def _old_messages(actor: Actor, cutoff: datetime) -> QuerySet[Delivery]:
    old = Delivery.objects.filter(workspace=actor.workspace, created_at__lt=cutoff)
    return old.exclude(state=Delivery.State.PENDING).exclude(payload="")


def _erase_trees(actor: Actor, old: QuerySet[Any], held: HeldTrees, blank: Callable[[list[str]], None]) -> int:
    count = 0
    for batch in _in_batches(old, "root_id"):
        with write():
            on_hold = lock_trees(actor.workspace_id, batch.values(), held)
            # Asked again under the lock: one may have been reopened meanwhile.
            still_old = old.filter(pk__in=[pk for pk, root_id in batch.items() if root_id not in on_hold]).order_by(
                "pk"
            )
            if ids := list(still_old.values_list("pk", flat=True)):
                blank(ids)
                note_erasure(actor, "retention", ids)
                count += len(ids)
    return count


def _erase_messages(actor: Actor, cutoff: datetime, held: HeldTrees) -> int:
    count = 0
    for batch in _in_batches(_old_messages(actor, cutoff), "subject_id"):
        trees = _trees_concerned(batch)
        with write():
            on_hold = lock_trees(actor.workspace_id, set().union(*trees.values()), held)
            ids = [pk for pk, roots in trees.items() if on_hold.isdisjoint(roots)]
            blanking.blank_messages(Delivery.objects.filter(pk__in=ids).exclude(state=Delivery.State.PENDING))
            count += len(ids)
    if count:
        with write():
            record(actor, "messages.erased", actor.workspace_id, facts={"count": count, "before": cutoff})
    return count


def _trees_concerned(subjects: dict[str, str]) -> dict[str, set[str]]:
    """For each message, the roots of what it is about or links to. The empty root is held only if everything is."""
    notices = Delivery.objects.filter(pk__in=subjects).exclude(kind=Delivery.Kind.EVENT)
    links = {pk: blanking.ids_in(payload) for pk, payload in notices.values_list("pk", "payload")}
    about = {pk: {subject, *links.get(pk, ())} for pk, subject in subjects.items()}
    ids = set().union(*about.values())
    roots: dict[str, str] = {}
    for model in (Approval, Run):
        roots |= {pk: row.root_id for pk, row in model.objects.only("root_id").in_bulk(ids).items()}
    return {pk: {roots.get(one, "") for one in named} for pk, named in about.items()}


def _in_batches(rows: QuerySet[Any], column: str) -> Iterator[dict[str, str]]:
    after = ""
    while not stopping.is_set() and (
        batch := dict(rows.filter(pk__gt=after).order_by("pk").values_list("pk", column)[:BATCH])
    ):
        yield batch
        after = next(reversed(batch))
