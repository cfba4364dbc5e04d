"""Who sees which requests. Every read starts here, so that scoping cannot be forgotten."""

from collections.abc import Iterable
from contextlib import suppress

from django.db.models import Exists, OuterRef, Q, QuerySet, Value
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.rules import duties
from approvals.rules.states import Status
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import directory
from foundation.core.errors import NotFound

RELATED = ("run", "agent", "delivery")

# After a restart, thousands of waiting agents read their requests at once. The cost of that grows with the columns.
_NEVER_SHOWN_TO_AN_AGENT = """
    made_how made_by made_at why_asked totals changed_at_claim proposed_fingerprint proposed_outcome redaction_version
    redacted_paths plain_spellings requester_id agent_owner_id solo runtime sealed_resume_token before_digest search
    indexed_at erased_at denied_by_stop stopped_by_check times_asked resolved_at stage_index stage_started_at asking
    audience follows_denial_id taken_by_id taken_until taken_for settled_at evidence claim_refusal restored
    notice_due_at
""".split()  # noqa: SIM905
_SHOWN_TO_AN_AGENT = [field.name for field in Approval._meta.fields if field.name not in _NEVER_SHOWN_TO_AN_AGENT]
_FOR_AN_AGENT = Approval.objects.select_related("run").only(*_SHOWN_TO_AN_AGENT, "run__key")


def load_approval(approval_id: str) -> Approval:
    """Whoever's it is. For a caller that has checked who may see it, or is about to."""
    return Approval.objects.select_related(*RELATED).get(pk=approval_id)


def visible_approvals(actor: Actor) -> QuerySet[Approval]:
    approvals = Approval.objects.filter(workspace_id=actor.workspace_id)
    if actor.kind == "agent":
        return approvals.filter(agent_id=actor.id)
    if actor.kind == "system" or actor.has("operator", "auditor"):
        return approvals
    person = directory(actor.workspace).get(actor.id)
    if person is None:
        return approvals.none()
    decided = Q(Exists(Decision.objects.filter(approval=OuterRef("pk"), person_id=actor.id)), has_decisions=True)
    mine = Q(requested_by__in=person.addresses) | decided | _names_one_of("audience", groups_seen_by(actor))
    return approvals.filter(mine | Q(short_handed=True) if actor.has("admin") else mine)


def visible_approval(actor: Actor, approval_id: str) -> Approval:
    with suppress(Approval.DoesNotExist):
        if actor.agent:
            approval = _FOR_AN_AGENT.get(pk=approval_id)
            if approval.agent_id == actor.id:
                approval.agent = actor.agent
                return approval
        elif visible_approvals(actor).filter(pk=approval_id).exists():
            return load_approval(approval_id)
    raise NotFound("There is no such request, or it is not yours to see.")


def asking_for(actor: Actor) -> QuerySet[Approval]:
    """Pending requests whose stage names the actor or one of their groups. `seat_of` says if they may decide."""
    pending = Approval.objects.filter(
        workspace_id=actor.workspace_id, status=Status.PENDING, deadline__gt=timezone.now()
    )
    return pending.filter(_names_one_of("asking", {*groups_seen_by(actor), actor.id}))


def groups_seen_by(actor: Actor) -> frozenset[str]:
    people = directory(actor.workspace)
    return duties.groups_of(people[actor.id], people, timezone.now()) if actor.id in people else frozenset()


def as_lines(groups: Iterable[str]) -> str:
    """The form of `asking` and `audience`, in which a whole name can be found with one substring test."""
    return "".join(f"\n{group}\n" for group in sorted(set(groups)))


def from_lines(text: str) -> list[str]:
    return [group for group in text.split("\n") if group]


def _names_one_of(column: str, groups: Iterable[str]) -> Q:
    # Not `contains`, which ignores case on SQLite.
    tests = [GreaterThan(StrIndex(column, Value(as_lines([group]))), 0) for group in sorted(groups)]
    return Q(*tests, _connector=Q.OR) if tests else Q(pk__in=[])
