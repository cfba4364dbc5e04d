"""Rows turned into the plain values that the rules take."""

from collections.abc import Iterator
from datetime import datetime, timedelta

from django.db.models import Prefetch, QuerySet
from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.models.approval import LOADED_DECISIONS
from approvals.rules import duties
from approvals.rules.stages import Widening
from approvals.rules.states import HOLDS_FOR_THE_RUN, Effect, Status
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.accounts.rules import PersonFacts
from foundation.accounts.selectors import directory, working_hours_of
from foundation.core.errors import Forbidden
from policies.rules import Terms

_DECISIONS = Decision.objects.select_related("person", "on_behalf_of").order_by("at", "id")
WITH_DECISIONS = Prefetch("decisions", _DECISIONS, to_attr=LOADED_DECISIONS)
"""For lists: `prefetch_related(WITH_DECISIONS)` makes `decisions_of` and all that uses it free of queries."""


def decisions_of(approval: Approval) -> list[Decision]:
    if not approval.has_decisions:
        return []
    if not hasattr(approval, LOADED_DECISIONS):
        setattr(approval, LOADED_DECISIONS, list(_DECISIONS.filter(approval_id=approval.id)))
    return list(getattr(approval, LOADED_DECISIONS))


def forget_decisions(approval: Approval) -> None:
    vars(approval).pop(LOADED_DECISIONS, None)


def votes_given(approval: Approval) -> list[Decision]:
    """The approvals given for the current revision, including those that have since become void."""
    return [one for one in decisions_of(approval) if one.approves_revision == approval.revision]


def current_votes(approval: Approval) -> list[Decision]:
    """The approvals that count. Whatever counts or names approvers takes them from here."""
    return [one for one in votes_given(approval) if not one.void and one.confirms == approval.terms.confirm]


def approvers_of(approval: Approval) -> list[Decision]:
    """The second keys. A confirmation is none."""
    return [] if approval.terms.confirm else current_votes(approval)


def confirmer_of(approval: Approval) -> Decision | None:
    return next(iter(current_votes(approval)), None) if approval.terms.confirm else None


def vote_of(actor: Actor, approval: Approval) -> Decision | None:
    return next((vote for vote in current_votes(approval) if vote.person_id == actor.id), None)


def case_of(approval: Approval, workspace: Workspace) -> duties.Case:
    # The owner of then and the owner of now are both barred, so handing the agent over gains nothing.
    owners = {approval.agent_owner_id, approval.agent.owner_id}
    return duties.Case(
        made_at=approval.created_at if approval.plan is None else approval.plan.created_at,
        terms=approval.terms,
        requested_by=approval.requested_by,
        requester_id=approval.requester_id,
        owner_ids=frozenset(owner for owner in owners if owner),
        editor_ids=frozenset(one.person_id for one in decisions_of(approval) if one.decision == "edit"),
        votes=tuple(one.vote for one in current_votes(approval)),
        widenings=widenings_of(approval),
        solo=approval.solo and workspace.solo,
    )


def widenings_of(approval: Approval) -> tuple[Widening, ...]:
    return tuple(Widening(**widening) for widening in approval.widenings or ())


def seat_of(actor: Actor, approval: Approval, decision: str = "approve") -> duties.Seat:
    """The right under which the actor may make this decision now. Raises `Forbidden`, saying why not."""
    if actor.kind != "person":
        raise Forbidden("not_a_reviewer", "Only a person decides. An agent's token never does.")
    case = case_of(approval, actor.workspace)
    return duties.seat_for(actor.id, decision, case, directory(actor.workspace), timezone.now())


def who_may_approve(approval: Approval, workspace: Workspace) -> list[tuple[PersonFacts, duties.Seat]]:
    case = case_of(approval, workspace)
    if approval.status != Status.PENDING or case.stage is None:
        return []
    return list(duties.approvers(case.stage, case, directory(workspace), timezone.now()))


def approvers_entitled(approval: Approval, workspace: Workspace) -> bool:
    """Whether the approvals still fill every stage, and each giver still has the right. True if policy allowed it."""
    if not votes_given(approval):
        return True
    case, people = case_of(approval, workspace), directory(workspace)
    return case.stage is None and all(duties.still_entitled(vote, people) for vote in case.votes)


def is_claimed(approval: Approval) -> bool:
    """Whether it is too late to stop it. For a plan, that is once every step has been claimed."""
    if approval.effect_state != Effect.NONE:
        return True
    return approval.is_plan and claimed_steps(approval) == len(approval.steps)


def claimed_steps(plan: Approval) -> int:
    return plan.used_steps.exclude(effect_state=Effect.NONE).count()


def denials_in(root_id: str) -> QuerySet[Approval]:
    """The denials, by a person or a rule, that hold for this whole run tree."""
    return Approval.objects.filter(root_id=root_id, status=Status.DENIED, reason_code__in=HOLDS_FOR_THE_RUN).order_by(
        "pk"
    )


def later(workspace: Workspace, terms: Terms, start: datetime, duration: timedelta) -> datetime:
    """When `duration` has passed since `start`, in working time if the terms ask for that."""
    return working_hours_of(workspace).add(start, duration) if terms.working_hours else start + duration


def escalations_ahead(workspace: Workspace, case: duties.Case, started: datetime) -> Iterator[tuple[datetime, str]]:
    """When the current stage opens to each group that it has not yet been escalated to."""
    if (stage := case.stage) is None:
        return
    done = {one.to for one in case.widenings if one.stage == stage.stage.group and not one.by}
    for escalation in stage.stage.escalate:
        if escalation.to not in done:
            yield later(workspace, case.terms, started, escalation.after), escalation.to
