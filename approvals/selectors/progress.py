"""How far a request has got: its stages, and its four phases: decided, delivered, claimed and done."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.rules import duties
from approvals.rules.effect_words import EFFECT_WORDS
from approvals.rules.stages import StageProgress
from approvals.rules.states import LIVE, SETTLED, DenialCode, Effect, Status
from approvals.selectors import case_of, current_votes, decisions_of, who_may_approve
from approvals.selectors.cases import approvers_entitled, claimed_steps, escalations_ahead, is_claimed
from approvals.selectors.queues import short_stage_of
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory

_MOST_NAMED = 6
_REFUSALS = {
    "fingerprint_mismatch": "The agent came with another action",
    "stale_state": "Something changed after the approval",
    "authority_revoked": "An approver is no longer entitled",
}
_EFFECT_DETAILS: dict[str, str] = {
    Effect.ATTEMPTED: "No result reported yet.",
    Effect.UNKNOWN: "It may or may not have happened. Reconcile it before any retry.",
    Effect.FAILED: "The tool reported an error. It may have had its effect.",
    Effect.REJECTED: "The destination refused, and nothing happened.",
}


@dataclass(frozen=True)
class Phase:
    name: str
    state: str
    tone: str = "plain"
    at: datetime | None = None
    detail: str = ""


@dataclass(frozen=True)
class Step:
    action: dict[str, Any]
    request: Approval | None
    state: str
    tone: str


@dataclass(frozen=True)
class StageRow:
    progress: StageProgress
    given: list[Decision]
    is_short: bool
    is_current: bool = False
    waiting_for: str = ""
    escalations: Sequence[tuple[datetime, str]] = ()
    void: Sequence[Decision] = ()
    """Approvals by people who lost the right to give them before the claim."""


def phases(approval: Approval, workspace: Workspace) -> list[Phase]:
    carried_out = _plan_phases(approval) if approval.is_plan else [_claimed(approval), _done(approval)]
    return [_decided(approval, workspace), _delivered(approval), *carried_out]


def current_phase(actor: Actor, approval: Approval) -> Phase:
    """The one phase that a list shows."""
    if approval.status == Status.PENDING:
        stage = case_of(approval, actor.workspace).stage
        count = f"{len(stage.votes)} of {stage.stage.approvals} from {stage.stage.group}" if stage else ""
        count = "to be confirmed by the requester" if approval.terms.confirm else count
        return Phase("Decided", "Escalated" if stage and len(stage.groups) > 1 else "Pending", "wait", detail=count)
    return _decided(approval, actor.workspace) if approval.effect_state == Effect.NONE else _done(approval)


def may_still_change(approval: Approval) -> bool:
    if approval.status == Status.PENDING or (approval.delivery and approval.delivery.state == "pending"):
        return True
    if approval.effect_state != Effect.NONE:
        return approval.effect_state not in SETTLED
    if approval.is_plan and approval.used_steps.exclude(effect_state__in=(Effect.NONE, *SETTLED)).exists():
        return True
    return approval.status == Status.APPROVED and not is_claimed(approval) and not _lapsed(approval)


def still_holds(approval: Approval, workspace: Workspace) -> bool:
    """Whether it is approved, unused, in time, and has all its approvers."""
    unused = approval.status == Status.APPROVED and not is_claimed(approval)
    return unused and not _lapsed(approval) and approvers_entitled(approval, workspace)


def plan_steps(plan: Approval) -> list[Step]:
    used = {one.step: one for one in plan.used_steps.only("step", "plan", "status", "effect_state")}
    steps = []
    for index, action in enumerate(plan.steps):
        request = used.get(index)
        if request is None:
            state, tone = "Not used yet" if plan.status in LIVE and not _lapsed(plan) else "Not used", "plain"
        elif request.effect_state == Effect.NONE:
            state, tone = (
                "Not claimed yet" if request.status == Status.APPROVED else request.status.capitalize(),
                "plain",
            )
        else:
            state, tone = EFFECT_WORDS[request.effect_state]
        steps.append(Step(action, request, state, tone))
    return steps


def steps_already_claimed(approval: Approval) -> str:
    """For a plan that stopped part of the way, words that say so."""
    claimed = claimed_steps(approval) if approval.is_plan else 0
    return f"{claimed} of its {len(approval.steps)} steps had already been claimed" if claimed else ""


def stage_rows(actor: Actor, approval: Approval) -> list[StageRow]:
    if approval.asked_at is None and approval.plan_id is None:
        return []
    case, short = case_of(approval, actor.workspace), short_stage_of(approval, actor.workspace)
    return [_stage_row(actor, approval, case, stage, is_short=stage == short) for stage in case.stages]


def deciders(approval: Approval) -> str:
    if approval.status == Status.APPROVED:
        return ", ".join(dict.fromkeys(decision.person.label for decision in current_votes(approval)))
    denials = [decision for decision in decisions_of(approval) if decision.decision in ("deny", "send_back")]
    by_a_person = denials and approval.reason_code in (DenialCode.REVIEWER, DenialCode.SENT_BACK)
    return denials[-1].person.label if by_a_person else ""


def status_word(approval: Approval) -> str:
    """Its status as people read it, in which a send-back is no denial and a confirmation no approval."""
    if approval.reason_code == DenialCode.SENT_BACK:
        return "sent back"
    return "confirmed" if approval.status == Status.APPROVED and approval.terms.confirm else str(approval.status)


def editors(approval: Approval) -> str:
    return ", ".join(dict.fromkeys(one.person.label for one in decisions_of(approval) if one.decision == "edit"))


def _stage_row(
    actor: Actor, approval: Approval, case: duties.Case, stage: StageProgress, *, is_short: bool
) -> StageRow:
    given = [decision for decision in current_votes(approval) if decision.vote in stage.votes]
    if approval.status == Status.APPROVED and not is_claimed(approval):
        people = directory(actor.workspace)
        void = [one for one in given if not duties.still_entitled(one.vote, people)]
        return StageRow(stage, [one for one in given if one not in void], is_short, void=void)
    if approval.status != Status.PENDING or stage is not case.stage:
        return StageRow(stage, given, is_short)
    ahead = escalations_ahead(actor.workspace, case, approval.stage_started_at or approval.created_at)
    in_time = [(moment, group) for moment, group in ahead if moment < approval.deadline]
    return StageRow(stage, given, is_short, True, _waiting_for(actor, approval), in_time)


def _waiting_for(actor: Actor, approval: Approval) -> str:
    people = sorted((one for one, _ in who_may_approve(approval, actor.workspace)), key=lambda one: one.id != actor.id)
    names = ", ".join("you" if one.id == actor.id else one.name or one.email for one in people[:_MOST_NAMED])
    return names + (f" and {len(people) - _MOST_NAMED} more" if len(people) > _MOST_NAMED else "")


def _decided(approval: Approval, workspace: Workspace) -> Phase:
    if approval.status == Status.PENDING:
        return Phase("Decided", "Pending", "wait")
    if approval.status == Status.APPROVED and not is_claimed(approval) and not approvers_entitled(approval, workspace):
        why = "Someone who approved it was removed or lost the right to. It will not run on this approval."
        return Phase("Decided", "Lost an approver", "danger", approval.resolved_at, why)
    tone = {Status.APPROVED: "ok", Status.DENIED: "danger"}.get(Status(approval.status), "plain")
    by_policy = approval.reason_code in (DenialCode.RULE, DenialCode.SENT_BACK) or tone == "ok"
    by = deciders(approval) or ("the policy" if by_policy else "")
    by += ", under a standing approval" if by and approval.standing_of_id and tone == "ok" else ""
    tone = "wait" if approval.reason_code == DenialCode.SENT_BACK else tone
    return Phase("Decided", status_word(approval).capitalize(), tone, approval.resolved_at, by and f"By {by}.")


def _delivered(approval: Approval) -> Phase:
    delivery = approval.delivery
    if approval.status == Status.PENDING:
        return Phase("Delivered", "Not yet")
    if delivery is None and approval.delivery_id:
        return Phase("Delivered", "No longer on record")
    if delivery is None:
        return Phase("Delivered", "Not needed", detail="The agent fetches its answer itself.")
    if delivery.state == "delivered":
        return Phase("Delivered", "Delivered", "ok", delivery.delivered_at, f"To {approval.runtime}.")
    if not delivery.last_error:
        return Phase("Delivered", "On its way", "wait", detail=f"To {approval.runtime}.")
    tries = f"{delivery.attempts} attempt{'s' * (delivery.attempts != 1)} to reach {approval.runtime}."
    state = "Failed" if delivery.state == "failed" else "Failing, will retry"
    return Phase("Delivered", state, "danger", delivery.attempted_at, f"{tries} {delivery.last_error}")


def _claimed(approval: Approval) -> Phase:
    if approval.effect_state != Effect.NONE and approval.claimed_at:
        return Phase("Claimed", "Claimed", "ok", approval.claimed_at)
    if approval.claim_refusal:
        why = f"{_REFUSALS.get(approval.claim_refusal, 'The last claim was refused')} ({approval.claim_refusal})."
        return Phase("Claimed", "Refused", "danger", detail=why)
    if _lapsed(approval):
        return Phase("Claimed", "Lapsed", "wait", approval.use_by, "It was not used in time.")
    return Phase("Claimed", "Not yet" if approval.status in (Status.PENDING, Status.APPROVED) else "No")


def _done(approval: Approval) -> Phase:
    if approval.effect_state == Effect.NONE:
        return Phase("Done", "Not yet" if approval.status in (Status.PENDING, Status.APPROVED) else "Did not run")
    state, tone = EFFECT_WORDS[approval.effect_state]
    return Phase("Done", state, tone, approval.settled_at, _EFFECT_DETAILS.get(approval.effect_state, ""))


def _plan_phases(plan: Approval) -> list[Phase]:
    effects = list(plan.used_steps.exclude(effect_state=Effect.NONE).values_list("effect_state", flat=True))
    if not effects:
        return [_claimed(plan), _done(plan)]

    def counted(name: str, count: int) -> Phase:
        if count < len(plan.steps):
            return Phase(name, f"{count} of {len(plan.steps)} step{'s' * (len(plan.steps) > 1)}", "wait")
        return Phase(name, f"All {count} steps" if count > 1 else "Its one step", "ok")

    return [counted("Claimed", len(effects)), counted("Done", effects.count(Effect.VERIFIED))]


def _lapsed(approval: Approval) -> bool:
    return approval.status == Status.APPROVED and approval.use_by is not None and approval.use_by <= timezone.now()
