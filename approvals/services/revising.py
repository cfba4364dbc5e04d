"""New revisions of a request: a reviewer's edit, or a reopening. Either voids the approvals given so far."""

from datetime import datetime
from typing import Any

from approvals.models import Approval, Tally
from approvals.rules.edits import Operation, apply_edit
from approvals.rules.grounds import USER_WROTE
from approvals.rules.states import DenialCode, Status
from approvals.schemas import Action, Reopening
from approvals.selectors import denials_in
from approvals.selectors.rights import why_reopenable
from approvals.services import circumstances, closing, grounding, journal, judging, lifecycle, send_backs, standing
from approvals.services.counting import tallies_for
from approvals.services.inquiring import Inquiry
from approvals.services.preparing import search_text
from approvals.services.transitions import require_agent, transition
from foundation.accounts.actors import Actor
from foundation.core.canonical import fingerprint
from foundation.core.errors import Conflict, Invalid
from policies.rules import Contribution
from policies.services.publishing import hold_policy


def edit(actor: Actor, approval: Approval, patch: list[Operation], inquiry: Inquiry, now: datetime) -> None:
    """For `decide`, which has checked the editor."""
    if approval.terms.edits == "none" or approval.arguments is None:
        raise Invalid(
            "This request cannot be edited. Approve or deny it as it is.", pointer="/changes", code="edits_off"
        )
    arguments, changes = apply_edit(approval.arguments, patch, approval.redacted_paths or ())
    revised = fingerprint(approval.tool, arguments, approval.destination)
    _check_edit(approval, arguments, revised)
    policy = hold_policy(actor)
    ruling, shares = judging.judge_again(policy, approval, now, arguments, inquiry=inquiry)
    if ruling.reason_code == DenialCode.SENT_BACK:
        ruling = send_backs.instead_of_another(ruling, judging.earlier_requests(policy, approval.root_id, ()))
    if ruling.outcome == "deny":
        raise Invalid(f"The edit is refused. {ruling.reason}", pointer="/changes", code="edit_refused")
    # An edit can add stages but never drop one, so an edit that the policy would allow keeps the terms that it had.
    stricter = {"stored_terms": judging.terms_after(approval.terms, ruling).to_json(), **ruling.fields(policy)}
    if ruling.terms.confirm and not approval.terms.confirm:
        stricter = {"stored_terms": stricter["stored_terms"], "totals": ruling.totals or None}
    _revise(
        actor,
        approval,
        "edit",
        now,
        shares,
        arguments=arguments,
        fingerprint=revised,
        changes=[*(approval.changes or ()), *changes],
        title=policy.title(approval.tool, arguments),
        search=search_text(arguments),
        grounds=grounding.grounds_of(policy, approval, ruling),
        **(stricter if ruling.outcome == "review" else {"totals": ruling.totals or None}),
    )
    journal.note(actor, "edited", approval, content=journal.as_shown(approval, approval))


def reopen(actor: Actor, approval_id: str, given: Reopening) -> Approval:
    inquiry = Inquiry.of(actor)
    return inquiry.until_informed(lambda: _reopen(actor, approval_id, given, inquiry))


def _reopen(actor: Actor, approval_id: str, given: Reopening, inquiry: Inquiry) -> Approval:
    with transition(actor, approval_id, "reopen") as (approval, now):
        require_agent(actor, or_role="operator")
        cause = why_reopenable(approval, actor.workspace, now, judging.digest_of(approval.workspace_id, given.before))
        if not cause:
            raise Conflict(
                "not_reopenable",
                "Only an unused request that expired, lapsed, went stale or lost an approver can be reopened.",
            )
        policy, denials = hold_policy(actor), list(denials_in(approval.root_id))
        state = _state(approval, given)
        ruling, shares = judging.judge_again(policy, approval, now, inquiry=inquiry, state=state)
        grounds = grounding.grounds_of(policy, approval, ruling)
        earlier = judging.earlier_requests(policy, approval.root_id, ())
        ruling = circumstances.in_its_run(ruling, approval, earlier, approval.effect_class)
        for denial in denials:
            ruling = judging.denied_before(denial) if approval.fingerprint in judging.fingerprints(denial) else ruling
        terms = judging.terms_after(approval.terms, ruling)
        judged = {} if ruling.outcome == "allow" and terms.stages else ruling.fields(policy)
        if USER_WROTE in (approval.changed_at_claim or ()):
            why = judged.get("why_asked", approval.why_asked)
            judged["why_asked"] = f"{why} The user wrote after it was approved, so people are asked again.".strip()
        standing.end(actor, approval, "closed", now)
        standing.drop_copies(approval)
        fresh = {
            "claim_refusal": "",
            "widenings": None,
            "standing_offer": standing.offer_in(ruling, policy, approval),
            "delivery": None,
            "follows_denial_id": ruling.follows_denial_id,
        }
        _revise(
            actor,
            approval,
            "reopen",
            now,
            shares,
            stored_terms=terms.to_json(),
            **judged,
            **fresh,
            **state,
            grounds=grounds,
        )
        outcome = Status.DENIED if ruling.outcome == "deny" else Status.PENDING if terms.stages else Status.APPROVED
        shown = journal.as_shown(approval, approval)
        journal.note(actor, "reopened", approval, content=shown, cause=cause, outcome=outcome)
        if outcome == Status.DENIED:
            lifecycle.resolve(actor, approval, Status.DENIED, now, reason=ruling.reason, reason_code=ruling.reason_code)
            closing.deny_twins(actor, approval, now)
        elif outcome == Status.PENDING:
            lifecycle.ask(actor.workspace, approval, now)
        else:
            lifecycle.resolve(actor, approval, Status.APPROVED, now, use_by=now + terms.use_within)
    return approval


def _state(approval: Approval, given: Reopening) -> dict[str, Any]:
    """What the agent sees now. Whatever it leaves out stays as it was."""
    state = {name: judging.hide(approval, getattr(given, name)) for name in given.model_fields_set}
    digest = {"before_digest": judging.digest_of(approval.workspace_id, given.before)} if "before" in state else {}
    return state | digest


def _check_edit(approval: Approval, arguments: dict[str, Any], revised: str) -> None:
    if revised == approval.fingerprint:
        raise Invalid("This edit changes nothing.", pointer="/changes")
    action = Action.model_construct(tool=approval.tool, arguments=arguments, destination=approval.destination)
    hidden = judging.redact(approval.workspace_id, approval.redaction_version, action).paths
    if set(hidden) - set(approval.redacted_paths or ()):
        raise Invalid("An edit cannot bring in a secret, or a value that the policy redacts.", pointer="/changes")
    if any(revised in judging.fingerprints(denial) for denial in denials_in(approval.root_id)):
        raise Invalid(
            "The edit is refused. That action was denied in this run.", pointer="/changes", code="edit_refused"
        )


def _revise(
    actor: Actor, approval: Approval, how: str, now: datetime, shares: list[list[Contribution]], **values: Any
) -> None:
    approval.as_revision().save()
    made = {"made_how": how, "made_by": actor.id, "made_at": now, "changed_at_claim": None}
    if any(check["result"] != "passed" for grounds in approval.grounds or () for check in grounds["checks"]):
        # The old reason spoke of checks that have now been evaluated again.
        values.setdefault("why_asked", "An earlier revision needed a review, so this one does too.")
    approval.change(revision=approval.revision + 1, sealed_answer="", **made, **values)
    Tally.objects.filter(approval=approval).delete()
    Tally.objects.bulk_create(tallies_for(approval, shares))
