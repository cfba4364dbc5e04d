"""What time alone changes: expiry, escalation, the end of a lease. Every transition catches up first."""

import logging
from dataclasses import asdict
from datetime import datetime

from django.db import InterfaceError, OperationalError
from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Approval, Claim
from approvals.rules.stages import Widening
from approvals.rules.states import Effect, Status
from approvals.selectors.cases import case_of, escalations_ahead
from approvals.services import journal, lifecycle
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.core.background import CLOCK_SKEW, stopping
from foundation.core.jsontext import format_time
from foundation.core.transactions import write
from runs.services import lock_root

logger = logging.getLogger(__name__)

_CHUNK = 200


def catch_up(workspace: Workspace, approval: Approval, now: datetime) -> None:
    if not is_due(approval, now):
        return
    system = Actor.system(workspace)
    if approval.status == Status.PENDING and now >= approval.deadline:
        lifecycle.resolve(system, approval, Status.EXPIRED, now, reason="Nobody decided before the deadline.")
    elif approval.status == Status.PENDING:
        _escalate(system, approval, now)
    elif approval.effect_state == Effect.ATTEMPTED:
        approval.change(effect_state=Effect.UNKNOWN, lease_until=None, due_at=None)
        journal.note(system, "lease_ended", approval, outcome=Effect.UNKNOWN)
        journal.effect_changed(approval, now)
    else:
        approval.change(due_at=None)


def is_due(approval: Approval, now: datetime) -> bool:
    moment = next_timer(approval)
    return moment is not None and now >= moment


def next_timer(approval: Approval) -> datetime | None:
    """The deadline and the lease are read as well as `due_at`, so that a wrong `due_at` cannot extend them."""
    deadline = approval.deadline if approval.status == Status.PENDING else None
    lease = approval.lease_until if approval.effect_state == Effect.ATTEMPTED else None
    return min(filter(None, (approval.due_at, deadline, lease)), default=None)


def lock(root_id: str, approval_id: str) -> Approval:
    root = lock_root(root_id)
    approval = Approval.objects.select_related("agent", "delivery").get(pk=approval_id)
    if approval.run_id == root.id:
        approval.run = root
    return approval


def catch_up_alone(workspace: Workspace, root_id: str, approval_id: str) -> Approval:
    with write():
        approval = lock(root_id, approval_id)
        catch_up(workspace, approval, timezone.now())
    return approval


def catch_up_workspace(workspace: Workspace) -> None:
    """Call before listing, so that a list is right even when no worker runs. A backlog is left to the sweep."""
    for root_id, approval_id in _due().filter(workspace=workspace).values_list("root_id", "pk")[:50]:
        catch_up_alone(workspace, root_id, approval_id)


def next_due(workspace: Workspace) -> datetime | None:
    """Until then `catch_up_workspace` has nothing to do, unless a request changes."""
    timed = Approval.objects.filter(workspace=workspace, due_at__isnull=False)
    return timed.order_by("due_at").values_list("due_at", flat=True).first()


def sweep() -> None:
    failed: set[str] = set()
    while chunk := list(_due().exclude(pk__in=failed).values_list("workspace_id", "root_id", "pk")[:_CHUNK]):
        workspaces = Workspace.objects.in_bulk({workspace_id for workspace_id, _, _ in chunk})
        for workspace_id, root_id, approval_id in chunk:
            if stopping.is_set() or len(failed) >= _CHUNK:
                return
            try:
                catch_up_alone(workspaces[workspace_id], root_id, approval_id)
            except (OperationalError, InterfaceError):
                raise
            except Exception:  # one bad row must not hold up every other deadline
                logger.exception("Could not bring %s up to date.", approval_id)
                failed.add(approval_id)


def shorten_overlong_leases() -> None:
    """A lease granted by a clock that was ahead would hide a dead worker for the length of the jump."""
    now = timezone.now()
    held = Approval.objects.filter(due_at__gt=now + CLOCK_SKEW, effect_state=Effect.ATTEMPTED)
    for root_id, approval_id in list(held.values_list("root_id", "pk")):
        claim = Claim.objects.filter(approval_id=approval_id).order_by("pk").last()
        if claim and (overlong := held.filter(pk=approval_id, lease_until__gt=now + claim.lease + CLOCK_SKEW)).exists():
            with write():
                lock_root(root_id)
                overlong.update(lease_until=now + claim.lease, due_at=now + claim.lease)


def _due() -> QuerySet[Approval]:
    return Approval.objects.filter(due_at__lte=timezone.now()).order_by("due_at")


def _escalate(system: Actor, approval: Approval, now: datetime) -> None:
    case = case_of(approval, system.workspace)
    for moment, group in escalations_ahead(system.workspace, case, approval.stage_started_at or now):
        if moment <= now:
            widening = Widening(approval.owner, group, format_time(now))
            approval.change(widenings=[*(approval.widenings or ()), asdict(widening)])
            journal.note(system, "escalated", approval, stage=approval.owner, to=group)
    lifecycle.restage(system.workspace, approval, now)
