"""A worker claims an approved action just before it acts. One approval gives one go-ahead."""

from dataclasses import dataclass, replace
from datetime import datetime

from django.db.models import Q

from approvals.models import Approval, Claim
from approvals.rules import duties
from approvals.rules.claims import Attempt, Go, RequestState, check_claim, epoch_is_current
from approvals.rules.grounds import USER_WROTE
from approvals.rules.states import HOLDS_FOR_THE_RUN, DenialCode, Effect, Status
from approvals.schemas import Action, ClaimInput
from approvals.selectors import case_of, current_votes, present
from approvals.selectors.cases import approvers_entitled, approvers_of, confirmer_of
from approvals.selectors.conversation import waits_on_a_new_message
from approvals.selectors.send_backs import sender_of, tools_of
from approvals.services import circumstances, grounding, journal, judging, lifecycle, reads, standing
from approvals.services.inquiring import Inquiry
from approvals.services.transitions import note_refusal, require_agent, transition
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import directory
from foundation.audit.services import sign_proof
from foundation.core.canonical import fingerprint
from foundation.core.errors import Conflict
from foundation.core.transactions import defer
from policies.rules import Policy
from policies.services.publishing import hold_policy

_NEEDS_ATTENTION = ("fingerprint_mismatch", "stale_state", "authority_revoked")


@dataclass(frozen=True)
class GoAhead:
    approval: Approval
    lease_until: datetime
    proof: str
    report_later: bool

    def as_json(self) -> dict[str, object]:
        return {
            "operation_id": self.approval.operation_id,
            "lease_until": self.lease_until,
            "proof": self.proof,
            "report_later": self.report_later,
        }


def claim(actor: Actor, approval_id: str, given: ClaimInput) -> GoAhead:
    inquiry = Inquiry.of(actor)

    def attempt() -> tuple[Approval, GoAhead | Conflict]:
        with transition(actor, approval_id, "claim") as (approval, now):
            require_agent(actor)
            return approval, try_claim(actor, hold_policy(actor), approval, given, inquiry, now)

    approval, outcome = inquiry.until_informed(attempt)
    if isinstance(outcome, Conflict):
        shown = present(approval, for_agent=True)
        raise Conflict(outcome.code, outcome.detail, **outcome.extra, effect=shown["effect"], approval=shown)
    return outcome


def try_claim(
    actor: Actor,
    policy: Policy,
    approval: Approval,
    given: ClaimInput,
    inquiry: Inquiry,
    now: datetime,
    *,
    with_proposal: bool = False,
    just_judged: bool = False,
    is_unstored: bool = False,
) -> GoAhead | Conflict:
    """A refusal is returned and not raised, since what it did must commit: its audit entry, perhaps a new review.

    `is_unstored` is for a request that was just allowed, in a run where nothing earlier bears on it.
    """
    if approval.standing_of_id and approval.effect_state == Effect.NONE:
        standing.catch_up(actor.workspace, approval, now)
    offered = approval.fingerprint
    if not is_unstored:
        offered = judging.fingerprint_under(approval.workspace_id, approval.redaction_version, given.action)
    attempt = Attempt(
        given.claim_id,
        offered,
        judging.digest_of(approval.workspace_id, given.before),
        epoch_is_current(approval.run.worker, approval.run.epoch, given.epoch),
    )
    if attempt.epoch_is_current and attempt.claim_id != approval.claim_id:
        reads.end_lease_of_replaced_worker(actor, approval, now)
    earlier = (
        []
        if is_unstored
        else judging.earlier_requests(policy, approval.root_id, [approval.tool], actions=[given.action])
    )
    go = _check(actor, policy, approval, given, attempt, earlier, inquiry, now, just_judged=just_judged)

    if isinstance(go, Conflict):
        # A claim that travels with its proposal cannot know that the request waits, was edited or is done.
        edited = attempt.fingerprint == approval.proposed_fingerprint != approval.fingerprint
        if not (with_proposal and (edited or go.code in ("not_approved", "already_done"))):
            facts = {"offered": offered} if go.code == "fingerprint_mismatch" else {}
            note_refusal(actor, approval, "claim", go, **facts)
            if go.code in _NEEDS_ATTENTION:
                approval.change(claim_refusal=go.code)
        return go

    if go is not Go.SAME:
        retry = go is Go.RETRY
        approval.change(
            effect_state=Effect.ATTEMPTED,
            effect_class=approval.effect_class if retry else policy.tool(approval.tool).effect,
            claim_id=given.claim_id,
            claimed_at=approval.claimed_at or now,
            lease_until=now + given.lease,
            due_at=now + given.lease,
        )
        terms = {"claim_id": given.claim_id, "epoch": approval.run.epoch, "lease": given.lease}
        defer(_insert_claims, Claim(approval=approval, at=now, retry=retry, **terms))
        journal.note(
            actor,
            "claimed",
            approval,
            outcome=Effect.ATTEMPTED,
            operation=approval.operation_id,
            effect_class=approval.effect_class,
            retry=retry,
            checked_against=policy.version,
        )
        journal.effect_changed(approval, now)

    lease_until = approval.lease_until or now
    proof = _proof(actor, approval, given.action, lease_until)
    return GoAhead(approval, lease_until, proof, reads.may_report_later(policy, approval))


def _insert_claims(claims: list[Claim]) -> None:
    Claim.objects.bulk_create(claims)


def _check(
    actor: Actor,
    policy: Policy,
    approval: Approval,
    given: ClaimInput,
    attempt: Attempt,
    earlier: list[Approval],
    inquiry: Inquiry,
    now: datetime,
    *,
    just_judged: bool,
) -> Go | Conflict:
    if approval.is_plan:
        return Conflict("not_approved", "A plan is not claimed. Propose each step with `plan_id` and `step`.")
    action = given.action
    # From the first claim on, the effect class is fixed, so a later policy cannot make a retry look safe.
    effect_class = policy.tool(approval.tool).effect if approval.effect_state == Effect.NONE else approval.effect_class
    denials = [one for one in earlier if one.reason_code in HOLDS_FOR_THE_RUN]
    request = RequestState(
        fingerprint=approval.fingerprint,
        status=approval.status,
        effect=approval.effect_state,
        effect_class=effect_class,
        holder=approval.claim_id,
        use_by=approval.use_by,
        before_digest=approval.before_digest,
        restore_hold=actor.workspace.restore_hold,
        held_up_by="" if effect_class == "read" else _held_up_by(policy, approval, action, now),
        run_ended=approval.run.ended,
        denied_since=judging.asked_before([action], denials) is not None,
        agent_paused=approval.agent.paused,
        approvers_entitled=approvers_entitled(approval, actor.workspace),
    )
    go = check_claim(request, attempt, now)
    if isinstance(go, Conflict) or go is Go.SAME:
        return go
    if refusal := _erased_or_overtaken(approval, given, go):
        return refusal

    failure = judging.failed_before(policy, [action], earlier)
    sent_back = any(sender_of(one) and approval.tool in tools_of(one) for one in earlier)
    if approval.standing_of_id and go is Go.FIRST and (failure or sent_back):
        because = "the same action ran and failed" if failure else "a person sent this tool back"
        return _uncover(actor, approval, because, now)
    new_policy = policy.version != approval.policy_version
    may_ask_more = denials or failure or sent_back or new_policy
    # An attempt that may have happened may itself have changed the records, so its retry goes by the stored facts.
    looks_again = go is Go.FIRST and not just_judged and policy.has_grounds(approval.tool)
    if not (may_ask_more or looks_again):
        return go
    ruling, _ = judging.judge_again(policy, approval, now, inquiry=inquiry if go is Go.FIRST else None, in_turn=True)
    if looks_again:
        hide = judging.redact(approval.workspace_id, approval.redaction_version, action).hide
        changes = grounding.changes_at_claim(policy, approval, ruling, hide) or None
        if changes != approval.changed_at_claim:
            approval.change(changed_at_claim=changes)
        if changes and not (new_policy and ruling.reason_code == DenialCode.RULE):
            return Conflict("stale_state", "What this was approved on has changed. Reopen the request.")
        if approval.standing_of_id and not standing.still_fits(approval, ruling):
            return _uncover(actor, approval, "what it was matched on changed", now)
        if not may_ask_more:
            return go
    ruling = circumstances.at_the_claim(ruling, approval, earlier, effect_class, failure)
    if go is Go.RETRY:
        # It may have happened, so its status stands. Only the retry is refused.
        refusal = Conflict("not_approved", f"The policy no longer allows this. {ruling.reason}")
        return refusal if ruling.outcome == "deny" else go
    return _apply_new_ruling(actor, policy, approval, ruling, now) or go


def _erased_or_overtaken(approval: Approval, given: ClaimInput, go: Go) -> Conflict | None:
    if approval.erased_at:
        return Conflict("not_approved", "This request has been erased.")
    if go is Go.FIRST and not given.messages_read and waits_on_a_new_message(approval):
        approval.change(changed_at_claim=[USER_WROTE])
        return Conflict("stale_state", "The user has written since this was approved. Reopen the request.")
    return None


def _uncover(actor: Actor, approval: Approval, because: str, now: datetime) -> Conflict:
    standing.uncover(actor.workspace, approval, because, now)
    return Conflict("not_approved", f"A standing approval covered this until {because}. A person is now asked.")


def _held_up_by(policy: Policy, approval: Approval, action: Action, now: datetime) -> str:
    """The id of another request in the run tree whose unknown outcome must be reconciled first."""
    unknown = Q(effect_state=Effect.UNKNOWN) | Q(effect_state=Effect.ATTEMPTED, lease_until__lte=now)
    same_tool = Approval.objects.filter(unknown, root_id=approval.root_id, tool=approval.tool).exclude(pk=approval.pk)
    if policy.tool(approval.tool).repeatable:
        same_action = judging.asked_before([action], same_tool.filter(has_decisions=True))
        return same_action.id if same_action else ""
    return next(iter(same_tool.values_list("pk", flat=True)[:1]), "")


def _apply_new_ruling(
    actor: Actor, policy: Policy, approval: Approval, ruling: judging.Ruling, now: datetime
) -> Conflict | None:
    """Deny the request, or return it to people, unless the approvals that it has still suffice."""
    system = Actor.system(actor.workspace)
    if ruling.outcome == "deny":
        why = {"reason": ruling.reason, "reason_code": ruling.reason_code, "stored_terms": ruling.terms.to_json()}
        lifecycle.resolve(system, approval, Status.DENIED, now, **why, **ruling.fields(policy))
        return Conflict("not_approved", f"Judged again, this request is denied. {ruling.reason}")
    terms = judging.terms_after(approval.terms, ruling)
    case = replace(case_of(approval, actor.workspace), terms=terms)
    if duties.votes_fall_short(case, approval.terms, directory(actor.workspace), now):
        return Conflict("authority_revoked", "The policy now asks more of an approver. Reopen the request.")
    if case.stage is None:
        return None
    standing.end(system, approval, "closed", now)
    standing.drop_copies(approval)
    approval.change(
        delivery=None, stored_terms=terms.to_json(), follows_denial_id=ruling.follows_denial_id, **ruling.fields(policy)
    )
    lifecycle.ask(actor.workspace, approval, now)
    journal.note(system, "returned", approval)
    return Conflict("not_approved", f"Judged again, this request needs more approvals. {ruling.reason}")


def _proof(actor: Actor, approval: Approval, action: Action, lease_until: datetime) -> str:
    votes = current_votes(approval)
    claims = {
        "sub": approval.id,
        "aud": action.destination,
        "exp": lease_until,
        "workspace": actor.workspace.slug,
        "operation_id": approval.operation_id,
        "tool": action.tool,
        "approvers": [vote.person.email for vote in approvers_of(approval)],
        "policy_version": approval.policy_version,
        "action_digest": fingerprint(action.tool, action.arguments, action.destination),
        "solo": actor.solo or any(vote.solo for vote in votes),
    }
    if confirmation := confirmer_of(approval):
        claims["confirmed_by"] = confirmation.person.email
    if approval.standing_of_id:
        claims["standing_of"] = approval.standing_of_id
    if approval.sampled_by:
        claims["sampled"] = True
    return sign_proof(approval.workspace_id, claims)
