"""Granting a standing approval, approving later actions under it, and ending it."""

from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.rules import duties
from approvals.rules.states import Status
from approvals.selectors import standing as selectors
from approvals.selectors.cases import case_of, current_votes, forget_decisions, is_claimed, widenings_of
from approvals.selectors.send_backs import tools_of
from approvals.selectors.standing import ENDINGS, Reach, reach_of
from approvals.selectors.visibility import RELATED
from approvals.services import journal, judging, lifecycle, timers
from approvals.services.transitions import transition
from foundation.accounts.actors import Actor
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory
from foundation.core.errors import Conflict, Forbidden
from foundation.core.ids import new_id
from foundation.core.transactions import write
from policies.rules import Policy, hide_secrets


def offer_in(ruling: judging.Ruling, policy: Policy, approval: Approval) -> dict[str, Any] | None:
    """The value of a request's `standing_offer`."""
    if ruling.offer is None or ruling.outcome != "review" or approval.form is not None:
        return None
    offer, by = ruling.offer, ruling.offer.standing.by
    kind, seconds = judging.digest_of(approval.workspace_id, offer.kind), offer.standing.lasts.total_seconds()
    # A fetched record may hold a secret, or repeat a redacted argument.
    value = hide_secrets(judging.hide(approval, offer.value)) if by.mentions("facts") else offer.value
    return asdict(Reach(offer.rule, by.source, value, seconds, policy.version, kind, by.mentions("facts")))


def grant(actor: Actor, approval: Approval, reach: Reach, now: datetime) -> None:
    """After a vote for it. It takes every approver of the request."""
    votes = current_votes(approval)
    if approval.status == Status.APPROVED and all(vote.standing for vote in votes):
        approval.change(standing_until=now + reach.lasts, standing_ended="")
        givers = [vote.person_id for vote in votes]
        journal.note(actor, "standing_granted", approval, until=approval.standing_until, by=reach.by, approvers=givers)


def cover(workspace: Workspace, approval: Approval, now: datetime) -> list[Decision]:
    """Approve a new request if a standing approval covers it. The caller stores it, and then these decisions."""
    reach = reach_of(approval)
    if reach is None:
        return []
    people = directory(workspace, fresh=True)
    terms = replace(approval.terms, confirm=approval.terms.confirm and approval.requester_id in people)
    case = replace(case_of(approval, workspace), terms=terms)
    in_run = selectors.not_yet_ended(workspace.id, now).filter(root_id=approval.root_id, run_id=approval.run_id)
    for first in in_run.filter(standing_offer__isnull=False).select_related(*RELATED).order_by("-standing_until"):
        if first.standing_offer["kind"] != reach.kind or selectors.why_void(first, workspace, now):
            continue
        votes = sorted(current_votes(first), key=lambda vote: vote.stage_index)
        asked_alike = replace(case, widenings=widenings_of(first))
        if duties.would_be_taken([vote.vote for vote in votes], asked_alike, people, now):
            approval.change(**{name: getattr(first, name) for name in ("owner", "audience", "widenings")})
            approval.change(status=Status.APPROVED, resolved_at=now, use_by=now + terms.use_within)
            approval.change(standing_of_id=first.id, stored_terms=terms.to_json(), has_decisions=True)
            return [_copy(vote, approval) for vote in votes]
    return []


def still_fits(approval: Approval, ruling: judging.Ruling) -> bool:
    """Whether a covered request, judged on fresh facts, is still of the kind that its standing approval is for."""
    first = selectors.first_of(approval)
    reach = reach_of(first) if first else None
    if ruling.outcome == "allow":
        return True
    return bool(reach and ruling.offer and judging.digest_of(approval.workspace_id, ruling.offer.kind) == reach.kind)


def revoke(actor: Actor, approval_id: str) -> Approval:
    """By the id of its first request, or of any that was approved under it."""
    with transition(actor, approval_id, "revoke_standing") as (approval, now):
        if not selectors.may_revoke(actor):
            raise Forbidden("forbidden", "A standing approval is revoked by a person, and not by an auditor.")
        first = selectors.first_of(approval)
        if first is None:
            raise Conflict("not_standing", "This request has no standing approval.")
        end(actor, first, "revoked", now)
        approval.refresh_from_db()
    return approval


def end(actor: Actor, first: Approval, cause: str, now: datetime) -> None:
    """Whatever is unclaimed under it goes to people. Requests that the caller has loaded may be out of date then."""
    if first.standing_ended or first.standing_until is None:
        return
    unclaimed = [one for one in selectors.unclaimed_under(first, now).select_related(*RELATED) if not is_claimed(one)]
    if now < first.standing_until or unclaimed or cause == "revoked":
        first.change(standing_ended=cause)
        journal.note(actor, "standing_ended", first, cause=cause, returned=[one.id for one in unclaimed])
    for approval in unclaimed if cause != "run_ended" else ():
        uncover(actor.workspace, approval, ENDINGS[cause], now)


def end_in_run(actor: Actor, root_id: str, now: datetime) -> None:
    """At a denial."""
    granted = Approval.objects.filter(root_id=root_id, standing_until__isnull=False, standing_ended="")
    for first in granted.select_related(*RELATED):
        end(actor, first, "denial", now)


def uncover_tool(workspace: Workspace, sent_back: Approval, now: datetime) -> None:
    """A standing approval never covers a tool that a person has sent back."""
    covered = Approval.objects.filter(root_id=sent_back.root_id, status=Status.APPROVED, standing_of_id__gt="")
    for approval in covered.filter(use_by__gt=now).select_related(*RELATED):
        if tools_of(approval) & tools_of(sent_back) and not is_claimed(approval):
            uncover(workspace, approval, "a person sent this tool back", now)


def uncover(workspace: Workspace, approval: Approval, because: str, now: datetime) -> None:
    """Ask people about a request that a standing approval had covered."""
    first_id = approval.standing_of_id
    drop_copies(approval)
    why = f"{approval.why_asked} A standing approval covered it until {because}.".strip()
    approval.change(why_asked=why, widenings=None, delivery=None, claim_refusal="")
    lifecycle.ask(workspace, approval, now)
    journal.note(Actor.system(workspace), "returned", approval, standing_of=first_id)


def drop_copies(approval: Approval) -> None:
    """Nobody made these decisions about this request, and they would bar the same people from deciding it now."""
    if approval.standing_of_id:
        approval.decisions.filter(inherited=True).delete()
        forget_decisions(approval)
        approval.change(standing_of_id="", has_decisions=False)


def catch_up(workspace: Workspace, approval: Approval, now: datetime) -> None:
    """Before the claim of a request that was approved under a standing approval, which may have ended since."""
    first = selectors.first_of(approval)
    if first and (cause := selectors.why_void(first, workspace, now)) and cause != "run_ended":
        end(Actor.system(workspace), first, cause, now)
        approval.refresh_from_db()
        # It is still covered if an earlier claim held it when the standing approval ended, and then gave it back.
        if selectors.unclaimed_under(first, now).filter(pk=approval.pk).exists():
            uncover(workspace, approval, ENDINGS[cause], now)


def sweep(workspace_id: str) -> None:
    """After people or the policy have changed, and now and then. A claim does not depend on it."""
    granted = selectors.not_yet_ended(workspace_id, timezone.now())
    for seen in granted.select_related(*RELATED, "workspace"):
        if selectors.why_void(seen, seen.workspace, timezone.now()):
            with write():
                first, now = timers.lock(seen.root_id, seen.id), timezone.now()
                if cause := selectors.why_void(first, first.workspace, now):
                    end(Actor.system(first.workspace), first, cause, now)


def _copy(vote: Decision, approval: Approval) -> Decision:
    # The reason was about the first request, and is erased with it.
    copied = {field.attname: getattr(vote, field.attname) for field in Decision._meta.concrete_fields}
    own = {"id": new_id("dec"), "approval_id": approval.id, "fingerprint": approval.fingerprint, "reason": ""}
    return Decision(**copied | own | {"revision": 1, "approves_revision": 1, "inherited": True})
