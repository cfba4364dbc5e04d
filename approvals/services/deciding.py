"""The one way in which a person approves, denies, sends back or edits."""

from datetime import datetime

from approvals.models import Approval, Decision
from approvals.rules import duties
from approvals.rules.duties import Seat
from approvals.rules.grounds import is_news_to_the_editor
from approvals.rules.slots import format_errors
from approvals.rules.states import DenialCode, Status
from approvals.schemas import DecisionInput
from approvals.selectors import case_of, decisions_of, seat_of
from approvals.selectors.cases import forget_decisions
from approvals.selectors.conversation import heard_since
from approvals.selectors.duplicates import original_among, repeats_of
from approvals.selectors.send_backs import can_be_sent_back
from approvals.selectors.standing import Reach, offer_on
from approvals.services import closing, journal, judging, lifecycle, revising, standing
from approvals.services.inquiring import Inquiry
from approvals.services.transitions import transition
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import directory
from foundation.core import jsontext
from foundation.core.encryption import encrypt
from foundation.core.errors import Conflict, Forbidden, Invalid
from foundation.core.jsontext import format_time
from policies.rules import schema_errors
from policies.services.publishing import hold_policy
from runs.services import end_run, lock_root


def decide(actor: Actor, approval_id: str, given: DecisionInput) -> Approval:
    inquiry = Inquiry.of(actor)
    return inquiry.until_informed(lambda: _decide(actor, approval_id, given, inquiry))


def decide_as_shown(actor: Actor, approval_id: str, given: DecisionInput) -> Approval:
    """For a caller that goes on to say "recorded". `decide` also passes a repeat of what an edit has since voided."""
    approval = decide(actor, approval_id, given)
    _check_revision(approval, given)
    return approval


def _decide(actor: Actor, approval_id: str, given: DecisionInput, inquiry: Inquiry) -> Approval:
    with transition(actor, approval_id, "decide") as (approval, now):
        if actor.person is None:
            raise Forbidden("not_a_reviewer", "Only a person decides. An agent's token never does.")
        if _is_repeat(actor, approval, given):
            return approval
        _check_unchanged(approval, given)
        seat = seat_of(actor, approval, given.decision)
        _check_stage_is_clear(actor, approval, given, seat, now)
        _check_messages_were_shown(approval, given)
        if approval.terms.step_up and actor.factor_at is None:
            raise Forbidden("step_up_required", "This needs a fresh second factor. Decide it in the browser.")
        _check_complete(approval, given)
        reach = _offer_taken(actor, approval, given)

        if given.decision == "approve":
            _take_answer(approval, given)
        decision = _record(actor, approval, given, seat, now)

        if given.decision == "send_back":
            why = {"reason": decision.reason, "reason_code": DenialCode.SENT_BACK}
            lifecycle.resolve(actor, approval, Status.DENIED, now, **why)
            standing.uncover_tool(actor.workspace, approval, now)
            return approval
        if given.decision == "deny":
            why = {"reason": decision.reason, "reason_code": DenialCode.REVIEWER}
            lifecycle.resolve(actor, approval, Status.DENIED, now, **why)
            closing.deny_twins(actor, approval, now)
            if given.stop_run:
                end_run(actor, lock_root(approval.root_id), "stopped", decision.reason)
            return approval
        if given.decision == "edit":
            seen = approval.grounds
            revising.edit(actor, approval, [operation.as_json() for operation in given.changes or ()], inquiry, now)
            if not is_news_to_the_editor(seen, approval.grounds):
                _count_direct_edit(actor, approval, given, decision)
        lifecycle.advance(actor, approval, now)
        if reach:
            standing.grant(actor, approval, reach, now)
    return approval


def admit(actor: Actor, approval_id: str, given: DecisionInput) -> Approval:
    """Refuse as `decide` would someone who is barred or out of date, before they are asked for more."""
    with transition(actor, approval_id, "decide") as (approval, _):
        _check_unchanged(approval, given)
        seat_of(actor, approval, given.decision)
        _check_messages_were_shown(approval, given)
    return approval


def drop_duplicate(actor: Actor, approval_id: str, given: DecisionInput) -> Approval:
    """Close a request whose action another request already has. A denial would hold for both of them."""
    with transition(actor, approval_id, "drop") as (approval, now):
        _check_unchanged(approval, given)
        seat_of(actor, approval, "deny")
        if approval.terms.step_up and actor.factor_at is None:
            raise Forbidden("step_up_required", "This needs a fresh second factor. Decide it in the browser.")
        _check_messages_were_shown(approval, given)
        original = original_among(repeats_of(actor, approval), approval, actor.workspace)
        if original is None:
            raise Conflict("stale_revision", "Nothing was recorded. This is no longer a duplicate of another request.")
        reason = f"A reviewer dropped it as a duplicate of request {original.id}. {given.reason or ''}".strip()
        lifecycle.resolve(actor, approval, Status.CANCELLED, now, reason=judging.hide(approval, reason))
    return approval


def _count_direct_edit(actor: Actor, approval: Approval, given: DecisionInput, decision: Decision) -> None:
    """An edit can bring in a stricter rule, so it counts as an approval only if one would be taken under that rule."""
    terms = approval.terms
    incomplete = (
        terms.step_up and actor.factor_at is None,
        terms.require_reason and not decision.reason,
        approval.form is not None and given.answer is None,
    )
    if terms.edits != "direct" or any(incomplete):
        return
    case, people = case_of(approval, actor.workspace), directory(actor.workspace)
    seat = duties.seat_for_own_edit(actor.id, decision.stage_index, case, people, decision.at)
    if seat and seat.vote_by(actor.id) == decision.vote:
        _take_answer(approval, given)
        decision.approves_revision = approval.revision
        decision.save(update_fields=["approves_revision"])
        forget_decisions(approval)


def _is_repeat(actor: Actor, approval: Approval, given: DecisionInput) -> bool:
    """The same decision sent again changes nothing. A second vote, meant for a later stage, is not that."""
    wanted = (actor.id, given.decision, given.revision, given.fingerprint)
    for one in decisions_of(approval):
        if (one.person_id, one.decision, one.revision, one.fingerprint) != wanted or one.withdrawn_at:
            continue
        if one.confirms and not approval.terms.confirm:  # it has become a review since
            continue
        if one.void:
            raise Forbidden("duty_conflict", "Your approval of this revision was ended when you were removed.")
        if (given.stop_run and not approval.run.ended) or given.standing != one.standing:
            return False
        moved_on = approval.status == Status.PENDING and approval.stage_index != one.stage_index
        reworded = judging.hide(approval, given.reason or "") != one.reason
        for_another_stage = given.stage not in (None, one.stage_index) or (moved_on and reworded)
        return one.input_digest == _input_digest(approval, given) and not for_another_stage
    return False


def _check_unchanged(approval: Approval, given: DecisionInput) -> None:
    if approval.status != Status.PENDING:
        raise Conflict("not_pending", f"This request is already {approval.status}.", approval_status=approval.status)
    _check_revision(approval, given)
    if given.stage not in (None, approval.stage_index):
        detail = (
            f"Nothing was recorded. The request is no longer at the stage that you saw: it waits for {approval.owner}."
        )
        raise Conflict("stale_revision", detail, revision=approval.revision, stage=approval.stage_index)


def _check_revision(approval: Approval, given: DecisionInput) -> None:
    if (given.revision, given.fingerprint) != (approval.revision, approval.fingerprint):
        detail = f"The request has changed since you saw it. Look at revision {approval.revision} and decide again."
        raise Conflict("stale_revision", detail, revision=approval.revision)


def _check_stage_is_clear(actor: Actor, approval: Approval, given: DecisionInput, seat: Seat, now: datetime) -> None:
    """Someone who is in two stages may have read the request in the first, just before a colleague completed it."""
    approves = given.decision == "approve" or (given.decision == "edit" and approval.terms.edits == "direct")
    if given.stage is not None or not approves:
        return
    case, people = case_of(approval, actor.workspace), directory(actor.workspace)
    if duties.belongs_to_earlier_stage(actor.id, seat, case, people, now):
        detail = (
            f"Nothing was recorded. You are also in a stage that has passed, and the request now waits for "
            f"{approval.owner}. Say which stage you mean."
        )
        raise Conflict("stale_revision", detail, revision=approval.revision, stage=approval.stage_index)


def _check_messages_were_shown(approval: Approval, given: DecisionInput) -> None:
    """Events are stored under the lock that is held here, so no message can slip in before the decision commits."""
    if given.last_message is None:
        return
    if unseen := [one for one in heard_since(approval) if one.number > given.last_message]:
        detail = "Nothing was recorded. The user has written again since you saw this. Read that, and decide again."
        messages = [{"number": one.number, "at": format_time(one.at), "content": one.content} for one in unseen]
        raise Conflict("stale_revision", detail, revision=approval.revision, messages=messages)


def _check_complete(approval: Approval, given: DecisionInput) -> None:
    if given.decision == "deny" and not given.reason:
        raise Invalid("Say why you deny it. The agent is told your reason.", pointer="/reason")
    if given.decision == "send_back" and not can_be_sent_back(approval):
        detail = "This request cannot be sent back, since nothing would propose it again. Approve or deny it."
        raise Invalid(detail, pointer="/decision", code="send_back_off")
    if given.decision == "send_back" and not given.reason:
        raise Invalid("Say what the agent should put right.", pointer="/reason")
    if approval.terms.require_reason and not given.reason:
        raise Invalid("The policy asks for a reason with this decision.", pointer="/reason")
    if (given.decision == "edit") != bool(given.changes):
        raise Invalid("An edit needs `changes`, and only an edit takes them.", pointer="/changes")
    if given.stop_run and given.decision != "deny":
        raise Invalid("Only a denial can stop the run.", pointer="/stop_run")
    if given.answer is not None and approval.form is None:
        raise Invalid("This request has no form to answer.", pointer="/answer")


def _offer_taken(actor: Actor, approval: Approval, given: DecisionInput) -> Reach | None:
    if not given.standing:
        return None
    if given.decision != "approve":
        raise Invalid("Only an approval can stand for later actions.", pointer="/standing")
    hold_policy(actor)
    if reach := offer_on(approval, actor.workspace):
        return reach
    detail = "Nothing was recorded. No standing approval is on offer here, but you can approve this one action."
    raise Invalid(detail, pointer="/standing", code="standing_off")


def _take_answer(approval: Approval, given: DecisionInput) -> None:
    if approval.form is None:
        return
    if approval.sealed_answer:
        theirs, mine = (judging.digest_of(approval.workspace_id, one) for one in (approval.answer, given.answer))
        if mine not in ("", theirs):
            raise Conflict(
                "stale_revision", "Someone has already answered. Read their answer, then approve or deny it."
            )
    elif given.answer is None:
        raise Invalid("This request asks for an answer.", pointer="/answer")
    elif errors := schema_errors(approval.form, given.answer) or format_errors(given.answer, approval.form):
        raise Invalid("The answer does not fit the form. " + " ".join(errors), pointer="/answer")
    else:
        approval.change(sealed_answer=encrypt(jsontext.dumps(given.answer)))


def _record(actor: Actor, approval: Approval, given: DecisionInput, seat: Seat, now: datetime) -> Decision:
    if any(one.person_id == actor.id and one.confirms for one in decisions_of(approval)) and seat.via:
        # In a solo workspace the requester may review what they had confirmed, and one revision takes one approval.
        confirmed = approval.decisions.filter(person_id=actor.id, via="", decision="approve", withdrawn_at=None)
        confirmed.filter(revision=approval.revision).update(void=True, withdrawn_at=now)
    decision = Decision(
        approval=approval,
        person_id=actor.id,
        decision=given.decision,
        revision=approval.revision,
        fingerprint=approval.fingerprint,
        reason=judging.hide(approval, given.reason or ""),
        input_digest=_input_digest(approval, given),
        at=now,
        channel=actor.channel,
        stage=seat.stage.stage.group,
        stage_index=seat.stage.index,
        via=seat.via,
        on_behalf_of_id=None if seat.member_id == actor.id else seat.member_id,
        solo=approval.solo and actor.solo,
        standing=given.standing,
        approves_revision=approval.revision if given.decision == "approve" else None,
    )
    decision.save(force_insert=True)
    forget_decisions(approval)
    if not approval.has_decisions:
        approval.change(has_decisions=True)
    answer = {"answer": approval.answer} if approval.sealed_answer and decision.decision == "approve" else {}
    journal.note(
        actor,
        "decided",
        approval,
        content={"reason": decision.reason, **answer},
        outcome=decision.decision,
        decision=decision.decision,
        stage=decision.stage,
        via=decision.via,
        on_behalf_of=decision.on_behalf_of_id,
        groups=sorted(actor.groups),
        second_factor=actor.factor_at is not None,
        **({"confirmation": True} if decision.confirms else {}),
        **({"standing": True} if decision.standing else {}),
    )
    return decision


def _input_digest(approval: Approval, given: DecisionInput) -> str:
    changes = [operation.as_json() for operation in given.changes or ()]
    return judging.digest_of(
        approval.workspace_id, [changes, given.answer] if changes or given.answer is not None else None
    )
