"""Keeping the receipts of finished actions out of a long run's verdict, until it needs them. The run is locked."""

from datetime import datetime

from foundation.core.batches import batched
from runs.models import Event, Run, Summary
from runs.rules.figures import add_days, claims_by_day
from runs.rules.receipts import History
from runs.rules.setting_aside import UNDER_WAY, spare_operations, stands_alone

_FEWEST = 10
"""Fewer cost less to read again than to mark."""
_AT_ONCE = 900


def set_aside(run: Run, summary: Summary, history: History, now: datetime) -> None:
    if run.ended or run.verdict not in UNDER_WAY or not stands_alone(history):
        return
    spare = spare_operations(history, run.epoch)
    if len(spare) < _FEWEST:
        return
    add_days(summary.claims_aside, claims_by_day(spare, summary.zone))
    for ids in batched((one.sequence for receipts in spare for one in receipts), _AT_ONCE):
        Event.objects.filter(pk__in=ids).update(set_aside_at=now)


def bring_back(summary: Summary) -> None:
    Event.objects.filter(run_id=summary.run_id, is_receipt=True, set_aside_at__isnull=False).update(set_aside_at=None)
    summary.claims_aside = {}
    summary.save(update_fields=["claims_aside"])
