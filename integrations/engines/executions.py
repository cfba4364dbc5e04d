"""Tying runs to their executions, and storing what is read of them."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.core import jsontext
from foundation.core.batches import batched
from foundation.core.errors import Conflict, Forbidden, Invalid
from foundation.core.transactions import write
from foundation.deliveries.errors import SendError
from foundation.deliveries.models import Runtime
from foundation.deliveries.selectors import runtime_named
from integrations.engines.models import Execution
from integrations.engines.schemas import Attachment, TemporalToken, read_token
from runs import services as runs
from runs.models import Run

_BATCH = 500


@dataclass
class Reading:
    """What is new in an execution. Events are as the API takes them, and a repeat is skipped."""

    cursor: dict[str, Any]
    events: list[dict[str, Any]] = field(default_factory=list)
    has_worker: bool = True
    finished: dict[str, Any] | None = None
    is_urgent: bool = False
    """Whether the next reading must come at once, however long nothing has changed."""


def attach_workflow(actor: Actor, given: Attachment) -> Run:
    """A Temporal workflow says which run it is. Conductor's executions are found without being announced."""
    if actor.agent is None:
        raise Forbidden("agents_only", "A workflow is attached with an agent's token.")
    runtime = runtime_named(actor.workspace_id, given.runtime or actor.agent.runtime)
    if runtime is None or runtime.kind != Runtime.Kind.TEMPORAL:
        raise Conflict("not_a_temporal_runtime", "Give this agent a Temporal runtime, or name one as `runtime`.")
    try:
        token = read_token(TemporalToken, given.token)
    except SendError as error:
        raise Invalid(error.detail, pointer="/token") from None
    with write():
        run = runs.lock_run(actor, given.run)
        execution = attach(run, runtime, token.model_dump_json())
        if execution.token != token.model_dump_json():
            Execution.objects.filter(pk=run.pk).update(token=token.model_dump_json())
            return reopen(actor, execution) if execution.closed else run
    return run


def attach(run: Run, runtime: Runtime, token: str) -> Execution:
    with write():
        return Execution.objects.get_or_create(run=run, defaults={"runtime": runtime, "token": token})[0]


def reopen(actor: Actor, execution: Execution) -> Run:
    """The engine has started again what it had ended, by a reset or a rerun. Old claims still stand."""
    with write():
        run = runs.assign(actor, execution.run_id, execution.runtime.name)
        Execution.objects.filter(pk=execution.pk).update(closed=False, due_at=timezone.now())
    execution.run, execution.closed = run, False
    return run


def read_soon(run_id: str) -> None:
    execution, now = Execution.objects.filter(pk=run_id), timezone.now()
    if execution.exists():
        with write():
            execution.update(due_at=now, changed_at=now)


def store(execution: Execution, reading: Reading) -> None:
    actor = Actor.of_agent(execution.run.agent, "system")
    for batch in batched(reading.events, _BATCH):
        runs.store_events(actor, execution.run_id, jsontext.make_storable(batch))
    if reading.has_worker != execution.has_worker or reading.finished:
        with write():
            runs.lock_root(execution.run.root_id)
            _store_state(actor, execution, reading)


def _store_state(actor: Actor, execution: Execution, reading: Reading) -> None:
    run, row = Run.objects.get(pk=execution.run_id), Execution.objects.filter(pk=execution.pk)
    if row.exclude(has_worker=reading.has_worker).update(has_worker=reading.has_worker):
        runs.write_receipt(run, {"type": "engine", "has_worker": reading.has_worker})
    # A run that Secondkey ended has its ending already, and another would read as a conflict.
    if reading.finished and (not run.ended or run.ended_with_parent):
        row.update(closed=True)
        runs.store_events(actor, run.id, [{**reading.finished, "id": f"{reading.finished['id']}/{run.epoch}"}])


def event(key: str, kind: str, at: datetime, *, since: datetime | None = None, **fields: Any) -> dict[str, Any]:
    """With `since`, a step that ran from then until `at`."""
    timing = {"at": since, "duration": max((at - since).total_seconds(), 0)} if since else {"at": at}
    given = {name: value for name, value in fields.items() if value is not None and value != ""}
    for name in given.keys() & {"tool", "call_id", "worker", "model", "provider"}:
        given[name] = given[name][:200]
    return {"id": key[-200:], "type": kind, **timing, **given}
