"""Adding events to a run and taking them out again, with its summary kept in step. The caller holds the run's lock."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from django.db import connection

from foundation.core import jsontext
from foundation.core.batches import batched
from runs.models import Event, Run, Summary
from runs.rules.figures import Days, add, add_days, day_of
from runs.rules.receipts import RECEIPT_TYPES, Receipt, signs_of_life
from runs.selectors.history import progress_of
from runs.selectors.results import RESULT_IN
from runs.services.indexing import index_again, index_events
from runs.services.receipts import mark_runs_due

_AT_ONCE = 900
_TOKENS = ("input_tokens", "cached_tokens", "output_tokens")


def unseen(run: Run, source: str, events: Sequence[Event]) -> list[Event]:
    """The first event under each key that this source has not used in the run before."""
    first: dict[str, Event] = {}
    for event in events:
        first.setdefault(event.key, event)
    for keys in batched(list(first), _AT_ONCE):
        for key in run.events.filter(source=source, key__in=keys).values_list("key", flat=True):
            del first[key]
    return list(first.values())


def change_events(
    run: Run, source: str, added: Sequence[Event], removed: Sequence[Event] = (), *, worker: str | None = None
) -> None:
    """`worker` is the sender's name if it works in the run, which makes its events signs of life."""
    if not added and not removed:
        return
    summary = Summary.objects.filter(run=run).first() or Summary(run=run, zone=run.workspace.time_zone)
    if removed:
        Event.objects.filter(pk__in=[event.pk for event in removed]).delete()
        add_days(summary.usage, _usage(removed, summary.zone), -1)
        add(summary.calls_by_tool, _calls_by_tool(removed), -1)
        gone = {event.key for event in removed}
        summary.signs_of_life = [one for one in summary.signs_of_life if Receipt.from_json(one).key not in gone]

    for event in added:
        event.run_id, event.workspace_id, event.source = run.id, run.workspace_id, source
        event.epoch = event.epoch or run.epoch
        event.is_receipt = event.type in RECEIPT_TYPES
        event.failed = "failed" in event.data
        event.retry = event.type in ("model_call", "tool_call") and event.data.get("attempt", 1) > 1
        if event.type == "model_call" or event.retry:
            event.tokens = event.data.get("input_tokens", 0) + event.data.get("output_tokens", 0)
    _insert(added)
    # An event that is removed and added again has a new type or price, but the same words.
    rewritten = {event.key for event in removed}
    if rewritten - {event.key for event in added}:
        index_again(run)
    else:
        index_events(run, (event for event in added if event.key not in rewritten))

    add_days(summary.usage, _usage(added, summary.zone))
    add(summary.calls_by_tool, _calls_by_tool(added))
    if worker:
        _note_signs_of_life(run, summary, worker, added)
    summary.save(force_insert=summary._state.adding)
    mark_runs_due([run])


def move_to_zone(summary: Summary, zone: str) -> None:
    calls = Event.objects.filter(run_id=summary.run_id, type__in=("model_call", "tool_call")).defer("content")
    summary.usage, summary.zone = _usage(calls.iterator() if summary.usage else (), zone), zone


def copy_of(event: Event) -> Event:
    """An unsaved event to change and store in the place of this one."""
    same = {name: getattr(event, name) for name in ("key", "type", "at", "epoch", "content", "cost")}
    return Event(data=dict(event.data), **same)


def _insert(events: Sequence[Event]) -> None:
    """Written in SQL, because `bulk_create` took half the time of storing a batch of events.

    That time is spent holding the write lock, so on SQLite every proposal and decision would wait for it.
    """
    fields = [field for field in Event._meta.concrete_fields if not field.primary_key]
    columns = ", ".join(connection.ops.quote_name(str(field.column)) for field in fields)
    adapt_time, rows = connection.ops.adapt_datetimefield_value, []
    names = [field.attname for field in fields]
    values_of = attrgetter(*names)
    for event in events:
        row = dict(zip(names, values_of(event), strict=True))
        row["at"], row["data"] = adapt_time(event.at), jsontext.dumps(event.data)
        content = event.content
        if RESULT_IN in event.data:
            content = {name: value for name, value in content.items() if name != "result"}
        row["content"] = jsontext.dumps(content) if content else None
        rows.append(list(row.values()))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            # Django translates the driver's errors only for `execute`.
            with connection.wrap_database_errors, cursor.copy(f"COPY runs_event ({columns}) FROM STDIN") as copy:
                for values in rows:
                    copy.write_row(values)
        else:
            places = ", ".join(["%s"] * len(fields))
            cursor.executemany(f"INSERT INTO runs_event ({columns}) VALUES ({places})", rows)  # noqa: S608


def _usage(events: Iterable[Event], zone: str) -> Days:
    alike: dict[tuple[str, str, str], list[Event]] = defaultdict(list)
    for event in events:
        if event.type in ("tool_call", "model_call"):
            alike[day_of(event.at, zone), event.type, event.data.get("model", "")].append(event)
    days: dict[str, Counter[str]] = defaultdict(Counter)
    for (day, kind, model), calls in alike.items():
        days[day].update(retries=sum(call.retry for call in calls))
        if kind == "tool_call":
            days[day].update(tool_calls=len(calls))
            continue
        used = {name: sum(call.data.get(name, 0) for call in calls) for name in _TOKENS}
        costs = [call.cost for call in calls if call.cost is not None]
        used |= {"model_calls": len(calls), "cost": sum(costs), "unpriced_calls": len(calls) - len(costs)}
        days[day].update(used | {f"{name}|{model}": value for name, value in used.items()})
    return dict(days)


def _calls_by_tool(events: Iterable[Event]) -> Counter[str]:
    return Counter(event.data.get("tool", "") for event in events if event.type == "tool_call")


def _note_signs_of_life(run: Run, summary: Summary, worker: str, added: Sequence[Event]) -> None:
    # Receipts are left out, since the verdict reads all of those from the event table.
    new = [
        Receipt(one.type, one.at, worker, "worker", one.key, one.epoch, _for_the_verdict(one))
        for one in added
        if not one.is_receipt
    ]
    old = [Receipt.from_json(stored) for stored in summary.signs_of_life]
    # A milestone that arrives out of order can only be placed among all the others, which the summary has dropped.
    reached = max((one.at for one in old if one.type == "progress"), default=None)
    if reached and any(one.type == "progress" and one.at <= reached for one in new):
        new += progress_of(run)
    summary.signs_of_life = [receipt.to_json() for receipt in signs_of_life([*old, *new])]


def _for_the_verdict(event: Event) -> dict[str, str]:
    return {name: event.data[name] for name in ("tool", "digest", "milestone") if name in event.data}
