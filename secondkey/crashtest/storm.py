"""Seeded faults, one after another, each while requests are in flight."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass

from secondkey.crashtest.faults import Faults
from secondkey.crashtest.load import Load, plan_jobs
from secondkey.crashtest.promises import broken_promises
from secondkey.crashtest.stage import Stage

# How long the test waits without any progress. A delivery that has failed often is retried only after minutes.
_STALLED_SECONDS = 240
_MOST_UNFINISHED = 150


@dataclass(frozen=True)
class Outcome:
    promises: dict[str, list[str]]
    faults: Counter[str]
    figures: dict[str, int]


def run_storm(stage: Stage, *, approvals: int, faults: int, seed: int, progress: Callable[[str], None]) -> Outcome:
    with ExitStack() as stack:
        load, catalogue = Load(stage, plan_jobs(approvals, seed), stack), Faults(stage, seed)
        schedule, began = catalogue.schedule(faults), time.monotonic()
        for number, (name, seconds) in enumerate(schedule, 1):
            _strike(load, catalogue, name, seconds, up_to=approvals * number // faults)
            elapsed = time.monotonic() - began
            progress(f"fault {number} of {faults} ({name}), {load.decided} refunds decided, {elapsed:.0f} s")
        load.admit(approvals)
        _until_none(load, lambda: len(load.unfinished()) + _outbox(stage))
        return Outcome(broken_promises(stage, load), Counter(name for name, _ in schedule), _figures(stage, load))


def _strike(load: Load, catalogue: Faults, name: str, seconds: float, *, up_to: int) -> None:
    """The fault begins when a third of its share of the load is decided, and the rest runs into it."""
    start = load.admitted + (up_to - load.admitted) // 3
    load.admit(up_to)
    _until_none(load, lambda: start - load.decided)
    with catalogue.kinds[name]():
        time.sleep(seconds)
    _until_none(load, lambda: max(up_to - load.decided, len(load.unfinished()) - _MOST_UNFINISHED))


def _until_none(load: Load, left: Callable[[], int]) -> None:
    """Wait until `left` is zero, or has stopped falling. The final checks then report what was left undone."""
    least, since, recovered = left(), time.monotonic(), 0.0
    while (now_left := left()) > 0 and (now := time.monotonic()) - since < _STALLED_SECONDS:
        if now_left < least:
            least, since = now_left, now
        if now - recovered > 1:
            load.recover()
            recovered = now
        time.sleep(0.2)


def _outbox(stage: Stage) -> int:
    return int(stage.server.call(f"{__name__}:pending_resumes"))


def pending_resumes() -> int:
    """Runs in the deployment's console."""
    from foundation.deliveries.selectors import pending  # noqa: PLC0415 - only there are the models on the right database

    return pending().filter(kind="event").count()


def _figures(stage: Stage, load: Load) -> dict[str, int]:
    retried = stage.agent.retried + stage.reviewer.retried
    return {
        "requests": len(load.jobs) + sum(one.requests for one in load.standing),
        "refunds": len(load.jobs),
        "denied": sum(job.decision == "deny" for job in load.jobs.values()),
        "writes": load.destination.writes.total(),
        "reconciled": load.reconciled,
        "standing approvals": len(load.standing),
        "standing approvals used": sum(one.used for one in load.standing),
        "webhook calls": len(stage.receiver.received),
        "mails": stage.mail.taken,
        **{f"calls repeated after {reason}": count for reason, count in sorted(retried.items())},
    }
