"""The steps of the `steady` benchmark. Each builds a past of some size, and returns a way to time one more step."""

import itertools
import secrets
import statistics
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from django.db import connection
from django.db.models import F
from django.test import Client
from django.urls import reverse

from approvals import services
from approvals.models import Approval
from approvals.notices.services import plan_notices
from approvals.schemas import EffectReport, Proposal
from benchmarks.bench import POLICY, REVIEWER, WORKSPACE, fresh_key, proposal
from benchmarks.site.actors import agent
from foundation.accounts.actors import Actor
from foundation.accounts.models import Grant, Person, User, Workspace
from foundation.accounts.selectors import person_with, workspace_named
from foundation.accounts.services import create_workspace, save_agent
from foundation.core.batches import batched
from foundation.core.schemas import parse
from policies.services import publish
from runs.models import Run
from runs.rules.otlp import RawSpan
from runs.services import current
from runs.services.traces import store_spans

Cost = tuple[float, float]
"""Seconds that passed, and seconds of this thread's CPU."""
Step = Callable[[], Cost]

_WARM_UP = 1


def compare(name: str, size: int, rounds: int) -> list[Cost]:
    build = {"total": _total, "denials": _denials, "span": _span, "verdict": _verdict, "notices": _notices}[name]
    small, large = build(size), build(10 * size)
    if name == "notices":
        # The slowest of ten times as many proposals is slower by chance alone, so both sizes get as many chances.
        small = partial(_worst_of, 10, small)
    return _medians([small, large], rounds)


def _worst_of(times: int, step: Step) -> Cost:
    return max(step() for _ in range(times))


def inbox_refresh(rounds: int) -> list[Cost]:
    """With a full page: a poll for the version on show, and one for an older version."""
    _propose_all(agent(), (proposal(fresh_key()) for _ in range(30)))
    browser = Client(headers={"HX-Request": "true"})
    browser.force_login(person_with(workspace_named(WORKSPACE), REVIEWER).user)

    def poll(version: str) -> str:
        return browser.get(reverse("inbox-list"), {"v": version}).content.decode()

    def unchanged() -> Cost:
        version = poll("").partition("v=")[2].partition('"')[0]
        return _timed(lambda: poll(version))

    return _medians([unchanged, lambda: _timed(lambda: poll(""))], rounds)


def run_of_calls(size: int) -> str:
    return Run.objects.get(key=f"calls-{size}").id


def _medians(steps: list[Step], rounds: int) -> list[Cost]:
    costs = [[step() for step in steps] for _ in range(_WARM_UP + rounds)][_WARM_UP:]
    return [
        (statistics.median(one[0] for one in each), statistics.median(one[1] for one in each))
        for each in zip(*costs, strict=True)
    ]


def _timed(work: Callable[[], object]) -> Cost:
    started, cpu = time.perf_counter(), time.thread_time()
    work()
    return time.perf_counter() - started, time.thread_time() - cpu


def _call(run: str, tool: str, **arguments: Any) -> dict[str, Any]:
    return {"run": run, "call_id": fresh_key(), "action": {"tool": tool, "arguments": arguments}}


def _propose_all(actor: Actor, bodies: Iterable[dict[str, Any]]) -> None:
    for batch in batched(bodies, 100):
        services.propose_many(actor, [parse(Proposal, body) for body in batch])


def _allowed(actor: Actor, body: dict[str, Any]) -> Approval:
    approval = services.propose(actor, parse(Proposal, body)).approval
    if approval.status != "approved":
        raise RuntimeError(f"The action is {approval.status}. {approval.reason}")
    return approval


def _total(size: int) -> Step:
    actor = agent()
    _propose_all(actor, (_call(f"paid-{size}-{n // 100}", "pay", to=size, amount=1 + n % 500) for n in range(size)))
    # Claiming and reporting each would take minutes.
    Approval.objects.filter(tool="pay").update(effect_state="verified")
    return lambda: _timed(lambda: _allowed(actor, _call(fresh_key(), "pay", to=size, amount=5)))


def _denials(size: int) -> Step:
    actor, run = agent(), fresh_key()
    _propose_all(actor, (_call(run, "wire_out", order=n) for n in range(size)))
    return lambda: _timed(lambda: _allowed(actor, _call(run, "get_order", order=1) | {"claim": {"claim_id": "only"}}))


def _span(size: int) -> Step:
    """Model calls and tool calls in turn, below a span that has not ended."""
    actor, trace_id, numbers = agent(), secrets.token_hex(16), itertools.count(2)

    def span() -> RawSpan:
        number, now = next(numbers), time.time_ns()
        model = {"operation.name": "chat", "request.model": "gpt-4o", "usage.input_tokens": 900}
        tool = {"operation.name": "execute_tool", "tool.name": "get_order", "tool.call.id": f"call-{number}"}
        attributes = {f"gen_ai.{name}": value for name, value in (model if number % 2 else tool).items()}
        return RawSpan(trace_id, f"{number:016x}", f"{1:016x}", "step", now, now + 1000, attributes, None, "")

    store_spans(actor, [span() for _ in range(size)])
    return lambda: _timed(lambda: store_spans(actor, [span()]))


def _verdict(size: int) -> Step:
    actor, numbers = agent(), itertools.count(1)

    def read() -> str:
        body = _call(f"calls-{size}", "get_order", order=1)
        approval = _allowed(actor, body | {"call_id": f"equal-{next(numbers)}", "claim": {"claim_id": "only"}})
        services.report(actor, approval.id, parse(EffectReport, {"claim_id": "only", "state": "verified"}))
        return approval.run_id

    for _ in range(size):
        read()
    return lambda: _timed(partial(current, Run.objects.get(pk=read())))


def _notices(people: int) -> Step:
    workspace = create_workspace(f"people-{people}", False)
    emails = [f"{number}@{workspace.slug}.example.com" for number in range(people)]
    users = User.objects.bulk_create(User(email=one) for one in emails)
    members = Person.objects.bulk_create(Person(workspace=workspace, user=one, email=one.email) for one in users)
    held = ((Grant.ROLE, "reviewer"), (Grant.GROUP, "leads"))
    Grant.objects.bulk_create(Grant(person=one, kind=kind, name=name) for one in members for kind, name in held)
    Workspace.objects.filter(pk=workspace.pk).update(directory_version=F("directory_version") + 1)
    workspace.refresh_from_db()
    publish(Actor.system(workspace), POLICY)
    asker, other = Actor.of_agent(save_agent(Actor.system(workspace), "support", None, "")), agent()

    def plan() -> None:
        try:
            plan_notices()
        finally:
            connection.close()

    def slowest_proposal() -> Cost:
        _propose_all(asker, (proposal(fresh_key()) for _ in range(30)))
        with ThreadPoolExecutor(1) as pool:
            planning, costs = pool.submit(plan), list[Cost]()
            while not (costs and planning.done()):
                costs.append(_timed(lambda: _allowed(other, _call(fresh_key(), "get_order", order=1))))
            planning.result()
        return max(costs)

    return slowest_proposal
