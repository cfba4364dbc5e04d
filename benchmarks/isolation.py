"""What one dead receiver, or one flooding agent, costs everyone else."""

import threading
import time
from collections.abc import Iterator

from benchmarks.bench import WORKSPACE, Bench, Figure, fresh_key, p95, proposal
from benchmarks.crowd import Crowd
from benchmarks.latency import arrivals, decide_in_turn

_FLOOD_CONNECTIONS = 200


def measure(bench: Bench) -> Iterator[Figure]:
    bench.server.start()
    yield _beside_a_dead_receiver(bench)
    yield _beside_a_flood(bench)


def _beside_a_dead_receiver(bench: Bench) -> Figure:
    agent, samples, stuck = bench.api(agent="hooked"), bench.size(100, least=20), bench.size(500, least=20)

    def webhooks() -> list[float]:
        return decide_in_turn(bench, bench.propose_many(agent, samples), lambda: arrivals(bench.receiver))

    alone, over = webhooks(), threading.Event()
    bench.bad_receiver.answer = lambda request: over.wait(600) and 200
    for approval in bench.propose_many(bench.api(agent="unlucky"), stuck):
        bench.reviewer.decide(approval).ok()
    beside = webhooks()
    over.set()
    return _figure(f"decision to webhook, p95, beside {stuck} resumes for a receiver that hangs", beside, alone)


def _beside_a_flood(bench: Bench) -> Figure:
    def proposals() -> list[float]:
        times = []
        for _ in range(bench.size(200, least=20)):
            started = time.perf_counter()
            bench.agent.post("/approvals", **proposal(fresh_key())).ok()
            times.append(time.perf_counter() - started)
            time.sleep(0.05)
        return times

    time.sleep(5)
    alone = proposals()
    with Crowd(bench.server.ports[0], bench.server.token(WORKSPACE, agent="flood")) as crowd:
        crowd.flood(_FLOOD_CONNECTIONS)
        time.sleep(1)
        beside = proposals()
    return _figure(f"one proposal, p95, beside an agent flooding on {_FLOOD_CONNECTIONS} connections", beside, alone)


def _figure(what: str, beside: list[float], alone: list[float]) -> Figure:
    return Figure(
        what, p95(beside) / p95(alone), "x alone", f"{p95(beside) * 1000:.0f} ms against {p95(alone) * 1000:.0f} ms"
    )
