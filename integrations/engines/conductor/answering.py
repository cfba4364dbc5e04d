"""Answering one pinned task, and reading it back. Conductor says 200 whether or not the answer was taken."""

from typing import Any

from django.utils import timezone

from approvals import services as approvals
from approvals.rules.states import Status
from approvals.schemas import Reopening
from approvals.selectors.rights import why_reopenable
from foundation.accounts.actors import Actor
from foundation.core.errors import Conflict, Unavailable
from foundation.deliveries.errors import SendError
from foundation.deliveries.models import Runtime
from foundation.deliveries.selectors import agents_of
from integrations.engines.conductor import gates
from integrations.engines.conductor.server import Conductor
from integrations.engines.conductor.shapes import Task
from integrations.engines.models import Execution
from integrations.engines.resumes import Deadline, Resume
from integrations.engines.schemas import ConductorToken, read_token

_MAY_PASS = ("in_progress", "effect_unknown", "restore_hold", "agent_paused", "stale_epoch")
_ASK_AGAIN = ("lapsed", "authority_revoked", "stale_state")
_ASKED_AGAIN = "The approval no longer holds, so people are asked again and the task goes on waiting."


def resume(runtime: Runtime, resume: Resume) -> str:
    token, server = read_token(ConductorToken, resume.token), Conductor(runtime, resume.deadline)
    if resume.approval.plan_id:
        return "This step is answered with its plan."
    if not Execution.objects.filter(run=resume.approval.run_id, runtime=runtime, run__key=token.workflow_id).exists():
        raise SendError("Only a request that Secondkey made for a Conductor task can answer it.", permanent=True)
    task = server.task(token.task_id) if token.task_id else None
    if task is None or not _is_pinned(task, token, resume):
        return resume.nothing_waits("Conductor no longer has the task that was reviewed.")
    if task.status != "IN_PROGRESS":
        return _read_back(task, resume)
    if (answer := _answer(task, resume)) is None:
        return _ASKED_AGAIN
    server.complete(task, resume.id, answer)
    after = server.task(task.task_id)
    if after is None or after.status == "IN_PROGRESS" or (after.worker_id == resume.id and after.output_data != answer):
        raise SendError("Conductor said 200, but the task does not hold the answer.")
    return _read_back(after, resume)


def cancel(runtime: Runtime, token: str, reason: str) -> str:
    workflow_id, server = read_token(ConductorToken, token).workflow_id, Conductor(runtime, Deadline())
    server.terminate(workflow_id, reason)
    workflow = server.workflow(workflow_id)
    if workflow and workflow.is_open:
        raise SendError("Conductor said 200, but the execution is still running.")
    return f"The execution is {workflow.status.lower()}." if workflow else "Conductor no longer has the execution."


def check(runtime: Runtime) -> str:
    server, said = Conductor(runtime, Deadline()), "Conductor answered."
    indexed = next(server.search("workflow", "status = RUNNING"), None)
    if not indexed and next(server.running_by_definition(), None):
        said += " It does not index its workflows, so a waiting task can take 30 seconds to be found."
    if not agents_of(runtime).exists():
        raise SendError("Conductor answered, but no agent has this runtime, so its approvals are not picked up.")
    if "requester_field" not in runtime.options:
        said += " With no requester field set, a person can approve what was done for them."
    return said


def _is_pinned(task: Task, token: ConductorToken, resume: Resume) -> bool:
    found = (task.workflow_instance_id, task.scheduled_time, task.digest, task.call_id)
    return task.is_gate and found == (token.workflow_id, token.scheduled_time, token.digest, resume.approval.call_id)


def _answer(task: Task, resume: Resume) -> dict[str, Any] | None:
    """Always a boolean: a model would interpret anything else. Every other key of a yes would enter the prompt."""
    approval = resume.approval
    if approval.status != Status.APPROVED:
        return {"approved": False, "reason": approval.reason or f"The request is {approval.status}."}
    actor = Actor.of_agent(approval.agent, "system")
    try:
        if approval.is_plan and approval.use_by and approval.use_by <= timezone.now():
            raise Conflict("lapsed", "The approval was not used in time.")
        gates.claim(actor, approval, task, resume.id, resume.token)
    except Unavailable as refusal:
        raise SendError(f"The action cannot be claimed yet. {refusal.detail}") from None
    except Conflict as refusal:
        if refusal.code in _MAY_PASS:
            raise SendError(f"The action cannot be claimed yet. {refusal.detail}") from None
        approval.refresh_from_db()  # the refused claim has noted why it can be reopened
        if refusal.code in _ASK_AGAIN and why_reopenable(approval, actor.workspace, timezone.now()):
            approvals.reopen(actor, approval.id, Reopening())
            return None
        return None if approval.status == Status.PENDING else {"approved": False, "reason": refusal.detail}
    return {"approved": True}


def _read_back(task: Task, resume: Resume) -> str:
    if task.status != "COMPLETED":
        if resume.approval.status == Status.APPROVED:
            raise SendError(f"The task was {task.status.lower()} before it could be answered.", permanent=True)
        return f"The task is {task.status.lower()}, so nothing waits for the answer."
    if not gates.is_ours(task, resume.approval.workspace_id):
        raise SendError(gates.answered_elsewhere(task), permanent=True)
    if task.output_data.get("approved") is True:
        return "The task holds the approval."
    if resume.approval.status == Status.APPROVED:
        raise SendError(f"The task was given a rejection. {task.output_data.get('reason', '')}", permanent=True)
    return "The task holds the rejection."
