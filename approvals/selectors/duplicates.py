"""Requests for the same action."""

from approvals.models import Approval
from approvals.rules.states import LIVE, Effect, Status
from approvals.selectors.cases import is_claimed
from approvals.selectors.progress import still_holds
from approvals.selectors.queues import LARGE_FIELDS
from approvals.selectors.visibility import visible_approvals
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace

_AMONG = 500
_MOST = 5


def repeats_of(actor: Actor, approval: Approval) -> list[Approval]:
    """The same action, waiting or let through, among the latest requests for the same person. Latest first."""
    if approval.status != Status.PENDING or approval.effect_class == "read":
        return []
    theirs = Approval.objects.filter(workspace_id=approval.workspace_id, requested_by=approval.requested_by)
    latest = Approval.objects.filter(pk__in=theirs.order_by("-pk").values("pk")[:_AMONG])
    same = latest.filter(fingerprint=approval.fingerprint, status__in=LIVE).exclude(pk=approval.pk)
    in_force = same.exclude(effect_state__in=(Effect.REJECTED, Effect.COMPENSATED))
    found = list(in_force.select_related("run").defer(*LARGE_FIELDS).order_by("pk")[:_MOST])
    return [one for one in reversed(found) if visible_approvals(actor).filter(pk=one.pk).exists()]


def original_among(repeats: list[Approval], approval: Approval, workspace: Workspace) -> Approval | None:
    """The one to keep, which has run or still can.

    Of two that wait, only the later is a duplicate, so the two cannot drop each other.
    """
    for one in reversed(repeats):
        if one.status == Status.PENDING:
            if one.pk < approval.pk:
                return one
        elif one.effect_state != Effect.FAILED and (is_claimed(one) or still_holds(one, workspace)):
            return one
    return None
