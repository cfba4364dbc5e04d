"""One request as one person sees it."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from django.db.models import QuerySet
from django.utils import timezone

from approvals.models import Approval, Decision
from approvals.notices.selectors import Told, who_was_told
from approvals.rules import duties
from approvals.rules.grounds import Change, Check
from approvals.rules.stages import StageProgress
from approvals.rules.states import Status
from approvals.selectors import (
    activity,
    current_votes,
    decisions_of,
    denials_in,
    original_arguments,
    progress,
    seat_of,
    shown_result,
    visible_approvals,
)
from approvals.selectors.cases import WITH_DECISIONS, case_of, is_claimed, vote_of
from approvals.selectors.conversation import waits_on_a_new_message
from approvals.selectors.duplicates import original_among, repeats_of
from approvals.selectors.evidence import Evidence
from approvals.selectors.findings import Findings, findings_of
from approvals.selectors.grounds import changes_for, may_see_facts
from approvals.selectors.queues import short_stage_of
from approvals.selectors.reconciling import is_reconciled
from approvals.selectors.rights import may_cancel, may_comment, why_reopenable, why_too_late_to_withdraw
from approvals.selectors.send_backs import can_be_sent_back, previous_try
from approvals.selectors.standing import Reach, Standing, first_of, offer_on
from approvals.selectors.taking import holder_of
from foundation.accounts.actors import Actor
from foundation.accounts.rules import PersonFacts
from foundation.accounts.selectors import directory, members_by_group
from foundation.core.errors import Forbidden
from foundation.deliveries.selectors import runtime_named
from policies.rules import Tool, scrub
from policies.selectors import policy_at

_MOST_RELATED = 5
_FITS_A_BUTTON = re.compile(r"[A-Za-z0-9_ -]{1,28}")
_EFFECT_CLASSES = {
    "read": "Only reads. It changes nothing.",
    "idempotent": "Safe to repeat: the destination applies it once.",
    "compensable": "Can be undone.",
    "unsafe": "Has no undo, and is not safe to repeat.",
}


@dataclass(frozen=True)
class Earlier:
    """A denied, edited or sent-back request of the same run."""

    approval: Approval
    by: str
    linked: bool
    proposed: dict[str, Any] | None = None


@dataclass
class Review:
    actor: Actor
    approval: Approval

    @property
    def pending(self) -> bool:
        return self.approval.status == Status.PENDING

    @property
    def state(self) -> str:
        """Changes when a form that was drawn from this request no longer fits it."""
        approval = self.approval
        return f"{approval.revision}-{approval.stage_index}-{approval.status}-{int(bool(approval.sealed_answer))}"

    @cached_property
    def tool(self) -> Tool:
        return policy_at(self.actor.workspace_id, self.approval.policy_version).tool(self.approval.tool)

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(self.actor, self.approval)

    @property
    def act(self) -> str:
        """What the button approves."""
        if "shell" in self.tool.display.values():
            return "command"
        if "patch" in self.tool.display.values() or isinstance(self.tool.display.get("diff"), list):
            return "change"
        return re.sub("[_-]", " ", self.approval.tool) if _FITS_A_BUTTON.fullmatch(self.approval.tool) else "request"

    @property
    def effect_note(self) -> str:
        return _EFFECT_CLASSES.get(self.approval.effect_class, "")

    @property
    def engine_retries(self) -> bool:
        """Whether its runtime may repeat a call that is not safe to repeat."""
        if not self.approval.runtime or self.approval.effect_class not in ("unsafe", "compensable"):
            return False
        runtime = runtime_named(self.actor.workspace_id, self.approval.runtime)
        return runtime is not None and runtime.kind == "conductor"

    @property
    def requester(self) -> PersonFacts | None:
        return directory(self.actor.workspace).get(self.approval.requester_id)

    @cached_property
    def seats(self) -> dict[str, duties.Seat | Forbidden]:
        return {decision: self._seat(decision) for decision in ("approve", "deny", "edit")} if self.pending else {}

    @property
    def may(self) -> dict[str, bool]:
        allowed = {decision: isinstance(seat, duties.Seat) for decision, seat in self.seats.items()}
        editable = self.approval.terms.edits != "none" and not self.approval.is_plan and not self.approval.erased_at
        send_back = can_be_sent_back(self.approval) and allowed.get("deny", False)
        return allowed | {"edit": editable and allowed.get("edit", False), "send_back": send_back}

    @cached_property
    def holder(self) -> PersonFacts | None:
        return holder_of(self.approval, self.actor.workspace, timezone.now())

    @property
    def may_take(self) -> bool:
        """A confirmation is asked of one person, who has no colleague to tell."""
        return self.may.get("approve", False) and not self.confirming

    @property
    def confirming(self) -> bool:
        return self.approval.terms.confirm

    @property
    def status(self) -> str:
        return progress.status_word(self.approval)

    @property
    def refusal(self) -> Forbidden | None:
        seat = self.seats.get("approve")
        return seat if isinstance(seat, Forbidden) else None

    @property
    def standing_in_for(self) -> PersonFacts | None:
        seat = self.seats.get("approve")
        for_another = isinstance(seat, duties.Seat) and seat.member_id != self.actor.id and seat.member_id
        return directory(self.actor.workspace).get(for_another or "")

    @property
    def my_stage(self) -> StageProgress | None:
        seat = self.seats.get("approve")
        return seat.stage if isinstance(seat, duties.Seat) else None

    @cached_property
    def short_after(self) -> dict[str, str]:
        """For `approve` and `edit`, the group whose stage too few people could fill after the actor did that."""
        if self.approval.short_handed:
            return {}
        case, people, me = case_of(self.approval, self.actor.workspace), directory(self.actor.workspace), self.actor.id
        after = {}
        if isinstance(seat := self.seats.get("approve"), duties.Seat):
            after["approve"] = replace(case, votes=(*case.votes, seat.vote_by(me)))
        if isinstance(seat := self.seats.get("edit"), duties.Seat):
            votes = (seat.vote_by(me),) if self.edit_approves else ()
            after["edit"] = replace(case, votes=votes, editor_ids=case.editor_ids | {me})
        short = {decision: duties.short_stage(then, people, timezone.now()) for decision, then in after.items()}
        return {decision: stage.stage.group for decision, stage in short.items() if stage}

    @property
    def edit_approves(self) -> bool:
        return self.approval.terms.edits == "direct" and self.approval.form is None

    @cached_property
    def standing_offer(self) -> Reach | None:
        """It takes every approver, so it is not offered once one has approved without it."""
        possible = all(vote.standing for vote in current_votes(self.approval))
        offer = offer_on(self.approval, self.actor.workspace) if possible else None
        withheld = offer and offer.reads_facts and not may_see_facts(self.actor, self.approval)
        return replace(offer, value=None) if offer and withheld else offer

    @cached_property
    def standing(self) -> Standing | None:
        first = first_of(self.approval)
        return Standing(self.actor, first, timezone.now()) if first else None

    @property
    def needs_step_up(self) -> bool:
        return self.approval.terms.step_up and self.actor.factor_at is None

    @property
    def needs_answer(self) -> bool:
        return self.approval.form is not None and not self.approval.sealed_answer

    @property
    def my_decision(self) -> Decision | None:
        return next((one for one in reversed(decisions_of(self.approval)) if one.person_id == self.actor.id), None)

    @property
    def my_decision_counts(self) -> bool:
        return self.my_decision in current_votes(self.approval)

    @property
    def has_voted(self) -> bool:
        return vote_of(self.actor, self.approval) is not None

    @property
    def may_withdraw(self) -> bool:
        return self.has_voted and not why_too_late_to_withdraw(self.approval, timezone.now())

    @property
    def is_escalated(self) -> bool:
        return any(row.is_current and len(row.progress.groups) > 1 for row in self.stages)

    @property
    def needs_one_more(self) -> bool:
        return sum(row.progress.missing for row in self.stages) == 1

    @property
    def short_group(self) -> str:
        return next((row.progress.stage.group for row in self.stages if row.is_short), "")

    @property
    def could_go_solo(self) -> bool:
        return not self.actor.workspace.solo and self.actor.may_turn_solo_on

    @property
    def may_cancel(self) -> bool:
        approval = self.approval
        unused = self.pending or (approval.status == Status.APPROVED and not is_claimed(approval))
        return unused and may_cancel(self.actor, approval)

    @property
    def may_reroute(self) -> bool:
        return self.approval.short_handed and not self.approval.agent.builtin and self.actor.has("admin")

    @property
    def other_groups(self) -> list[str]:
        """Where an admin may reroute the stage that lacks people."""
        short = short_stage_of(self.approval, self.actor.workspace)
        return [group for group in members_by_group(self.actor.workspace) if not short or group not in short.groups]

    @property
    def may_reopen(self) -> bool:
        return self.actor.has("operator") and bool(why_reopenable(self.approval, self.actor.workspace, timezone.now()))

    @property
    def may_redeliver(self) -> bool:
        return self.actor.has("operator") and not self.pending and self.approval.delivery is not None

    @property
    def may_comment(self) -> bool:
        return may_comment(self.actor) and not self.approval.erased_at

    @cached_property
    def proposed(self) -> dict[str, Any] | None:
        return original_arguments(self.approval)

    @property
    def editors(self) -> str:
        return progress.editors(self.approval)

    @property
    def answer(self) -> Any:
        return scrub(self.approval.answer)

    @cached_property
    def result(self) -> Any:
        return shown_result(self.approval)

    @property
    def action(self) -> dict[str, Any]:
        return {
            "tool": self.approval.tool,
            "arguments": self.approval.arguments,
            "destination": self.approval.destination,
        }

    @cached_property
    def steps(self) -> list[progress.Step]:
        return progress.plan_steps(self.approval)

    @cached_property
    def stages(self) -> list[progress.StageRow]:
        return progress.stage_rows(self.actor, self.approval)

    @cached_property
    def phases(self) -> list[progress.Phase]:
        return progress.phases(self.approval, self.actor.workspace)

    @property
    def still_holds(self) -> bool:
        return progress.still_holds(self.approval, self.actor.workspace)

    @property
    def waits_on_a_new_message(self) -> bool:
        return waits_on_a_new_message(self.approval)

    @cached_property
    def activity(self) -> list[activity.Moment]:
        return activity.moments_of(self.approval, self.actor.workspace)

    @cached_property
    def told(self) -> list[Told]:
        return who_was_told(self.approval, self.actor.workspace)

    @property
    def notice_failed(self) -> bool:
        return any(one.error for one in self.told)

    @cached_property
    def earlier_denials(self) -> list[Earlier]:
        return [self._earlier(one, progress.deciders(one)) for one in self._related(denials_in(self.approval.root_id))]

    @cached_property
    def earlier_edits(self) -> list[Earlier]:
        tree = Approval.objects.filter(root_id=self.approval.root_id, tool=self.approval.tool, changes__isnull=False)
        edited = [one for one in self._related(tree) if one.changes]
        return [self._earlier(one, progress.editors(one), original_arguments(one)) for one in edited]

    @cached_property
    def repeats(self) -> list[Approval]:
        return repeats_of(self.actor, self.approval)

    @property
    def duplicate_of(self) -> Approval | None:
        return original_among(self.repeats, self.approval, self.actor.workspace) if self.may.get("deny") else None

    @cached_property
    def retry_of(self) -> Earlier | None:
        earlier = previous_try(self.approval)
        return self._earlier(earlier, progress.deciders(earlier)) if earlier else None

    @property
    def retry_sides(self) -> list[Any]:
        """What was sent back and what is proposed now, in a form that can be compared."""
        both = [self.retry_of.approval, self.approval] if self.retry_of else []
        if len({(one.tool, one.destination, one.is_plan) for one in both}) == 1 and not self.approval.is_plan:
            return [one.arguments for one in both]
        names = ("tool", "arguments", "destination")
        each = [one.steps or [{name: getattr(one, name) for name in names}] for one in both]
        return [{"steps": [{name: step.get(name) for name in names} for step in steps]} for steps in each]

    @cached_property
    def findings(self) -> list[Findings]:
        return findings_of(self.actor, self.approval)

    @property
    def problems(self) -> list[Check]:
        return [check for one in self.findings for check in one.grounds.problems]

    @property
    def checklist(self) -> list[str]:
        return list(dict.fromkeys(line for one in self.findings for line in one.grounds.checklist))

    @cached_property
    def changes(self) -> list[Change]:
        return changes_for(self.actor, self.approval)

    @property
    def is_reconciled(self) -> bool:
        return is_reconciled(self.approval)

    def _may_see(self, approval: Approval) -> bool:
        return visible_approvals(self.actor).filter(pk=approval.pk).exists()

    def _related(self, approvals: QuerySet[Approval]) -> list[Approval]:
        others = approvals.exclude(pk=self.approval.pk)
        if self.approval.resolved_at:
            others = others.filter(made_at__lte=self.approval.resolved_at).exclude(
                resolved_at__gt=self.approval.resolved_at
            )
        return list(others.order_by("-pk").prefetch_related(WITH_DECISIONS)[:_MOST_RELATED])

    def _earlier(self, approval: Approval, by: str, proposed: dict[str, Any] | None = None) -> Earlier:
        return Earlier(approval, by, self._may_see(approval), proposed)

    def _seat(self, decision: str) -> duties.Seat | Forbidden:
        try:
            return seat_of(self.actor, self.approval, decision)
        except Forbidden as refusal:
            return refusal
