"""Putting the words of requests into the index by which runs are found."""

from typing import Any

from django.utils import timezone

from approvals.models import Approval
from approvals.selectors.presenting import shown_result
from foundation.core.transactions import write
from runs.models import Words
from runs.services.indexing import rows_for

_AT_ONCE = 100


def index_requests(workspace_id: str | None) -> bool:
    """Index some of those that are new or changed. Returns whether more may be waiting."""
    due = Approval.objects.filter(indexed_at=None, **({"workspace_id": workspace_id} if workspace_id else {}))
    ids = list(due.order_by("-workspace_id", "-pk").values_list("pk", flat=True)[:_AT_ONCE])
    if not ids:
        return False
    with write():
        # One that is locked is being changed or erased, and stays due.
        free = Approval.objects.select_for_update(skip_locked=True, no_key=True, of=["self"]).select_related("run")
        approvals = list(free.filter(pk__in=ids))
        taken = [approval.id for approval in approvals]
        Words.objects.filter(approval_id__in=taken, approval_id__gt="").delete()
        kept = (one for one in approvals if not one.erased_at)
        Words.objects.bulk_create(
            row for one in kept for row in rows_for(one.workspace_id, one.run_id, _texts(one), one.id)
        )
        Approval.objects.filter(pk__in=taken).update(indexed_at=timezone.now())
    # The sweep comes back for a locked one, but a search of one workspace must learn that it may miss it.
    passed_over = workspace_id is not None and len(taken) < len(ids)
    return passed_over or (len(ids) == _AT_ONCE and bool(taken))


def _texts(approval: Approval) -> list[Any]:
    """Only what everyone who sees the request is shown, so never its facts."""
    steps = [[step["tool"], step["arguments"]] for step in approval.steps or ()]
    described = [approval.title, approval.tool, approval.arguments, approval.summary, approval.before, approval.after]
    return [approval.run.key, *described, *steps, approval.reference, shown_result(approval)]
