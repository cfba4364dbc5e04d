"""A run's verdict: the first line that fits, from the set of its receipts and the time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import NamedTuple

from foundation.core.durations import describe_duration
from runs.rules.receipts import REPEATS, SECONDKEY, Contract, History, Receipt, Wait

RESUME_PATIENCE = timedelta(minutes=1)
GRACE = timedelta(minutes=1)
"""How long a verifier's report or a request's expiry may lag before the owner is troubled."""
LONG_SILENCE = timedelta(hours=1)
"""After this, a run whose contract sets no pace is no longer called working."""
RETURN_PATIENCE = timedelta(minutes=5)
"""How long a worker that outlived an unknown outcome may be quiet before it counts as gone."""


class Undone(NamedTuple):
    """An approved write that was never claimed, or that was tried and not carried out."""

    approval_id: str
    tool: str
    proposed_at: datetime
    in_child: bool = False
    in_doubt: bool = False
    """Still being attempted, or unknown. Only a child's can be, since the run's own would be an uncertain effect."""


@dataclass(frozen=True, slots=True)
class RunFacts:
    contract: Contract
    created_at: datetime
    owner: str = ""
    epoch: int = 1
    assigned_at: datetime | None = None
    started_at: datetime | None = None
    """The first proposal of this epoch, which may have left no receipt."""
    cut_off_at: datetime | None = None
    """When a run above it ended, and so ended this one."""
    undone: tuple[Undone, ...] = ()
    """Its own and those of the runs below it. Given only for a run that has completed."""


class Evidence(NamedTuple):
    kind: str
    detail: str
    source: str
    at: datetime
    owner: str
    subject: str = ""
    """The id of the request or operation that it concerns."""
    firm_at: datetime | None = None
    """Until then it may be only a delay."""


class Assessment(NamedTuple):
    verdict: str
    evidence: list[Evidence]
    changes_at: datetime | None
    """The next moment at which time alone could change it."""
    finished_at: datetime | None
    firm: bool
    finding: str


class _Found(NamedTuple):
    verdict: str
    evidence: list[Evidence]
    finding: str = ""


_Line = _Found | None


def assess(run: RunFacts, receipts: Iterable[Receipt] | History, now: datetime) -> Assessment:
    case = _Case(run, receipts if isinstance(receipts, History) else History(receipts), now)
    verdict, evidence, finding = next(found for line in _LINES if (found := line(case)))
    firm_times = [item.firm_at for item in evidence if item.firm_at and item.firm_at > now]
    ahead = [moment for moment in (*case.clocks(), *firm_times) if moment > now]
    finished_at = case.finishes[0].at if case.finishes else None
    firm = len(firm_times) < len(evidence)
    return Assessment(verdict, evidence, min(ahead, default=None), finished_at, firm, finding)


class _Case:
    def __init__(self, run: RunFacts, history: History, now: datetime) -> None:
        self.run, self.contract, self.history, self.now = run, run.contract, history, now
        self.activity = [one for one in history.all if one.epoch == run.epoch and one.is_activity]
        self.waits = history.waits()
        self.open_waits = [wait for wait in self.waits if wait.ended is None]
        self.checks = history.checks(run.contract.verifiers)
        self.writes = history.writes()
        self.progress = history.last_progress()
        self.accepted_at = run.assigned_at or run.created_at

    @cached_property
    def finishes(self) -> list[Receipt]:
        said = [one for one in self.history.of("finished") if one.epoch == self.run.epoch]
        if not said and self.run.cut_off_at:
            data = {"status": "cancelled", "with_parent": True}
            return [Receipt("finished", self.run.cut_off_at, SECONDKEY, "secondkey", "", self.run.epoch, data)]
        own = [one for one in said if one.own]
        # A worker that is told to stop ends as it can, and a cancelled one often fails. Neither is a conflict.
        if any(one.data.get("stopped") for one in own):
            return own
        return [one for one in said if one.own or not own or one.data["status"] != "failed"]

    @cached_property
    def started_at(self) -> datetime | None:
        return min(filter(None, [self.run.started_at, *(one.at for one in self.activity[:1])]), default=None)

    @cached_property
    def heartbeat_due(self) -> datetime | None:
        every = self.contract.heartbeat_every
        return self._latest(self.started_at, *(one.at for one in self.activity[-1:])) + every if every else None

    @cached_property
    def progress_due(self) -> datetime | None:
        every = self.contract.progress_every
        if not every or not self.started_at:
            return None
        return max([self.started_at, *([self.progress.at] if self.progress else []), *self._wait_ends()]) + every

    @cached_property
    def last_heard(self) -> datetime | None:
        return max(filter(None, [self.run.started_at, *(one.at for one in self.activity[-1:])]), default=None)

    @cached_property
    def holds_a_lease(self) -> bool:
        """Renewals leave no receipt, but a worker that stopped renewing would have made its effect unknown."""
        return any(one.own and one.data["state"] == "attempted" for one in self.history.effects())

    @cached_property
    def silent_at(self) -> datetime | None:
        if self.contract.heartbeat_every or self.contract.progress_every or self.holds_a_lease or not self.last_heard:
            return None
        return max([self.last_heard, *self._wait_ends()]) + LONG_SILENCE

    @cached_property
    def gone_at(self) -> datetime | None:
        """When a worker that has not been heard from since an outcome was reconciled counts as gone."""
        reconciled = [one for one in self.history.of("effect") if one.own and "reconciled_by" in one.data]
        if not reconciled or not self.last_heard or self.last_heard > reconciled[-1].at or self.holds_a_lease:
            return None
        doubts = [one.at for one in self.history.of("effect") if one.data["state"] == "unknown"]
        if doubts and self.last_heard < doubts[-1]:  # its lease ran out, and it has said nothing since
            return reconciled[-1].at
        return self.last_heard + (self.contract.heartbeat_every or RETURN_PATIENCE)

    def _latest(self, *moments: datetime | None) -> datetime:
        return max(filter(None, [self.accepted_at, *moments, *self._wait_ends()]))

    def _wait_ends(self) -> list[datetime]:
        return [wait.ended.at for wait in self.waits if wait.ended]

    def clocks(self) -> list[datetime]:
        if self.finishes:
            return []
        resumes = [one.at + RESUME_PATIENCE for one in self.history.undelivered()]
        deadlines = [wait.deadline for wait in self.open_waits]
        paces = [self.heartbeat_due, self.progress_due, self.silent_at, self.gone_at]
        return list(filter(None, [self.contract.deadline, *paces, *deadlines, *resumes]))

    def past(self, moment: datetime | None) -> bool:
        return moment is not None and self.now >= moment

    def cite(self, receipt: Receipt, detail: str, firm_at: datetime | None = None) -> Evidence:
        data = receipt.data
        subject = data.get("approval_id") or data.get("operation_id") or ""
        owner = data.get("owner") or self.run.owner
        return Evidence(receipt.type, detail, receipt.source, receipt.at, owner, subject, firm_at)

    def note(self, kind: str, detail: str, at: datetime, firm_at: datetime | None = None) -> Evidence:
        return Evidence(kind, detail, SECONDKEY, at, self.run.owner, "", firm_at)


def _conflict(case: _Case) -> _Line:
    evidence = []
    if len({one.data["status"] for one in case.finishes}) > 1:
        evidence += [_finish(case, one) for one in case.finishes]
    for latest in case.checks.values():
        if latest[0].data["method"] == "check" and len({one.data["passed"] for one in latest}) > 1:
            evidence += [_check(case, one) for one in latest]
    return _Found("unknown", evidence) if evidence else None


def _uncertain(case: _Case) -> _Line:
    unsure = {"unknown": "It is not known whether {} happened."}
    if case.finishes:
        unsure["attempted"] = "The run finished while {} was still being attempted."
    evidence = [
        case.cite(one, unsure[one.data["state"]].format(_operation(one)))
        for one in case.writes
        if one.data["state"] in unsure
    ]
    return _Found("uncertain_effect", evidence) if evidence else None


def _finished(case: _Case) -> _Line:
    if not case.finishes:
        return None
    finish = case.finishes[0]
    if finish.data["status"] != "completed":
        return _Found(finish.data["status"], [_finish(case, finish), *_happened(case)])
    return _completed(case, finish)


def _completed(case: _Case, finish: Receipt) -> _Line:
    names = case.contract.deliverables
    said = [one for name in names for one in case.checks.get(name, ())]
    firm_at = finish.at + GRACE if case.contract.verifiers else None
    wanted = f" from {' or '.join(case.contract.verifiers)}" if case.contract.verifiers else ""
    failed = [_check(case, one) for one in said if not one.data["passed"]]
    unchecked = [
        case.note("deliverable", f"“{name}” has no receipt{wanted}.", finish.at, firm_at)
        for name in names
        if name not in case.checks
    ]
    owed = _still_owed(case)
    if failed or unchecked or owed:
        happened = _happened(case)
        finding = "partly_done" if happened else "" if failed else "owed" if owed else "unchecked"
        context = [one._replace(firm_at=firm_at) for one in (*happened, _finish(case, finish))]
        return _Found("false_success", [*failed, *owed, *unchecked, *context], finding)

    evidence = [*(_check(case, one) for one in said), _finish(case, finish)]
    if case.run.undone:
        finding = "child_in_doubt" if any(one.in_doubt for one in case.run.undone) else "not_carried_out"
        return _Found("unverified_complete", [*(_undone(case, one) for one in case.run.undone), *evidence], finding)
    if not names:
        evidence.append(case.note("contract", "The contract names no deliverable to check.", case.run.created_at))
    if not names or any(one.data["method"] != "check" for one in said):
        return _Found("unverified_complete", evidence)
    self_checked = any(all(one.role == "worker" for one in case.checks[name]) for name in names)
    return _Found("verified_complete", evidence, "self_checked" if self_checked else "")


def _undone(case: _Case, action: Undone) -> Evidence:
    where = " in a child run" if action.in_child else ""
    detail = f"Approved{where}, and {'its outcome is not known' if action.in_doubt else 'not carried out'}"
    at, owner = action.proposed_at, case.run.owner
    return Evidence("request", f"{detail}: {action.tool}.", SECONDKEY, at, owner, action.approval_id)


def _happened(case: _Case) -> list[Evidence]:
    words = {"verified": "Already happened: {}.", "failed": "Ran and failed, and may have had its effect: {}."}
    return [
        case.cite(one, words[one.data["state"]].format(_operation(one)))
        for one in case.writes
        if one.data["state"] in words
    ]


def _still_owed(case: _Case) -> list[Evidence]:
    """Writes that were reconciled as not having happened, unless the same tool has done its work since."""
    evidence = []
    for effect in filter(_did_not_happen, case.writes):
        began = next(one.at for one in case.history.of("effect") if _same(one, effect, "operation_id"))
        done = [one for one in case.writes if one.data["state"] == "verified" and one.at >= began]
        if not any(_same(one, effect, "tool") for one in done):
            evidence.append(case.cite(effect, f"Still owed: {_operation(effect)} did not happen."))
    return evidence


def _did_not_happen(effect: Receipt) -> bool:
    return effect.data["state"] == "none" and "reconciled_by" in effect.data


def _same(one: Receipt, other: Receipt, field: str) -> bool:
    return field in one.data and one.data[field] == other.data.get(field)


def _waiting(case: _Case) -> _Line:
    waits = case.open_waits
    if not waits or case.past(case.contract.deadline) or any(one.missing or case.past(one.deadline) for one in waits):
        return None
    evidence = [case.cite(wait.opened, f"{_wait(wait)} is open.") for wait in waits]
    return _Found("waiting_for_approval" if any(wait.opened.own for wait in waits) else "waiting", evidence)


def _worker_gone(case: _Case) -> _Line:
    if not case.past(case.gone_at) or not case.last_heard:
        return None
    silence = case.note("heartbeat", "Its worker has not come back since an outcome was in doubt.", case.last_heard)
    passed = {name for name, said in case.checks.items() if all(one.data["passed"] for one in said)}
    unchecked = [
        case.note("deliverable", f"Still owed: a passed check of “{name}”.", case.accepted_at)
        for name in case.contract.deliverables
        if name not in passed
    ]
    owed = _still_owed(case)
    # Another call of the same tool may have been this one's retry, or may have been for something else.
    perhaps = [
        case.cite(one, f"Did not happen: one call of {_operation(one)}. See whether another call has made up for it.")
        for one in case.writes
        if _did_not_happen(one) and case.cite(one, "").subject not in {item.subject for item in owed}
    ]
    return _Found("unreachable", [silence, *owed, *perhaps, *unchecked, *_happened(case)], "worker_gone")


def _unreachable(case: _Case) -> _Line:
    evidence = []
    if case.past(case.heartbeat_due) and (every := case.contract.heartbeat_every):
        detail = f"A heartbeat is due every {describe_duration(every)}, and nothing has come since."
        last = case.activity[-1] if case.activity else None
        evidence.append(case.cite(last, detail) if last else case.note("heartbeat", detail, case.accepted_at))
    engine = case.history.of("engine")
    if engine and not engine[-1].data.get("has_worker"):
        evidence.append(case.cite(engine[-1], "Its engine has no worker for it."))
    evidence += [
        case.cite(one, "Its resume has been failing for more than a minute.")
        for one in case.history.undelivered()
        if case.past(one.at + RESUME_PATIENCE)
    ]
    return _Found("unreachable", evidence) if evidence else None


def _stuck(case: _Case) -> _Line:
    evidence = [found for wait in case.open_waits if (found := _bad_wait(case, wait))]
    if case.contract.deadline and case.past(case.contract.deadline):
        evidence.insert(0, case.note("deadline", "The run's deadline has passed.", case.contract.deadline))
    evidence += _no_progress(case) + _repeated_call(case)
    return _Found("stuck", evidence) if evidence else None


def _bad_wait(case: _Case, wait: Wait) -> Evidence | None:
    if wait.missing:
        return case.cite(wait.opened, f"{_wait(wait)} has no {' and no '.join(wait.missing)}.")
    if wait.deadline and case.past(wait.deadline):
        return case.cite(wait.opened, f"{_wait(wait)} is overdue.", wait.deadline + GRACE if wait.opened.own else None)
    return None


def _no_progress(case: _Case) -> list[Evidence]:
    every = case.contract.progress_every
    if not every or not case.past(case.progress_due):
        return []
    detail = f"A new milestone is due every {describe_duration(every)}."
    if case.progress:
        return [case.cite(case.progress, f"{detail} The last was “{case.progress.data['milestone']}”.")]
    return [case.note("progress", f"{detail} There has been none.", case.started_at or case.accepted_at)]


def _repeated_call(case: _Case) -> list[Evidence]:
    calls = [one for one in case.activity if one.type == "tool_call" and not one.own][-REPEATS:]
    digests = {one.data.get("digest") for one in calls}
    if len(calls) < REPEATS or len(digests) > 1 or None in digests:
        return []
    if case.progress and case.progress.at > calls[-1].at:
        return []
    return [case.cite(calls[-1], f"{calls[-1].data['tool']} was called three times in a row with the same result.")]


def _going(case: _Case) -> _Line:
    if not case.started_at:
        waiting = case.note("dispatch", "The run was accepted, and no work has begun.", case.accepted_at)
        return _Found("dispatched", [waiting])
    evidence = [case.cite(case.progress, f"Reached “{case.progress.data['milestone']}”.")] if case.progress else []
    if case.activity:
        last = case.activity[-1]
        evidence.append(case.cite(last, f"Last sign of life: {last.type.replace('_', ' ')}."))
    else:
        evidence.append(case.note("proposal", "It proposed an action.", case.started_at))
    return _Found("silent", [*evidence, *_happened(case)]) if case.past(case.silent_at) else _Found("working", evidence)


def _finish(case: _Case, receipt: Receipt) -> Evidence:
    if receipt.data.get("with_parent"):
        return case.cite(receipt, "It ended with its parent run.")
    if receipt.own:
        return case.cite(receipt, "A reviewer stopped the run." if receipt.data.get("stopped") else "It was cancelled.")
    return case.cite(receipt, f"Reported as {receipt.data['status']}.")


def _check(case: _Case, receipt: Receipt) -> Evidence:
    data = receipt.data
    how = "a check" if data["method"] == "check" else "a judgement"
    labels = [f"confidence {data['confidence']:.0%}"] if data.get("confidence") is not None else []
    labels += ["self-checked"] if receipt.role == "worker" else []
    suffix = f" ({', '.join(labels)})" if labels else ""
    return case.cite(receipt, f"“{data['name']}” {'passed' if data['passed'] else 'failed'} {how}{suffix}.")


def _operation(receipt: Receipt) -> str:
    return str(receipt.data.get("tool") or f"operation {receipt.data.get('operation_id')}")


def _wait(wait: Wait) -> str:
    data = wait.opened.data
    return f"The request for {data.get('tool') or 'approval'}" if wait.opened.own else f"The wait “{data['wait_id']}”"


_LINES: tuple[Callable[[_Case], _Line], ...] = (
    _conflict, _uncertain, _finished, _waiting, _worker_gone, _unreachable, _stuck, _going,
)  # fmt: skip
