"""Exports, as streams of text in constant memory. Each is itself recorded before it starts."""

import csv
import io
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import Any

from django.db.models import Max, Min

from approvals.models import Approval
from approvals.selectors import decisions_of
from approvals.selectors.cases import WITH_DECISIONS, approvers_of, confirmer_of
from approvals.selectors.send_backs import sender_of
from foundation.accounts.actors import Actor
from foundation.audit import selectors
from foundation.audit.services import checkpoints, record_alone
from foundation.core import jsontext
from foundation.core.batches import batched
from foundation.core.text import reveal
from oversight.compliance.exceptions import during
from oversight.compliance.schemas import Period, Search
from oversight.compliance.search import READERS, lines_for, names_in, search

_BATCH = 200
_PIECE = 64 * 1024
_ENTRY_COLUMNS = (
    "seq", "at", "who", "actor_kind", "actor_id", "roles", "channel", "solo", "action", "subject", "title",
    "tool", "rule", "outcome", "policy_version", "facts", "hash",
)  # fmt: skip
_REQUEST_COLUMNS = (
    "id", "created_at", "agent", "run", "requested_by", "title", "tool", "destination", "arguments", "cost", "currency",
    "revision", "fingerprint", "policy_version", "rule", "status", "reason", "resolved_at", "approved_by", "denied_by",
    "effect", "operation_id", "reference", "erased_at", "reason_code", "confirmed_by", "sent_back_by", "sampled",
    "standing_of", "cost_before_edit",
)  # fmt: skip


def chain_export(actor: Actor, since: datetime | None = None) -> Iterator[str]:
    """What `audit verify` accepts. It always runs to the head, so that any later checkpoint can be compared."""
    note_export(actor, "chain", Period(since=since))
    first = selectors.first_since(actor.workspace_id, since) if since else 1
    head = selectors.head_of(actor.workspace_id)
    return checkpoints.export_lines(actor.workspace_id, first=min(first, head[0] + 1), head=head)


def entries_csv(actor: Actor, query: Search) -> Iterator[str]:
    entries, names = search(actor, query), names_in(actor.workspace_id)
    note_export(actor, "entries", query)
    found = selectors.in_order(entries, 1, selectors.head_of(actor.workspace_id)[0])
    rows = (
        (
            *(entry.seq, entry.at, line.who, entry.actor_kind, entry.actor_id, entry.roles, entry.channel, entry.solo),
            *(entry.action, entry.subject_id, line.about, entry.tool, entry.rule, entry.outcome, entry.policy_version),
            *(entry.facts, entry.hash),
        )
        for batch in batched(found, _BATCH)
        for line in lines_for(actor.workspace_id, batch, names)
        for entry in [line.entry]
    )
    return as_csv(_ENTRY_COLUMNS, rows)


def requests_csv(actor: Actor, period: Period) -> Iterator[str]:
    note_export(actor, "requests", period)
    return requests_table(actor.workspace_id, period)


def requests_table(workspace_id: str, period: Period) -> Iterator[str]:
    return as_csv(_REQUEST_COLUMNS, (_request_row(one) for batch in requests_in(workspace_id, period) for one in batch))


def requests_in(workspace_id: str, period: Period) -> Iterator[list[Approval]]:
    """Those made in the period, oldest first, a batch at a time."""
    everything = Approval.objects.filter(workspace_id=workspace_id)
    span = everything.filter(during(period, "created_at")).aggregate(first=Min("pk"), last=Max("pk"))
    rows, start = (
        everything.select_related("run", "agent").prefetch_related(WITH_DECISIONS).order_by("pk"),
        {"pk__gte": span["first"]},
    )
    # By id, which one index serves in order. Ids sort by age, so hardly any row is passed over.
    while span["last"] and (batch := list(rows.filter(**start, pk__lte=span["last"])[:_BATCH])):
        yield [one for one in batch if period.holds(one.created_at)]
        start = {"pk__gt": batch[-1].pk}


def note_export(actor: Actor, kind: str, query: Period) -> None:
    actor.require(*READERS)
    filters = query.model_dump(exclude={"since", "until"}, exclude_defaults=True)
    facts = {"kind": kind, "since": query.since, "until": query.until}
    record_alone(
        actor, "audit.exported", actor.workspace_id, facts=facts, content={"filters": filters} if filters else None
    )


def as_csv(columns: Iterable[str], rows: Iterable[Iterable[Any]]) -> Iterator[str]:
    """With a byte-order mark, without which Excel reads UTF-8 as something else."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    yield "\ufeff" + ",".join(columns) + "\r\n"
    for row in rows:
        writer.writerow(map(cell, row))
        yield buffer.getvalue()
        buffer.seek(0)
        buffer.truncate()


def cell(value: Any) -> str:
    """Text that a spreadsheet would take for a formula, a number or a date gets a leading apostrophe."""
    if value is None or value == "":
        return ""
    if isinstance(value, datetime):
        return jsontext.format_time(value)
    if not isinstance(value, str):
        return reveal(jsontext.dumps(value))
    text = reveal(value)
    return text if text[0].isalpha() else f"'{text}"


def in_pieces(texts: Iterable[str]) -> Iterator[bytes]:
    """Joined into pieces large enough to be worth a write each."""
    piece = bytearray()
    for text in texts:
        piece += text.encode()
        if len(piece) >= _PIECE:
            yield bytes(piece)
            piece.clear()
    yield bytes(piece)


def _request_row(one: Approval) -> tuple[Any, ...]:
    decisions = decisions_of(one)
    approvers = " ".join(vote.person.email for vote in approvers_of(one))
    confirmer, sender = (vote.person.email if vote else "" for vote in (confirmer_of(one), sender_of(one)))
    deniers = " ".join(vote.person.email for vote in decisions if vote.decision == "deny")
    return (
        *(one.id, one.created_at, one.agent.name, one.run.key, one.requested_by, one.title, one.tool, one.destination),
        *(
            one.arguments,
            "" if one.changes else one.cost_amount,
            one.cost_currency,
            one.revision,
            one.fingerprint,
            one.policy_version,
            one.rule,
        ),
        *(
            one.status,
            one.reason,
            one.resolved_at,
            approvers,
            deniers,
            one.effect_state,
            one.operation_id,
            one.reference,
        ),
        *(one.erased_at, one.reason_code, confirmer, sender, "yes" if one.sampled_by else "", one.standing_of_id),
        one.cost_amount if one.changes else "",
    )
