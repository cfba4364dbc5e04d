"""A request as the API and the resume show it."""

from collections.abc import Collection
from typing import Any

from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.rules.grounds import failed_checks, public_checks
from approvals.rules.stages import progress
from approvals.rules.states import Effect, Status
from approvals.selectors.cases import confirmer_of, current_votes, decisions_of, widenings_of
from approvals.selectors.send_backs import can_be_sent_back
from approvals.selectors.standing import offer_on, why_ended
from foundation.core import links
from foundation.deliveries.models import Delivery
from policies.rules import hide_secrets, scrub
from policies.selectors import policy_at


def present(approval: Approval, *, for_agent: bool) -> dict[str, Any]:
    action = {"tool": approval.tool, "arguments": approval.arguments, "destination": approval.destination}
    cost = {"amount": approval.cost_amount, "currency": approval.cost_currency} if approval.cost_amount else None
    confirmation = confirmer_of(approval)
    policy = policy_at(approval.workspace_id, approval.policy_version)
    return {
        "id": approval.id,
        "url": links.absolute("review", approval.id),
        "run": approval.run.key,
        "run_id": approval.run_id,
        "call_id": approval.call_id,
        "agent": approval.agent.name,
        "title": approval.title,
        "status": approval.status,
        "reason": approval.reason or _said_by_checks(approval) or None,
        "reason_code": approval.reason_code or None,
        "checks": public_checks(approval.grounds, is_plan=approval.is_plan),
        "action": action,
        "original_action": {**action, "arguments": original_arguments(approval)},
        "tool_effect": approval.effect_class,
        "tool_repeatable": policy.tool(approval.tool).repeatable,
        "needs_history": approval.effect_class != "read" or bool(policy.history_for_reads.get(approval.tool)),
        "fingerprint": approval.fingerprint,
        "revision": approval.revision,
        "changes": approval.changes or [],
        "form": approval.form,
        "answer": approval.answer if for_agent else scrub(approval.answer),
        "plan": approval.steps,
        "plan_id": approval.plan_id,
        "step": approval.step,
        "undoes": approval.undoes_id,
        "requested_by": approval.requested_by or None,
        "summary": approval.summary or None,
        "before": approval.before,
        "after": approval.after,
        "discloses": approval.discloses or [],
        "estimated_cost": cost,
        "from_before_edit": _from_before_edit(approval),
        "owner": approval.owner or None,
        "stages": _stages(approval),
        "short_handed": approval.short_handed,
        "confirm": approval.terms.confirm,
        "confirmed_by": confirmation.person.email if confirmation else None,
        "can_send_back": can_be_sent_back(approval),
        "follows_sent_back": approval.follows_sent_back_id or None,
        "sampled": bool(approval.sampled_by),
        **_standing(approval, for_agent=for_agent),
        "created_at": approval.created_at,
        "deadline": approval.deadline,
        "use_by": approval.use_by,
        "policy": {
            "version": approval.policy_version,
            "rule": approval.rule or None,
            "errors": approval.policy_errors or [],
        },
        "decisions": [_decision(decision, approval) for decision in decisions_of(approval)],
        "delivery": _delivery(approval),
        "effect": present_effect(approval, for_agent=for_agent),
    }


def present_effect(approval: Approval, *, for_agent: bool) -> dict[str, Any]:
    return {
        "state": approval.effect_state,
        "operation_id": approval.operation_id,
        "result": approval.result if for_agent else shown_result(approval),
        "reference": approval.reference or None,
        "claim_id": (approval.claim_id or None) if approval.effect_state == Effect.UNKNOWN else None,
        "claimed_at": approval.claimed_at,
        "lease_until": approval.lease_until,
        "duplicate": approval.duplicate_effect,
    }


def shown_result(approval: Approval) -> Any:
    """What people may see of the result: nothing if it could repeat a value that was redacted."""
    return None if approval.redacted_paths or not approval.sealed_result else hide_secrets(approval.result)


def shown_results(ids: Collection[str]) -> dict[str, Any]:
    """By request, for those that have one."""
    approvals = Approval.objects.filter(pk__in=ids).only("redacted_paths", "sealed_result")
    return {one.id: result for one in approvals if (result := shown_result(one)) is not None}


def original_arguments(approval: Approval) -> dict[str, Any] | None:
    return approval.history()[0].arguments if approval.changes else approval.arguments


def _from_before_edit(approval: Approval) -> list[str]:
    if not approval.changes:
        return []
    given = {"summary": approval.summary, "after": approval.after_is_outdated, "estimated_cost": approval.cost_amount}
    return [name for name, is_outdated in given.items() if is_outdated]


def _standing(approval: Approval, *, for_agent: bool) -> dict[str, Any]:
    on_offer = approval.standing_offer and approval.status == Status.PENDING and not for_agent
    reach = offer_on(approval, approval.workspace) if on_offer else None
    offer = reach and {"by": reach.by, "value": None if reach.reads_facts else reach.value, "seconds": reach.seconds}
    ended = why_ended(approval, approval.workspace, timezone.now()) if approval.standing_until else ""
    return {
        "standing_offer": offer,
        "standing_until": approval.standing_until,
        "standing_ended": ended or None,
        "standing_of": approval.standing_of_id or None,
    }


def _said_by_checks(approval: Approval) -> str:
    failed = failed_checks(approval.grounds) if approval.status == Status.PENDING else []
    return " ".join(dict.fromkeys(check["say"] for check in failed))


def _stages(approval: Approval) -> list[dict[str, Any]]:
    if approval.asked_at is None and approval.plan_id is None and not approval.standing_of_id:
        return []
    votes = [decision.vote for decision in current_votes(approval)]
    return [
        {"group": one.stage.group, "approvals": one.stage.approvals, "given": len(one.votes), "open_to": one.groups}
        for one in progress(approval.terms.stages_asked, votes, widenings_of(approval))
    ]


def _decision(decision: Decision, approval: Approval) -> dict[str, Any]:
    return {
        "by": decision.person.email,
        "decision": decision.decision,
        "reason": decision.reason,
        "revision": decision.revision,
        "at": decision.at,
        "stage": decision.stage,
        "on_behalf_of": decision.on_behalf_of.email if decision.on_behalf_of else None,
        "counts": decision in current_votes(approval),
        "withdrawn_at": decision.withdrawn_at,
        "standing": decision.standing,
    }


def _delivery(approval: Approval) -> dict[str, Any]:
    try:
        delivery = approval.delivery
    except Delivery.DoesNotExist:  # retention has removed it
        delivery = None
    if delivery is None:
        return {"state": "none", "attempts": 0, "last_error": None}
    return {"state": delivery.state, "attempts": delivery.attempts, "last_error": delivery.last_error or None}
