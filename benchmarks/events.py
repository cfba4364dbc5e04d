"""Event intake in batches, against a bare view that hands the same events to `bulk_create`."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.bench import Bench, Figure, fresh_key

_BATCH = 500
_MODEL_CALL = {"type": "model_call", "model": "gpt-4o", "provider": "openai", "output_tokens": 80, "duration": 1.2}


def measure(bench: Bench) -> Iterator[Figure]:
    bench.server.start()
    events, rounds = [_event(number) for number in range(_BATCH)], []
    for _ in range(1 + bench.size(40, least=3)):
        run = bench.agent.post("/runs", key=fresh_key()).ok()["id"]
        rounds.append([_rate(bench, path, events) for path in (f"/runs/{run}/events", f"/bare/events/{run}")])
    ours, bare = (statistics.median(rates) for rates in zip(*rounds[1:], strict=True))
    detail = f"{ours:,.0f} against {bare:,.0f} events a second"
    yield Figure(f"event intake in batches of {_BATCH}", ours / bare, "x bare rate", detail, at_least=0.5)


def _event(number: int) -> dict[str, Any]:
    call = {"call_id": f"call-{number}", "tool": "get_order", "arguments": {"order": f"W{number}"}}
    kinds = (
        {"type": "message", "role": "user", "content": f"Where is order W{number}? It was due on Monday."},
        {**_MODEL_CALL, "input_tokens": 900 + number},
        {"type": "tool_call", **call, "result": {"status": "delivered", "items": 3}},
        {"type": "progress", "milestone": f"step {number}"},
    )
    return {"id": f"event-{number}", **kinds[number % len(kinds)]}


def _rate(bench: Bench, path: str, events: list[dict[str, Any]]) -> float:
    started = time.perf_counter()
    bench.agent.post(path, events=events).ok()
    return len(events) / (time.perf_counter() - started)
