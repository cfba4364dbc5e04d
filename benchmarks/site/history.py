"""Ninety days of history at any size: a hundred requests made by the real services, then copied in SQL.

Copies get their own ids and times. Their audit entries keep the original's hashes, so that chain does not verify.
"""

from collections import Counter
from datetime import datetime, timedelta
from typing import Any

import time_machine
from django.db import connection, models, transaction
from django.utils import timezone

from approvals import services
from approvals.models import Approval, Decision
from approvals.schemas import ClaimInput, DecisionInput, EffectReport, Proposal
from benchmarks.bench import proposal
from benchmarks.site.actors import agent, reviewer
from foundation.audit.models import Entry
from foundation.core.database import update_statistics
from foundation.core.schemas import parse
from oversight.reviews.services.counting import count
from runs.models import Mark, Run, Summary, Tally
from runs.rules.figures import ALL_TIME, add
from runs.services import store_events
from runs.services.assessment import assess_due

ORIGINALS = 100
_PER_RUN = 5
_SPAN = timedelta(days=90)
_COPIES_AT_ONCE = 250
_COPIED: dict[type[models.Model], str] = {
    Run: "",
    Summary: "",
    Mark: "",
    Approval: "",
    Decision: "",
    Entry: "WHERE substr(subject_id, 1, 4) = 'apr_'",
}
_IDS = {"id", "root_id", "run_id", "approval_id", "subject_id"}


def fill(requests: int) -> dict[str, int]:
    began, copies = (timezone.now() - _SPAN).replace(microsecond=0), requests // ORIGINALS
    with time_machine.travel(began, tick=False):
        for number in range(ORIGINALS // _PER_RUN):
            _make_run(number)
        assess_due()
    moments = [began + timedelta(seconds=_SPAN.total_seconds() * number // copies) for number in range(1, copies)]
    _copy_rows(began, moments)
    _copy_tallies(moments)
    # What the server's sweeps would have done in those ninety days. Left undone, each page would do a part of it.
    assess_due()
    count(agent().workspace, seconds=3600)
    return {model.__name__: model._default_manager.count() for model in _COPIED}


def _make_run(number: int) -> None:
    """Three reads and two refunds. Of a hundred requests, one stays pending and four are denied."""
    actor, key = agent(), f"history-{number}"
    for step in range(3):
        read = {"run": key, "call_id": f"read-{step}", "action": {"tool": "get_order", "arguments": {"order": step}}}
        services.propose(actor, parse(Proposal, read))
    for decision in ("approve", "" if number == 0 else "deny" if number <= 4 else "approve"):
        body = proposal(key)
        approval = services.propose(actor, parse(Proposal, body)).approval
        if decision:
            _carry_out(approval, decision, body["action"])
    usage = {"id": "model", "type": "model_call", "model": "gpt-4o", "input_tokens": 900, "output_tokens": 80}
    check = {"id": "check", "type": "deliverable", "name": "refund", "passed": True, "method": "check"}
    end = {"id": "end", "type": "finished", "status": "failed" if number == 1 else "completed"}
    store_events(actor, approval.run_id, [usage, check, end] if number else [usage])


def _carry_out(approval: Approval, decision: str, action: dict[str, Any]) -> None:
    vote = {"decision": decision, "revision": 1, "fingerprint": approval.fingerprint, "reason": "Checked."}
    services.decide(reviewer(), approval.id, parse(DecisionInput, vote))
    if decision == "approve":
        claim = {"claim_id": "only", "action": action, "before": approval.before}
        services.claim(agent(), approval.id, parse(ClaimInput, claim))
        services.report(agent(), approval.id, parse(EffectReport, {"claim_id": "only", "state": "verified"}))


def _copy_rows(began: datetime, moments: list[datetime]) -> None:
    rows = [
        (n, f"{int(at.timestamp() * 1000):012x}", int((at - began).total_seconds()), at.date().isoformat())
        for n, at in enumerate(moments, 1)
    ]
    on_sqlite = connection.vendor == "sqlite"
    hurry = ["PRAGMA foreign_keys=OFF", "PRAGMA synchronous=OFF", "PRAGMA cache_size=-500000"]
    with connection.cursor() as cursor:
        for statement in hurry if on_sqlite else ["SET session_replication_role=replica", "SET jit=off"]:
            cursor.execute(statement)
        cursor.execute("CREATE TEMP TABLE copies (n integer PRIMARY KEY, stamp text, seconds integer, day text)")
        cursor.executemany("INSERT INTO copies VALUES (%s, %s, %s, %s)", rows)
        for model in _COPIED:
            _copy_table(cursor, model, len(rows))
        # What the server's sweep, or PostgreSQL's autovacuum, would have done by now.
        update_statistics()
        cursor.execute("PRAGMA wal_checkpoint(TRUNCATE)" if on_sqlite else "VACUUM ANALYZE")


def _copy_table(cursor: Any, model: type[models.Model], copies: int) -> None:
    table, head = model._meta.db_table, Entry.objects.count()
    fields = [field for field in model._meta.concrete_fields if field is not model._meta.auto_field]
    columns, values = ", ".join(f'"{f.column}"' for f in fields), ", ".join(_copied(f, head) for f in fields)
    cursor.execute(f"CREATE TEMP TABLE originals AS SELECT * FROM {table} {_COPIED[model]}")  # noqa: S608
    for first in range(1, copies + 1, _COPIES_AT_ONCE):
        chunk = f"c.n BETWEEN {first} AND {first + _COPIES_AT_ONCE - 1}"
        cursor.execute(
            f"INSERT INTO {table} ({columns}) SELECT {values} FROM copies c CROSS JOIN originals o "  # noqa: S608
            f"WHERE {chunk} ORDER BY c.n"
        )
    cursor.execute("DROP TABLE originals")


def _copied(field: Any, head: int) -> str:
    original = f'o."{field.column}"'
    if isinstance(field, models.DateTimeField):
        if connection.vendor == "sqlite":
            return f"datetime({original}, '+' || c.seconds || ' seconds')"
        return f"{original} + c.seconds * interval '1 second'"
    if field.column in _IDS:
        return f"substr({original}, 1, 4) || c.stamp || substr({original}, 17)"
    if field.column in ("key", "operation_id"):
        return f"substr({original}, 1, 24) || '-' || c.n"
    return {"seq": f"o.seq + c.n * {head}", "day": "c.day"}.get(field.column, original)


@transaction.atomic
def _copy_tallies(moments: list[datetime]) -> None:
    days = Counter(moment.date().isoformat() for moment in moments)
    for original in list(Tally.objects.all()):
        owner = {"workspace_id": original.workspace_id, "agent_id": original.agent_id}
        for period, times in ({ALL_TIME: len(moments)} if original.period == ALL_TIME else days).items():
            tally, _ = Tally.objects.get_or_create(**owner, period=period)
            add(tally.figures, original.figures, times)
            tally.save()
