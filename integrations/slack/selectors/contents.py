"""A request in words, in the Review page's order."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from django.utils import timezone

from approvals.rules.states import Effect, Status
from approvals.selectors import current_votes
from approvals.selectors.commands import marked_parts
from approvals.selectors.progress import steps_already_claimed
from approvals.selectors.review import Review
from approvals.selectors.taking import holder_of
from foundation.core.text import counted, format_moment, format_money
from integrations.slack.rules.blocks import Line, fields, labelled, line

_SOURCES = {"fetched": " (fetched)", "reported": " (agent's word)", "action": ""}
_PROBLEMS = {"failed": "Check failed:", "unknown": "Could not be checked:"}


def title(review: Review) -> Line:
    return line(strong=cut(review.approval.title, 300))


def cut(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[:limit]}… (shortened)"


def particulars(review: Review, *, with_values: bool) -> Iterator[Line]:
    """All that must be in view for a decision, with nothing shortened."""
    if review.pending:
        yield from _warnings(review)
    yield from findings(review, with_values=with_values)
    yield from _action(review)
    if review.pending:
        yield from _background(review)


def findings(review: Review, *, with_values: bool) -> Iterator[Line]:
    for found in review.findings:
        step = "" if found.grounds.step is None else f"Step {found.grounds.step + 1}: "
        for check in found.problems:
            cause = f". {check['cause']}" if with_values and check["cause"] else ""
            yield line(check["name"] + _SOURCES[check["source"]] + cause, strong=step + _PROBLEMS[check["result"]])
        if found.passed:
            names = "; ".join(check["name"] + _SOURCES[check["source"]] for check in found.passed)
            yield line(names, strong=f"{step}Passed:")
        for one in found.shown if with_values else ():
            label = step + one["label"] + _SOURCES[one["source"]]
            if one["error"]:
                yield line(f"not known: {one['error']}", strong=f"{label}:")
            else:
                yield from labelled(label, one["value"])
    for change in review.changes if review.pending else ():
        if with_values or change["kind"] != "show":
            sides = {"was": change["was"], "now": change["now"]}
            yield from labelled(f"Changed since it was last approved, {change['label'] or 'the rule'}", sides)


def has_values(review: Review) -> bool:
    """Whether this reader is shown something that is only for those who may decide."""
    return list(findings(review, with_values=True)) != list(findings(review, with_values=False))


def state(review: Review) -> list[Line]:
    approval = review.approval
    if not review.pending:
        return list(_outcome(review))
    lines = []
    if votes := current_votes(approval):
        lines.append(line(cut(", ".join(vote.person.label for vote in votes), 300), strong="Approved so far by:"))
    if holder := holder_of(approval, review.actor.workspace, timezone.now()):
        lines.append(line(strong=f"{holder.label} is on it."))
    until = f"until {_moment(review, approval.deadline)}. After that it expires, and nothing runs."
    if review.confirming:
        return [*lines, line(f"the requester's confirmation {until}", strong="Waiting for")]
    for row in review.stages:
        if row.is_current:
            stage = row.progress
            place = f" (stage {stage.index + 1} of {len(review.stages)})" if len(review.stages) > 1 else ""
            wanted = f"{counted(stage.missing, 'approval')} from {cut(' or '.join(stage.groups), 300)}{place}"
            lines.append(line(f"{wanted} {until}", strong="Waiting for"))
    if approval.short_handed:
        lines.append(line("An admin can add a reviewer or reroute it.", strong="Too few people can approve it."))
    return lines


def _outcome(review: Review) -> Iterator[Line]:
    approval = review.approval
    decided, _, claimed, done = review.phases
    yield line(cut(decided.detail, 300), strong=f"{decided.state}.")
    if approval.status != Status.APPROVED and approval.reason:
        yield from labelled("Reason", cut(approval.reason, 300))
    if approval.is_plan and (steps := steps_already_claimed(approval)):
        yield line(f"{steps}. Done: {done.state.lower()}.")
    elif approval.effect_state != Effect.NONE:
        yield line(done.detail, strong=f"{done.state}.")
    elif approval.status == Status.APPROVED and claimed.detail:
        yield line(claimed.detail, strong=f"{claimed.state}.")
    elif review.still_holds:
        yield line("It has not run yet.")


def _warnings(review: Review) -> Iterator[Line]:
    for message in review.evidence.heard:
        label = "The user wrote after this was proposed" if message in review.evidence.late else "The user also wrote"
        if message.content is None:
            yield line("(the text is not stored)", strong=f"{label}:")
        else:
            yield from labelled(label, message.content if message.text is None else message.text)
    if review.repeats:
        yield line("Approving this one too could do it twice.", strong="The same action is in another request.")
    for problem in review.approval.policy_errors or ():
        yield line(problem, strong="Policy:")
    earlier = [("Denied", one) for one in review.earlier_denials] + [("Edited", one) for one in review.earlier_edits]
    for what, one in earlier + ([("Sent back", review.retry_of)] if review.retry_of else []):
        yield line(cut(one.approval.title, 200), strong=f"{what} earlier in this run by {one.by or 'the policy'}:")
        if what != "Edited" and one.approval.reason:
            yield from labelled("Their reason", one.approval.reason)
        if one.approval.proposed_fingerprint == review.approval.fingerprint:
            yield line(strong="The agent proposes exactly the same again.")


def _action(review: Review) -> Iterator[Line]:
    approval = review.approval
    for number, call in enumerate(approval.steps or [review.action], 1):
        yield from _call(f"Step {number}" if approval.is_plan else "Calls", call)
    for part in marked_parts(approval):
        yield from labelled("Marked part", part.text + ("… (shortened)" if part.shortened else ""))
    if approval.changes:
        yield line(review.editors, strong="Edited by:")
    if approval.before is not None:
        yield from labelled("Before (agent's word)", approval.before)
    if approval.after is not None and not approval.after_is_outdated:
        yield from labelled("After (agent's word)", approval.after)


def _call(label: str, call: dict[str, Any]) -> Iterator[Line]:
    yield from labelled(label, call["tool"])
    if call.get("destination") is not None:
        yield from labelled("At", call["destination"])
    yield from fields(call["arguments"]) if call["arguments"] else [line("It has no arguments.")]


def _background(review: Review) -> Iterator[Line]:
    approval = review.approval
    if not approval.is_question:
        yield line(review.effect_note, strong="Effect:")
    if approval.estimated_cost:
        when = " before the edit" if approval.changes else ""
        yield line(format_money(*approval.estimated_cost) + when, strong="Estimated cost:")
    if approval.discloses:
        yield from labelled("Data disclosed", approval.discloses)
    asker = review.requester.label if review.requester else approval.requested_by
    yield line(approval.agent.name + (f", for {asker}" if asker else ""), strong="Agent:")
    if approval.why_asked:
        yield line(approval.why_asked, strong="Why:")
    for item in review.checklist:
        yield line(item, strong="For you to judge:")


def _moment(review: Review, moment: datetime) -> str:
    return format_moment(moment.astimezone(ZoneInfo(review.actor.workspace.time_zone)))
