from django.db.models import Exists, OuterRef, Q

from approvals import services
from approvals.models import Approval
from approvals.rules.states import HAPPENED, IN_DOUBT, Status
from approvals.schemas import Reconciliation
from foundation.accounts.actors import Actor
from foundation.core.schemas import parse
from oversight.monitoring.selectors.attention import request_for_operation
from runs.hooks import has_requests, operation_checked, reading, undone_in
from runs.models import Run
from runs.rules.assessing import Undone
from runs.selectors.trees import answering_for

reading.register(services.catch_up_workspace)


@has_requests.register
def _has_requests(run: Run) -> bool:
    return Approval.objects.filter(run=run).exists()


@undone_in.register
def _undone_in(runs: list[Run]) -> list[tuple[str, Undone]]:
    # An approval that is unclaimed when its run ends is cancelled, but it keeps the `use_by` that approving gave it.
    approved = Q(status__in=(Status.APPROVED, Status.CANCELLED), use_by__isnull=False)
    # What the policy allowed by itself and the destination then refused, an agent may well work round.
    awaited = Q(asked_at__isnull=False) | Q(plan__isnull=False) | (~Q(evidence="") & Q(effect_state="none"))
    awaited |= Q(effect_state__in=IN_DOUBT)
    same = Approval.objects.filter(root_id=OuterRef("root_id"), fingerprint=OuterRef("fingerprint"))
    above = answering_for(runs)
    undone = (
        Approval.objects.filter(approved, awaited, ~Exists(same.filter(effect_state__in=HAPPENED)), run__in=above)
        .exclude(effect_class="read")
        .exclude(steps__isnull=False, status=Status.APPROVED)
    )
    rows = undone.order_by("pk").values_list("run_id", "pk", "tool", "created_at", "effect_state")
    return [
        (one, Undone(approval_id, tool, at, one != run_id, effect in IN_DOUBT))
        for run_id, approval_id, tool, at, effect in rows
        for one in above[run_id]
    ]


@operation_checked.register
def _reconcile_request(actor: Actor, run: Run, operation_id: str, happened: bool, evidence: str) -> bool:
    approval = request_for_operation(run, operation_id)
    if approval:
        services.reconcile(actor, approval.id, parse(Reconciliation, {"happened": happened, "evidence": evidence}))
    return approval is not None
