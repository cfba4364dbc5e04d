"""What came of the calls that Secondkey released, and stopping Conductor from trying a failed one again."""

from typing import Any

from approvals import services as approvals
from approvals.models import Approval
from approvals.rules.states import SAFE_TO_RETRY, Effect
from approvals.schemas import EffectReport
from foundation.accounts.actors import Actor
from foundation.core import jsontext
from integrations.engines.conductor import tool_tasks
from integrations.engines.conductor.server import Conductor
from integrations.engines.conductor.shapes import OPEN, Task, Workflow, action_of
from runs.models import Run


def report_effects(actor: Actor, run: Run, server: Conductor, workflow: Workflow) -> None:
    unsettled = Approval.objects.filter(run=run, effect_state__in=(Effect.ATTEMPTED, Effect.UNKNOWN))
    gates = {task.call_id: task for task in workflow.tasks if task.is_gate and task.status not in OPEN}
    for approval in unsettled.exclude(claim_id=""):
        gate, place = gates.get(approval.call_id.partition("#")[0]), approval.step or 0
        if gate is None or place >= len(gate.calls):
            continue
        tries = workflow.tries_at(gate, place)
        if len(tries) > 1 and approval.effect_class not in SAFE_TO_RETRY:
            if tries[-1].status in OPEN:
                # Both servers give two retries to every tool task that has a definition, whatever that says.
                server.terminate(workflow.workflow_id, "Secondkey: an approved call failed, and must not run again.")
            if sum(map(tool_tasks.may_have_run, tries)) > 1:
                approvals.report_repeat(actor, approval.id)
        outcome = _outcome(tries, action_of(gate.calls[place])) if tries else _outcome_without_task(workflow, gate)
        if outcome:
            approvals.report(actor, approval.id, EffectReport(claim_id=approval.claim_id, **outcome))


def may_be_retried(run: Run) -> bool:
    """Whether a call that must not repeat is under way. Its retry would start 2 seconds after a failure."""
    under_way = Approval.objects.filter(run=run, effect_state=Effect.ATTEMPTED)
    return under_way.exclude(effect_class__in=SAFE_TO_RETRY).exists()


def _outcome_without_task(workflow: Workflow, gate: Task) -> dict[str, Any] | None:
    if gate.status != "COMPLETED" or gate.output_data.get("approved") is False:
        return {"state": "rejected"}
    # After an approval, a task that cannot be found is no proof that nothing ran.
    return None if workflow.is_open else {"state": "unknown"}


def _outcome(tries: list[Task], action: dict[str, Any]) -> dict[str, Any] | None:
    if tries[-1].status in OPEN:
        return None
    started = [task for task in tries if tool_tasks.may_have_run(task)]
    last = (started or tries)[-1]
    if tool_tasks.stands_for_a_missing_tool(last):
        return {"state": "rejected", "reference": "The agent has no such tool."}
    if not tool_tasks.ran_with(last, action["tool"], action["arguments"]):
        return {"state": "unknown", "reference": f"Task {last.task_id} ran with other arguments than were approved."}
    retries = ""
    if len(started) > 1:
        retries = f" Conductor started it {len(started)} times."
    elif last is not tries[-1] and tries[-1].status == "CANCELED":
        retries = " A second try was scheduled, and cancelled before it started."
    if last.status != "COMPLETED":
        return {"state": "unknown", "reference": f"Task {last.task_id} ended as {last.status}.{retries}"}
    reference = f"Task {last.task_id} completed.{retries}" if retries else last.task_id
    result = jsontext.make_storable(tool_tasks.output_to_keep(last))
    return {"state": "verified", "reference": reference, "result": result}
