"""The evidence about a run, and what it says once order and repeats are taken out of it."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal

from foundation.core.durations import parse_duration

SECONDKEY = "secondkey"
CHECK_PREFIX = "check:"
RECEIPT_TYPES = frozenset({"wait", "wait_ended", "effect", "deliverable", "finished", "delivery", "engine"})
"""The verdict rests on the events of these types. Of the others it needs only what `signs_of_life` keeps."""

REPEATS = 3
_DONE = ("verified", "compensated")

Role = Literal["secondkey", "worker", "verifier"]


@dataclass(frozen=True, slots=True)
class Receipt:
    type: str
    at: datetime
    source: str
    role: Role
    key: str
    epoch: int = 1
    data: Mapping[str, Any] = field(default_factory=dict)
    sequence: int = 0
    """Orders Secondkey's own receipts, which are written in turn and so need no clock."""

    @property
    def own(self) -> bool:
        return self.role == SECONDKEY

    @property
    def is_activity(self) -> bool:
        """Whether it shows a worker alive. A lease that ran out does not, nor does an operator's answer."""
        if self.own and self.type == "effect":
            if self.data["state"] == "unknown":
                return "reported" in self.data
            return self.data["state"] != "compensated" and "reconciled_by" not in self.data
        return self.role == "worker" or (self.own and self.type == "wait")

    def time(self, name: str) -> datetime | None:
        return datetime.fromisoformat(value) if (value := self.data.get(name)) else None

    def to_json(self) -> list[Any]:
        return [self.type, self.at.isoformat(), self.source, self.role, self.key, self.epoch, self.data]

    @classmethod
    def from_json(cls, stored: list[Any]) -> "Receipt":
        kind, at, *rest = stored
        return cls(kind, datetime.fromisoformat(at), *rest)


@dataclass(frozen=True, slots=True)
class Contract:
    outcome: str = ""
    owner: str = ""
    deadline: datetime | None = None
    deliverables: tuple[str, ...] = ()
    verifiers: tuple[str, ...] = ()
    heartbeat_every: timedelta | None = None
    progress_every: timedelta | None = None

    @classmethod
    def from_json(cls, stored: Mapping[str, Any] | None) -> "Contract":
        readers: dict[str, Callable[[Any], Any]] = {
            "outcome": str,
            "owner": str,
            "deadline": datetime.fromisoformat,
            "deliverables": lambda names: tuple(dict.fromkeys(names)),
            "verifiers": tuple,
            "heartbeat_every": parse_duration,
            "progress_every": parse_duration,
        }
        return cls(**{name: readers[name](value) for name, value in (stored or {}).items() if name in readers})


@dataclass(frozen=True, slots=True)
class Wait:
    opened: Receipt
    ended: Receipt | None

    @property
    def missing(self) -> list[str]:
        needed = {"owner": "owner", "deadline": "deadline", "has_resume_token": "resume token"}
        return [] if self.opened.own else [word for name, word in needed.items() if not self.opened.data.get(name)]

    @property
    def deadline(self) -> datetime | None:
        return self.opened.time("deadline")


class History:
    """A run's receipts as a set: nothing read from it depends on the order of arrival."""

    def __init__(self, receipts: Iterable[Receipt]) -> None:
        distinct = {(receipt.role, receipt.source, receipt.key): receipt for receipt in receipts}
        self.all = sorted(distinct.values(), key=_in_time)
        self._by_type = _grouped(self.all, lambda receipt: receipt.type)

    def of(self, kind: str) -> list[Receipt]:
        return self._by_type.get(kind, [])

    def waits(self) -> list[Wait]:
        groups = _grouped(self.of("wait") + self.of("wait_ended"), lambda one: (one.own, one.data.get("wait_id")))
        return [
            wait for (own, _), group in groups.items() for wait in (_own_waits(group) if own else _reported_wait(group))
        ]

    def effects(self) -> list[Receipt]:
        """The receipt that gives each operation's present state."""
        return [_present_state(group) for group in self.operations()]

    def writes(self) -> list[Receipt]:
        return [one for one in self.effects() if one.data.get("effect_class") != "read"]

    def operations(self) -> list[list[Receipt]]:
        return list(_grouped(self.of("effect"), lambda one: one.data.get("operation_id")).values())

    def checks(self, verifiers: tuple[str, ...]) -> dict[str, list[Receipt]]:
        """For each deliverable, the latest word of each source that counts. A check outranks any judgement."""
        counted = [one for one in self.of("deliverable") if not verifiers or one.source in verifiers]
        latest = {}
        for name, group in _grouped(counted, lambda one: one.data["name"]).items():
            best = [one for one in group if one.data["method"] == "check"] or group
            by_source = _grouped(best, lambda one: (one.role, one.source)).values()
            latest[name] = [max(said, key=lambda one: (one.at, not one.data["passed"])) for said in by_source]
        return latest

    def last_progress(self) -> Receipt | None:
        """The receipt at which the milestone last changed."""
        changed = None
        for receipt in self.of("progress"):
            if changed is None or receipt.data["milestone"] != changed.data["milestone"]:
                changed = receipt
        return changed

    def undelivered(self) -> list[Receipt]:
        """For each request whose resume is failing, the first failure since one last arrived."""
        failing: dict[Any, Receipt] = {}
        for receipt in sorted(self.of("delivery"), key=lambda one: one.sequence):
            subject = receipt.data.get("approval_id") or receipt.data.get("delivery_id")
            failing.setdefault(subject, receipt)
            if receipt.data.get("state") == "delivered":
                del failing[subject]
        return list(failing.values())


def signs_of_life(receipts: Iterable[Receipt]) -> list[Receipt]:
    """What the verdict needs of a worker's other events.

    Those are the first, the last and the last calls of the newest epoch, and the progress around the latest change
    of milestone. What was kept before can be given again with new events, unless those hold older progress.
    """
    history = History(receipts)
    newest = max((receipt.epoch for receipt in history.all), default=0)
    current = [receipt for receipt in history.all if receipt.epoch == newest]
    calls = [receipt for receipt in current if receipt.type == "tool_call"]
    progress = history.of("progress")
    change = progress.index(changed) if (changed := history.last_progress()) else 0
    progress = progress[max(0, change - 1) : change + 1] + progress[-1:]
    return History([*current[:1], *current[-1:], *calls[-REPEATS:], *progress]).all


def _in_time(receipt: Receipt) -> tuple[datetime, int, str, str, str]:
    return receipt.at, receipt.sequence, receipt.role, receipt.source, receipt.key


def _grouped(receipts: Iterable[Receipt], key: Callable[[Receipt], Any]) -> dict[Any, list[Receipt]]:
    groups = defaultdict(list)
    for receipt in receipts:
        groups[key(receipt)].append(receipt)
    return dict(groups)


def _own_waits(group: list[Receipt]) -> list[Wait]:
    """A request can wait again under the same id, after it is reopened."""
    waits: list[Wait] = []
    for receipt in sorted(group, key=lambda one: one.sequence):
        if waits and waits[-1].ended is None:
            waits[-1] = Wait(waits[-1].opened, receipt)
        if receipt.type == "wait":
            waits.append(Wait(receipt, None))
    return waits


def _reported_wait(group: list[Receipt]) -> list[Wait]:
    opened = [one for one in group if one.type == "wait"]
    ended = [one for one in group if one.type == "wait_ended"]
    return [Wait(opened[-1], ended[-1] if ended else None)] if opened else []


def _present_state(group: list[Receipt]) -> Receipt:
    if own := [receipt for receipt in group if receipt.own]:
        latest = max(own, key=lambda one: one.sequence)
        if "approval_id" in latest.data or latest.data["state"] != "none":
            return latest
        # An effect with no request was reconciled as not having happened. Only the agent can report its retry.
        group = [latest, *(one for one in group if not one.own and (one.at > latest.at or one.data["state"] in _DONE))]
    # No later report takes back that something happened. Of two with the same time, the outcome follows the attempt.
    return max(group, key=lambda one: (one.data["state"] in _DONE, one.at, one.data["state"] != "attempted"))
