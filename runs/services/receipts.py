"""Secondkey's own receipts, and telling the assessor that a run has changed."""

from collections.abc import Collection, Iterable, Mapping
from datetime import datetime
from typing import Any

from django.db.models import Case, F, Q, Value, When
from django.utils import timezone

from foundation.core.ids import new_id
from foundation.core.schemas import parse_time
from foundation.core.transactions import defer
from runs.models import Event, Run
from runs.rules.receipts import RECEIPT_TYPES, SECONDKEY
from runs.rules.verdicts import WITH_UNDONE_ACTIONS
from runs.selectors.trees import ids_above, tree_of

_NOT_DATA = frozenset({"id", "type", "at", "epoch", "resume_token", "content"})


def write_receipt(run: Run, event: Mapping[str, Any], *, source: str = SECONDKEY) -> None:
    """Add a receipt that commits with the open `write()`. Free text belongs in its `content`, which can be erased."""
    at = event.get("at") or timezone.now()
    receipt = Event(
        run_id=run.id,
        workspace_id=run.workspace_id,
        source=source,
        key=event.get("id") or new_id("evt"),
        type=event["type"],
        at=at if isinstance(at, datetime) else parse_time(at),
        epoch=event.get("epoch") or run.epoch,
        approval_id=event.get("approval_id") or "",
        data={name: value for name, value in event.items() if name not in _NOT_DATA and value is not None},
        content=event.get("content") or None,
        is_receipt=event["type"] in RECEIPT_TYPES,
        failed=event.get("passed") is False,
    )
    defer(_insert, (run, receipt))


def mark_due(run_ids: Iterable[str]) -> None:
    now = timezone.now()
    # One by one and in order, so that two transactions never wait for each other's rows.
    for run_id in sorted(set(run_ids)):
        # A run that is due already keeps its place in the queue, however often it changes.
        earliest = Case(When(due_at__lte=now, then=F("due_at")), default=Value(now))
        Run.objects.filter(pk=run_id).update(due_at=earliest)


def mark_runs_due(runs: Collection[Run]) -> None:
    """Like `mark_due`, but a locked run that is due already needs no statement."""
    now = timezone.now()
    for run in runs:
        if run.is_locked and (run.due_at is None or run.due_at > now):
            run.due_at = now
            run.save(update_fields=["due_at"])
    mark_due({run.id for run in runs} - {run.id for run in runs if run.is_locked})


def _insert(receipts: list[tuple[Run, Event]]) -> None:
    Event.objects.bulk_create([receipt for _, receipt in receipts], ignore_conflicts=True)
    mark_runs_due([run for run, _ in receipts])
    writes = [(run, receipt) for run, receipt in receipts if _is_about_a_write(receipt)]
    # A completed run answers for its children's approved writes, and stops owing one that any run of its tree does.
    affected = [Run.objects.filter(pk__in=ids_above(run)) for run in {run for run, _ in writes if run.parent_id}]
    trees = {run.root_id for run, receipt in writes if receipt.data.get("state") == "verified"}
    # A run that is due may be being assessed at this moment, from what was stored before these receipts.
    may_owe = Q(finding__in=WITH_UNDONE_ACTIONS) | Q(due_at__isnull=False)
    affected += [tree_of(root_id).filter(may_owe) for root_id in trees]
    mark_due(run_id for runs in affected for run_id in runs.filter(ended="completed").values_list("pk", flat=True))


def _is_about_a_write(receipt: Event) -> bool:
    """An undo is left out: it changes no other run's verdict, and lacks the root's lock."""
    data = receipt.data
    return bool(receipt.approval_id) and data.get("effect_class") != "read" and data.get("state") != "compensated"
