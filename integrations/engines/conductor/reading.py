"""One look at an execution: ask about what waits, report what ran, and turn its tasks into events."""

import hashlib
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from django.utils import timezone

from foundation.accounts.actors import Actor
from foundation.audit.services import record_alone
from foundation.core.errors import Invalid, TooLarge
from foundation.deliveries.errors import SendError
from integrations.engines import executions
from integrations.engines.conductor import discovery, gates, outcomes, tool_tasks
from integrations.engines.conductor.server import Conductor
from integrations.engines.conductor.shapes import OPEN, Task, Workflow, action_of, moment
from integrations.engines.executions import Reading, event
from integrations.engines.models import Execution
from integrations.engines.schemas import ConductorToken, read_token
from runs.models import Event

Step = dict[str, Any]

_POLLER_SILENCE = timedelta(seconds=90)
_TASK_PATIENCE = timedelta(seconds=15)
_CONTROL_FLOW = frozenset(
    {"DECISION", "DO_WHILE", "EXCLUSIVE_JOIN", "FORK", "FORK_JOIN", "FORK_JOIN_DYNAMIC", "HUMAN", "INLINE", "JOIN"}
    | {"JSON_JQ_TRANSFORM", "NOOP", "SET_VARIABLE", "SUB_WORKFLOW", "SWITCH", "TERMINATE", "WAIT"}
)


def read(execution: Execution) -> Reading:
    token, server, read_at = read_token(ConductorToken, execution.token), Conductor(execution.runtime), timezone.now()
    if (workflow := server.workflow(token.workflow_id)) is None:
        raise SendError("Conductor no longer has the execution.", permanent=True)
    actor = Actor.of_agent(execution.run.agent, "system")
    if execution.closed and workflow.is_open:
        executions.reopen(actor, execution)
    reading = Reading({"state": _state_of(workflow)}, has_worker=_has_worker(server, workflow))
    for task in workflow.tasks:
        if task.is_gate:
            reading.events += _attend(actor, execution, task, token.requester)
        elif task.sub_workflow_id:
            discovery.adopt_child(execution, task.sub_workflow_id, task.reference_task_name)
    outcomes.report_effects(actor, execution.run, server, workflow)
    reading.is_urgent = outcomes.may_be_retried(execution.run)
    gates.withdraw_stale(actor, execution.run, workflow, read_at)
    if reading.cursor != execution.cursor:
        reading.events += _steps(workflow)
    if not workflow.is_open:
        reading.finished = event("end", "finished", moment(workflow.end_time), status=_ending(workflow))
    return reading


def _attend(actor: Actor, execution: Execution, gate: Task, requester: str) -> Iterator[Step]:
    stored = Event.objects.filter(run_id=execution.run_id, source=actor.id)
    if gate.is_waiting_gate:
        try:
            gates.propose(actor, execution.run, execution.runtime.name, gate, requester)
        except (Invalid, TooLarge) as refusal:
            # A wait with no owner makes the run stuck, which tells the agent's owner.
            at, why = moment(gate.scheduled_time), f"Secondkey cannot review this. {refusal.detail}"
            yield event(f"{gate.call_id}:refused", "tool_call", at, tool=gate.reference_task_name, error=why)
            yield event(f"{gate.call_id}:wait", "wait", at, wait_id=gate.call_id)
        return
    if stored.filter(key=f"{gate.call_id}:wait").exists():
        yield event(f"{gate.call_id}:waited", "wait_ended", moment(gate.end_time), wait_id=gate.call_id)
    key = f"{gate.call_id}:elsewhere"
    if (
        gate.status == "COMPLETED"
        and not gates.is_ours(gate, actor.workspace_id)
        and not stored.filter(key=key).exists()
    ):
        how = gates.answered_elsewhere(gate)
        record_alone(Actor.system(actor.workspace), "run.answered_elsewhere", execution.run_id, content={"how": how})
        yield event(key, "tool_call", moment(gate.end_time), tool=gate.reference_task_name, error=how)


def _steps(workflow: Workflow) -> Iterator[Step]:
    yield event(f"start@{workflow.start_time}", "started", moment(workflow.start_time))
    requests: dict[str, str] = {}
    actions: dict[str, dict[str, Any]] = {}
    for asking in workflow.tasks:
        for place, call in enumerate(asking.calls if asking.is_gate or asking.is_model_call else ()):
            for task in workflow.tries_at(asking, place):
                actions[task.task_id] = action_of(call)
                if asking.is_gate:
                    requests[task.task_id] = asking.call_id + (f"#{place}" if len(asking.calls) > 1 else "")
    for task in workflow.tasks:
        if task.status not in (*OPEN, "SKIPPED") and task.task_type not in _CONTROL_FLOW:
            yield from _step(task, actions.get(task.task_id), requests.get(task.task_id))


def _step(task: Task, action: dict[str, Any] | None, call_id: str | None) -> Iterator[Step]:
    at, given, got = moment(task.end_time, task.scheduled_time), task.input_data, task.output_data
    error = None if task.status == "COMPLETED" else task.reason_for_incompletion or task.status
    shared: Step = {"since": moment(task.start_time, task.scheduled_time), "attempt": task.retry_count + 1}
    if task.is_model_call:
        model: Step = {"model": str(given.get("model", "")), "provider": str(given.get("llmProvider", ""))}
        tokens: Step = {
            "input_tokens": _count(got.get("promptTokens")),
            "output_tokens": _count(got.get("completionTokens")),
        }
        yield event(task.call_id, "model_call", at, **model, **tokens, error=error, **shared)
        return
    named = given.get("_agent_tool_name") or task.task_def_name or task.task_type
    action = action or {"tool": named, "arguments": tool_tasks.input_to_keep(task)}
    tool, result = str(action["tool"]), tool_tasks.output_to_keep(task) or None
    # A gated call's result and error could repeat what policy redacts. Its request holds the result, encrypted.
    outcome: Step = (
        {"call_id": call_id, "error": error and task.status} if call_id else {"result": result, "error": error}
    )
    yield event(task.call_id, "tool_call", at, tool=tool, arguments=action["arguments"], **outcome, **shared)
    if not error:
        yield event(f"{task.call_id}:done", "progress", at, milestone=task.reference_task_name or tool)


def _has_worker(server: Conductor, workflow: Workflow) -> bool:
    now = timezone.now()
    unserved = {
        task.task_def_name or task.task_type
        for task in workflow.tasks
        if task.status == "SCHEDULED" and now - moment(task.scheduled_time) > _TASK_PATIENCE
    }
    return all(
        any(poll.last_poll_time and now - moment(poll.last_poll_time) <= _POLLER_SILENCE for poll in server.polls(name))
        for name in unserved
    )


def _ending(workflow: Workflow) -> str:
    """A rejection ends an execution as COMPLETED, though its work was not done."""
    if workflow.status == "TERMINATED" or workflow.variables.get("finishReason") == "rejected":
        return "cancelled"
    return "completed" if workflow.status == "COMPLETED" else "failed"


def _state_of(workflow: Workflow) -> str:
    tasks = [(task.call_id, task.status) for task in workflow.tasks]
    return hashlib.sha256(ascii((workflow.status, tasks)).encode()).hexdigest()[:16]


def _count(value: Any) -> int | None:
    return value if type(value) is int and 0 <= value < 10**9 else None
