"""Importing a file of runs. It is read twice: to find its faults while nothing is stored, then to store it."""

import difflib
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import IO, Any

from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.audit.services import record_alone
from foundation.core.errors import Invalid, Refusal
from foundation.core.text import counted
from foundation.core.transactions import write
from runs.models import Event, Run
from runs.rules import otlp
from runs.rules.agent_logs import AgentLogs
from runs.rules.dialects import keys_in
from runs.rules.import_files import records
from runs.rules.transcripts import KNOWN_KEYS, Transcript, is_transcript, read_transcript, transcript_of
from runs.schemas import NewRun
from runs.services.events import FURTHEST_AHEAD, store_prepared
from runs.services.indexing import index_events
from runs.services.lifecycle import create_run
from runs.services.preparing import Preparer
from runs.services.storing import change_events
from runs.services.titles import take_title
from runs.services.traces import fault_of, store_spans

MOST_FAULTS = 20

_Item = Transcript | list[otlp.RawSpan]


@dataclass
class Import:
    name: str
    open_file: Callable[[], IO[bytes]]
    zone: tzinfo = UTC
    check_keys: Callable[[Collection[str]], None] | None = None
    """Given the runs that a record names, it may refuse the record."""
    records: int = 0
    faults: list[str] = field(default_factory=list)
    bad_records: int = 0
    had_naive_times: bool = False
    unread_keys: set[str] = field(default_factory=set)
    odd_roles: set[str] = field(default_factory=set)
    new_runs: int = 0
    known_runs: int = 0
    new_events: int = 0
    new_spans: int = 0
    known_spans: int = 0

    def inspect(self, progress: Callable[[int], None] = lambda _: None) -> None:
        for place, item in self._items():
            progress(self.records + self.bad_records)
            if isinstance(item, Refusal):
                self.bad_records += 1
                self.faults += [f"{place}: {item.detail}".removeprefix(": ")] * (self.bad_records <= MOST_FAULTS)
                continue
            self.records += 1
            if isinstance(item, Transcript):
                self.had_naive_times |= item.had_naive_times
                self.unread_keys |= item.unread_keys if len(self.unread_keys) < MOST_FAULTS else set()
                self.odd_roles |= item.odd_roles if len(self.odd_roles) < MOST_FAULTS else set()

    def notices(self) -> list[str]:
        lines = []
        if self.odd_roles:
            roles = ", ".join(map(repr, sorted(self.odd_roles)))
            lines.append(f"Messages with these roles are kept as text, without their usage or tool calls: {roles}.")
        if self.unread_keys:
            lines.append(f"These keys are not imported: {', '.join(map(_with_suggestion, sorted(self.unread_keys)))}.")
        return lines

    def outcome(self) -> list[str]:
        lines = []
        if self.new_spans or self.known_spans:
            lines.append(f"Imported {counted(self.new_spans, 'span')}; {self.known_spans:,} already there.")
        if self.new_runs or self.known_runs or not lines:
            added = f"{counted(self.new_runs, 'run')} and {counted(self.new_events, 'event')}"
            lines.append(f"Imported {added}; {counted(self.known_runs, 'run')} already there.")
        return lines

    def store(self, actor: Actor, progress: Callable[[int], None]) -> None:
        """Bad records are passed over. Each run commits by itself, so an import that was cut off can be repeated."""
        preparer = Preparer(actor.workspace)
        for done, item in enumerate((item for _, item in self._items() if not isinstance(item, Refusal)), 1):
            if isinstance(item, Transcript):
                self._store_transcript(actor, preparer, item)
            else:
                self._store_spans(actor, item)
            progress(done)
        if self.new_events or self.new_spans:
            facts = {"runs": self.new_runs, "events": self.new_events, "spans": self.new_spans}
            record_alone(Actor.system(actor.workspace, actor.channel), "runs.imported", actor.id, facts=facts)

    def _store_transcript(self, actor: Actor, preparer: Preparer, transcript: Transcript) -> None:
        events = preparer.prepare(transcript.events)
        with write():
            new = NewRun(key=transcript.key, title=transcript.title)
            run, created = create_run(actor, new, created_at=transcript.began)
            if not created:
                _complete_earlier_import(actor, run, events)
            self.new_events += store_prepared(actor, run, events)
            take_title(run, events)
        self.new_runs += created
        self.known_runs += not created

    def _store_spans(self, actor: Actor, spans: list[otlp.RawSpan]) -> None:
        intake = store_spans(actor, spans)
        self.new_spans += intake.stored
        self.known_spans += len(spans) - intake.stored - intake.rejected
        if intake.rejected:
            raise Invalid(f"{intake.rejected} spans were left out: {intake.problem}")

    def _items(self) -> Iterator[tuple[str, _Item | Refusal]]:
        digests: dict[int, int] = {}
        logs, any_found = AgentLogs(), False
        for place, value in records(self.name, self.open_file):
            try:
                if logs.takes(value):
                    logs.add(value)
                    continue
                any_found = True
                item = self._checked(self._read(value))
                if isinstance(item, Transcript) and digests.setdefault(hash(item.key), hash(item.digest)) != hash(
                    item.digest
                ):
                    raise Invalid(f"An earlier transcript that differs from this one has the same id, {item.key!r}.")
            except Refusal as refusal:
                yield place, refusal
            else:
                yield place, item
        for line, names in logs.transcripts():
            any_found = True
            try:
                yield "", self._checked(transcript_of(line, names, self.zone, timezone.now()))
            except Refusal as refusal:
                yield f"session {line.id}", refusal
        if not any_found:
            yield "", Invalid("This log has no messages.")

    def _checked(self, item: _Item) -> _Item:
        if self.check_keys:
            self.check_keys({item.key} if isinstance(item, Transcript) else set().union(*map(keys_in, item)))
        return item

    def _read(self, value: Any) -> _Item:
        if isinstance(value, Invalid):
            raise value
        if isinstance(value, bytes):
            return _sound(otlp.from_protobuf(value))
        if isinstance(value, dict) and value.keys() & {"resourceSpans", "resource_spans"}:
            return _sound(otlp.from_json(value))
        if isinstance(value, dict) and not is_transcript(value):
            keys = ", ".join(repr(key[:40]) for key in list(value)[:8]) or "no keys"
            raise Invalid(f"Expected a transcript with 'messages', an agent's log or OTLP, but found {keys}.")
        return read_transcript(value, self.zone, timezone.now())


def _complete_earlier_import(actor: Actor, run: Run, events: Sequence[Event]) -> None:
    """A log that was imported while it was being written has calls that lack their result or final usage."""
    if run.erased:
        return
    given = {event.key: event for event in events}
    stored = run.events.filter(source=actor.id, type__in=("model_call", "tool_call"), epoch=run.epoch)
    outdated = [old for old in stored.iterator() if old.key in given and _says_more(given[old.key], old)]
    newer = [given[old.key] for old in outdated]
    for new, old in zip(newer, outdated, strict=True):
        new.at = old.at  # a transcript without times is given those of each import
    change_events(run, actor.id, newer, outdated)
    index_events(run, newer)


def _says_more(new: Event, old: Event) -> bool:
    if new.type == old.type == "model_call":
        return bool(new.data.get("output_tokens", 0) > old.data.get("output_tokens", 0))
    had, has = ((one.content or {}).keys() & {"result", "error"} for one in (old, new))
    return new.type == old.type and bool(old.content and has and not had)


def _sound(spans: list[otlp.RawSpan]) -> list[otlp.RawSpan]:
    latest = timezone.now() + FURTHEST_AHEAD
    for number, span in enumerate(spans, 1):
        if fault := fault_of(span, latest):
            raise Invalid(f"span {number}: {fault}")
    return spans


def _with_suggestion(key: str) -> str:
    close = difflib.get_close_matches(key.strip().lower(), KNOWN_KEYS, n=1, cutoff=0.8)
    return f"{key[:40]} (did you mean {close[0]}?)" if close and close[0] != key else key[:40]
