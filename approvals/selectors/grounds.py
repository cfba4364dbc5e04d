"""A revision's facts, checks and shown values, and who may see them."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from approvals.models import Approval, Revision
from approvals.rules import duties
from approvals.rules.grounds import USER_WROTE, Change, Check, Grounds, ShownValue, changes_between
from approvals.selectors.cases import case_of, decisions_of, who_may_approve
from approvals.selectors.visibility import from_lines, groups_seen_by
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import directory


@dataclass(frozen=True)
class StepGrounds:
    """One action's. For someone who may not see facts, it has only the checks, without causes, and the checklist."""

    step: int | None
    """Its place in a plan, from 0."""
    tool: str
    at: datetime
    checks: list[Check]
    checklist: list[str]
    shown: list[ShownValue]
    facts: dict[str, Any]
    unknown: dict[str, str]
    withheld: bool

    @property
    def problems(self) -> list[Check]:
        """The failed checks, then the unknown ones."""
        return [check for result in ("failed", "unknown") for check in self.checks if check["result"] == result]

    @property
    def passed(self) -> list[Check]:
        return [check for check in self.checks if check["result"] == "passed"]


def may_see_facts(actor: Actor, approval: Approval) -> bool:
    """The agent chooses which record is fetched, so it and whoever it works for must not be shown the record."""
    if actor.kind == "agent":
        return False
    if actor.kind == "system" or actor.has("operator", "auditor"):
        return True
    person = directory(actor.workspace).get(actor.id)
    if person is None:
        return False
    if any(one.person_id == actor.id and one.via for one in decisions_of(approval)):
        return True
    in_a_stage = not groups_seen_by(actor).isdisjoint(from_lines(approval.audience))
    if in_a_stage and not duties.has_interest(person, case_of(approval, actor.workspace)):
        return True
    # Being asked to confirm does not make a requester more than that.
    return not approval.terms.confirm and any(
        one.id == actor.id for one, _ in who_may_approve(approval, actor.workspace)
    )


def grounds_for(actor: Actor, approval: Approval, revision: Revision | None = None) -> list[StepGrounds]:
    """Of the current revision, unless another is given. Empty if the policy has none for this tool, or once erased."""
    content = revision or approval
    if not content.grounds:
        return []
    return described(approval, content, withheld=not may_see_facts(actor, approval))


def described(approval: Approval, revision: Approval | Revision, *, withheld: bool) -> list[StepGrounds]:
    each_step: list[Grounds] = revision.grounds or []
    return [
        StepGrounds(
            step=step if approval.is_plan else None,
            tool=grounds["tool"],
            at=datetime.fromisoformat(grounds["at"]),
            checks=[{**check, "cause": ""} for check in grounds["checks"]] if withheld else grounds["checks"],
            checklist=grounds["checklist"],
            shown=[] if withheld else grounds["shown"],
            facts={} if withheld else grounds["facts"],
            unknown={} if withheld else grounds["unknown"],
            withheld=withheld,
        )
        for step, grounds in enumerate(each_step)
    ]


def changes_for(actor: Actor, approval: Approval) -> list[Change]:
    """What a refused claim found to have changed or, once the request is reopened, what differs from last time."""
    changes: list[Change] = approval.changed_at_claim or []
    if not changes and approval.made_how == "reopen" and approval.grounds:
        previous = approval.history()[-2]
        earlier = previous.grounds or [None] * len(approval.grounds)
        changes = [one for pair in zip(earlier, approval.grounds, strict=True) for one in changes_between(*pair)]
        changes = changes or previous.changed_at_claim or []
    changes = [change for change in changes if change != USER_WROTE]  # the message itself is shown instead
    if changes and not may_see_facts(actor, approval):
        return [change for change in changes if change["kind"] != "show"]
    return changes
