"""Reads for notices: preferences, who was told, and a request put briefly."""

from dataclasses import dataclass
from datetime import datetime
from itertools import chain

from django.utils import timezone

from approvals import hooks
from approvals.display.commands import MOST_NAMED
from approvals.models import Approval
from approvals.notices.models import Notice, Preference, is_channel
from approvals.notices.rules import Kind, wording
from approvals.rules.grounds import failed_checks
from approvals.rules.states import Status
from approvals.selectors import case_of, who_may_approve
from approvals.selectors.cases import votes_given
from approvals.selectors.commands import marked_parts
from approvals.selectors.progress import deciders, editors, status_word, steps_already_claimed
from approvals.selectors.queues import short_stage_of
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory
from foundation.core import links
from foundation.core.text import format_moment, format_money, inert
from foundation.deliveries.models import ChatChannel, Delivery

Row = wording.Row
_ABOUT: dict[str, str] = {
    Kind.REQUEST: "asked to decide",
    Kind.REMINDER: "reminded",
    Kind.ESCALATION: "told of the escalation",
    Kind.FLAGGED: "told that too few can approve",
    Kind.OUTCOME: "told the outcome",
    Kind.WITHDRAWN: "told that an approval was withdrawn",
    Kind.DIGEST: "in a digest",
}


@dataclass(frozen=True)
class Told:
    who: str
    about: str
    at: datetime
    state: str
    """`sent`, `kept` (there is no mail server), `held` (for the rest of a burst), `pending` or `failed`."""
    error: str = ""


def preference_of(person_id: str) -> Preference:
    return Preference.objects.filter(pk=person_id).first() or Preference(person_id=person_id)


def occasion_of(approval: Approval) -> str:
    """Changes whenever the same people should hear of the request again."""
    moment = approval.stage_index if approval.status == Status.PENDING else approval.status
    return f"{approval.revision}/{approval.times_asked}/{moment}"


def who_was_told(approval: Approval, workspace: Workspace) -> list[Told]:
    notices = list(Notice.objects.filter(approval=approval).order_by("created_at", "pk"))
    deliveries = Delivery.objects.defer("payload").in_bulk({notice.delivery_id for notice in notices})
    people = directory(workspace)
    told = {notice.recipient for notice in notices}
    names = {key: people[key].name or people[key].email for key in told if key in people}
    channels = ChatChannel.objects.filter(pk__in=list(filter(is_channel, told))).values_list("pk", "name")
    names |= {key: f"Chat ({name})" for key, name in channels}
    here = [_told(notice, names.get(notice.recipient), deliveries.get(notice.delivery_id)) for notice in notices]
    return sorted(chain(here, *hooks.told_elsewhere(approval, workspace)), key=lambda one: one.at)


def brief_of(approval: Approval, workspace: Workspace, kind: str, reader_id: str = "") -> wording.Brief:
    """Times are in the active zone."""
    pending = approval.status == Status.PENDING
    cost = format_money(*approval.estimated_cost) if approval.estimated_cost else ""
    cost += " before the edit" if cost and approval.changes else ""
    why = approval.rule and f"rule “{inert(approval.rule, 80)}”"
    claimed = steps_already_claimed(approval) if approval.status != Status.APPROVED else ""
    status = status_word(approval)
    reason = approval.reason and f"reason: {inert(approval.reason)}"
    ending = (why, f"by {_local(approval.deadline)}") if pending else (status, claimed, reason)
    marked = _marked(approval, 1) if pending else []
    failed = inert("; ".join(dict.fromkeys(check["name"] for check in failed_checks(approval.grounds))))
    rows = [("Failed checks", failed), ("Agent", inert(approval.agent.name)), ("Estimated cost", inert(cost))]
    absent = _covered_by(reader_id, approval, workspace)
    rows += [("You stand in for", absent)]
    rows += _asking_rows(approval, workspace, kind) if pending else _outcome_rows(approval)
    remarks = (failed and f"failed checks: {failed}", absent and f"you stand in for {absent}")
    return wording.Brief(
        title=inert(approval.title, 200),
        url=links.absolute("review", approval.id),
        status=status,
        glance=", ".join(filter(None, (*remarks, inert(cost), *marked, *ending))),
        rows=[(label, text) for label, text in (*rows, ("Steps", claimed)) if text],
        arguments=_step_rows(approval) if approval.is_plan else wording.argument_rows(approval.arguments),
    )


def _covered_by(reader_id: str, approval: Approval, workspace: Workspace) -> str:
    """The name of the absent person in whose place the reader is asked, if any."""
    people = directory(workspace)
    if reader_id not in people or not people[reader_id].covers:
        return ""
    seats = (seat for person, seat in who_may_approve(approval, workspace) if person.id == reader_id)
    return next((inert(people[seat.member_id].label) for seat in seats if seat.member_id != reader_id), "")


def _asking_rows(approval: Approval, workspace: Workspace, kind: str) -> list[Row]:
    requester = directory(workspace).get(approval.requester_id)
    rows = [
        ("Requester", inert((requester and requester.name) or approval.requested_by) or "Unknown"),
        ("Why", inert(approval.why_asked)),
        *(("Marked part", part) for part in _marked(approval, MOST_NAMED)),
    ]
    withdrawn = [vote.person.label for vote in votes_given(approval) if vote.withdrawn_at]
    rows.append(("Approval withdrawn by", inert(", ".join(dict.fromkeys(withdrawn)))))
    if approval.terms.confirm:
        rows.append(("Needs", "Your confirmation. Nobody else is asked."))
    elif stage := short_stage_of(approval, workspace) if kind == Kind.FLAGGED else case_of(approval, workspace).stage:
        group = inert(stage.stage.group)
        rows.append(("Needs", f"{stage.missing} approval{'s' * (stage.missing > 1)} from {group}"))
        if kind == Kind.ESCALATION:
            wider = inert(", ".join(stage.groups[1:]))
            rows.append(("Escalated", f"It was still waiting for {group}, so {wider} may now decide it too."))
    if kind == Kind.FLAGGED:
        rows.append(("What to do", "Add a reviewer to the group, or reroute the request on its page."))
    return [*rows, ("Decide by", f"{_local(approval.deadline)}. After that it expires, and nothing runs.")]


def _marked(approval: Approval, most: int) -> list[str]:
    """The parts of a command that need a person, which its title may not reach."""
    parts = marked_parts(approval)
    named = [f"“{inert(part.text)}{'… (shortened)' if part.shortened else ''}”" for part in parts[:most]]
    return [*named[:-1], f"{named[-1]} and {len(parts) - most} more"] if len(parts) > most else named


def _outcome_rows(approval: Approval) -> list[Row]:
    return [
        ("Outcome", f"{status_word(approval).capitalize()} on {_local(approval.resolved_at or approval.deadline)}"),
        ("Confirmed by" if status_word(approval) == "confirmed" else "Decided by", inert(deciders(approval))),
        ("Edited by", inert(editors(approval))),
        ("Reason", inert(approval.reason)),
    ]


def _step_rows(approval: Approval) -> list[Row]:
    titles = {f"Step {number}": step.get("title", "") for number, step in enumerate(approval.steps, 1)}
    return wording.argument_rows(titles)


def _local(moment: datetime) -> str:
    return format_moment(timezone.localtime(moment))


def _told(notice: Notice, name: str | None, delivery: Delivery | None) -> Told:
    who = name or ("A former chat channel" if is_channel(notice.recipient) else "A former member")
    about = _ABOUT[notice.kind]
    if delivery is None:  # not queued yet, or since removed by retention
        return Told(who, about, notice.queued_at or notice.created_at, "sent" if notice.queued_at else "held")
    if delivery.delivered_at:
        return Told(who, about, delivery.delivered_at, "kept" if delivery.kept else "sent")
    return Told(who, about, delivery.created_at, delivery.state, delivery.last_error)
