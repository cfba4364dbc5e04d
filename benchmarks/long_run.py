"""Opening a run of 50,000 events against one of 500: at rest, and when an event has just made its verdict stale."""

import statistics
from collections.abc import Iterator

from benchmarks.bench import OPERATOR, Bench, Figure, fresh_key
from benchmarks.events import _event as sample_event

_SHORT, _ROUNDS = 500, 15


def measure(bench: Bench) -> Iterator[Figure]:
    bench.server.start()
    long = round(bench.size(50_000, least=2000), -3)
    runs = [_run_of(bench, size) for size in (_SHORT, long)]
    for what, query, live in (("first steps", "", False), ("latest steps, just after an event", "?latest=1", True)):
        rounds = [[_open(bench, run, query, live) for run in runs] for _ in range(1 + _ROUNDS)]
        small, large = (statistics.median(seconds for seconds, _ in side) for side in zip(*rounds[1:], strict=True))
        detail = f"{large * 1000:.0f} ms against {small * 1000:.0f} ms"
        yield Figure(f"a run of {long:,} events: {what}", large / small, f"x at {_SHORT}", detail, at_most=2)


def _run_of(bench: Bench, size: int) -> str:
    run: str = bench.agent.post("/runs", key=fresh_key()).ok()["id"]
    for start in range(0, size, _SHORT):
        bench.agent.post(f"/runs/{run}/events", events=list(map(sample_event, range(start, start + _SHORT)))).ok()
    return run


def _open(bench: Bench, run: str, query: str, live: bool) -> tuple[float, int]:
    if live:
        bench.agent.post(f"/runs/{run}/events", events=[{"id": fresh_key(), "type": "heartbeat"}]).ok()
    seconds, queries = bench.server.call("benchmarks.site.timing:page", OPERATOR, f"/runs/{run}{query}")
    return seconds, queries
