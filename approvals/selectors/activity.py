"""What people and timers did to a request, oldest first."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Prefetch, prefetch_related_objects

from approvals.models import Approval, Comment, Decision
from approvals.rules.duties import Directory
from approvals.rules.states import DenialCode, Status
from approvals.selectors.cases import WITH_DECISIONS, current_votes, decisions_of, widenings_of
from approvals.selectors.send_backs import sender_of
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory
from foundation.audit.models import Entry

PROPOSED = "proposed it"
_VERBS = {"approve": "approved", "deny": "denied", "edit": "edited the arguments", "send_back": "sent it back"}
_ENDINGS = {
    Status.DENIED: "denied it",
    Status.EXPIRED: "let it expire",
    Status.CANCELLED: "closed it as cancelled",
    Status.SUPERSEDED: "closed it, since the agent proposed another action for this call",
}


@dataclass(frozen=True)
class Moment:
    at: datetime
    who: str
    did: str
    said: str = ""


def load_moments(approvals: list[Approval]) -> None:
    """For a page of requests, so that `moments_of` needs no queries for each of them."""
    comments = Prefetch("comments", Comment.objects.select_related("person"), to_attr="loaded_comments")
    prefetch_related_objects(approvals, "agent", comments)
    prefetch_related_objects([one for one in approvals if one.has_decisions], WITH_DECISIONS)
    prefetch_related_objects([one for one in approvals if one.revision > 1], "past_revisions")


def moments_of(approval: Approval, workspace: Workspace) -> list[Moment]:
    people = directory(workspace)
    decisions = decisions_of(approval)
    comments = getattr(approval, "loaded_comments", approval.comments.select_related("person"))
    moments = [
        Moment(approval.created_at, approval.agent.name, PROPOSED),
        *(_decision(decision, approval) for decision in decisions),
        *(
            Moment(one.withdrawn_at, one.person.label, f"withdrew their {_noun(one)}")
            for one in decisions
            if one.withdrawn_at
        ),
        *(Moment(comment.at, comment.person.label, "commented", comment.text) for comment in comments),
        *_widenings(approval, people),
        *_reopenings(approval, people),
        *_ending(approval, people),
    ]
    return sorted(moments, key=lambda moment: moment.at)


def _decision(decision: Decision, approval: Approval) -> Moment:
    did = "confirmed" if decision.confirms and decision.decision == "approve" else _VERBS[decision.decision]
    if decision.inherited and decision.standing:
        did = f"gave a standing {_noun(decision)} on an earlier request"
    elif decision.inherited:
        did += " the plan"
    elif decision.decision in ("approve", "deny") and approval.revision > 1:
        did += f" revision {decision.revision}"
    did += "" if decision.confirms else f" for {decision.stage}"
    if decision.standing and not decision.inherited:
        did += ", and chose to let it stand for later actions"
    if decision.on_behalf_of:
        did += f", standing in for {decision.on_behalf_of.label}"
    if decision.approves_revision and decision not in current_votes(approval):
        did += f" (this {_noun(decision)} no longer counts)"
    return Moment(decision.at, decision.person.label, did, decision.reason)


def _noun(decision: Decision) -> str:
    return "confirmation" if decision.confirms else "approval"


def _widenings(approval: Approval, people: Directory) -> Iterator[Moment]:
    for widening in widenings_of(approval):
        who, verb = (_name(widening.by, people, "An admin"), "rerouted") if widening.by else ("Secondkey", "escalated")
        yield Moment(datetime.fromisoformat(widening.at), who, f"{verb} it from {widening.stage} to {widening.to}")


def _reopenings(approval: Approval, people: Directory) -> Iterator[Moment]:
    for revision in approval.history():
        if revision.made_how == "reopen":
            who = _name(revision.made_by, people, approval.agent.name)
            yield Moment(revision.made_at, who, f"reopened it as revision {revision.revision}")


def _ending(approval: Approval, people: Directory) -> Iterator[Moment]:
    by_a_person = approval.reason_code == DenialCode.REVIEWER or sender_of(approval)
    if approval.resolved_at and approval.status in _ENDINGS and not by_a_person:
        did = "sent it back" if approval.reason_code == DenialCode.SENT_BACK else _ENDINGS[Status(approval.status)]
        who = _who_cancelled(approval, people) if approval.status == Status.CANCELLED else "Secondkey"
        yield Moment(approval.resolved_at, who, did, approval.reason)


def _who_cancelled(approval: Approval, people: Directory) -> str:
    entries = Entry.objects.filter(workspace_id=approval.workspace_id, subject_id=approval.id)
    for action, kind, actor_id in entries.order_by("-seq").values_list("action", "actor_kind", "actor_id"):
        if action == "approval.cancelled":
            if kind == "person":
                return _name(actor_id, people, "A former member")
            return approval.agent.name if actor_id == approval.agent_id else "Secondkey"
    return "Secondkey"


def _name(person_id: str, people: Directory, otherwise: str) -> str:
    person = people.get(person_id)
    return person.label if person else otherwise
