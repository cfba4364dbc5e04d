"""What a request's run reported before the proposal, and what its user has written since."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db.models import Q, QuerySet, TextField
from django.db.models.functions import Cast

from approvals.models import Approval
from approvals.rules.grounds import USER_WROTE
from approvals.rules.mentions import Call, Message
from approvals.rules.states import Effect
from approvals.selectors.presenting import shown_result
from approvals.selectors.visibility import visible_approvals
from foundation.accounts.actors import Actor
from foundation.core import jsontext
from runs.models import Event
from runs.rules.messages import said_in, speaker_of
from runs.rules.reported import structured
from runs.selectors.history import speech_type
from runs.selectors.results import add_results, lacks_result, size_elsewhere
from runs.selectors.trees import ids_above

MOST_EVENTS = 500
MOST_CHARACTERS = 2_000_000
_MOST_GATED = 50
_AT_ONCE = 50


@dataclass
class Past:
    """Oldest first. These are the agent's own account, which nobody has checked."""

    messages: list[Message] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    whole: bool = True
    """False if any of it was too far back, erased, not stored or not the reader's to see."""


def past_of(actor: Actor, approval: Approval) -> Past:
    past, reported, room = Past(), {approval.call_id}, MOST_CHARACTERS
    earlier = Q(at__lt=approval.created_at) | Q(pk__lt=_proposal_number(approval))
    events = _events_around(approval, speech_type(approval.run_id), "tool_call").filter(earlier)
    # The content is read as text, so that its size is known before it is parsed.
    rows = events.defer("content").annotate(text=Cast("content", TextField())).order_by("-at", "-pk")
    loaded: list[Any] = []
    for count, event in enumerate(rows[: MOST_EVENTS + 1].iterator(_AT_ONCE)):
        if count == MOST_EVENTS or room < 0:
            past.whole = False
            break
        room -= len(event.text or "") + size_elsewhere(event)
        event.content = jsontext.loads_trusted(event.text) if event.text else {}
        loaded.append(event)
    add_results(loaded)
    for event in loaded:
        content = event.content
        past.whole &= (bool(content) or event.type == "model_call") and not lacks_result(event)
        if event.type != "tool_call":
            past.messages += reversed(list(_messages_in(event, content)))
        elif event.data.get("call_id") != approval.call_id:
            reported.add(event.data.get("call_id", ""))
            error = content.get("error") or event.failed
            result = structured(content.get("result"))
            past.calls.append(Call(event.data.get("tool", ""), event.at, content.get("arguments"), result, error))
    past.messages.reverse()
    past.calls.reverse()
    _add_gated_calls(past, actor, approval, reported)
    return past


def heard_since(approval: Approval, until: datetime | None = None) -> list[Message]:
    """Every message from the user that reached Secondkey after the proposal did, in the order of arrival.

    A step was proposed with its plan.
    """
    proposal = approval.plan or approval
    number = _proposal_number(proposal)
    after = Q(pk__gt=number) if number else Q(at__gt=proposal.created_at)
    events = _events_around(approval, speech_type(approval.run_id)).filter(after)
    return _from_the_user(events.filter(at__lte=until) if until else events)


def waits_on_a_new_message(approval: Approval) -> bool:
    """Whether people are asked again before this runs, because the user has written since they approved it."""
    harmless = approval.is_question or (approval.plan_id and approval.effect_class == "read")
    if not approval.has_decisions or harmless or approval.resolved_at is None:
        return False
    decided = approval.plan if approval.plan and not approval.asked_at else approval
    approved = _receipts(decided).filter(type="wait_ended").order_by("-pk").values_list("pk", flat=True).first()
    after = Q(pk__gt=approved) if approved else Q(at__gt=decided.resolved_at)
    # Only messages count: a trace comes late, and repeats the prompt with each model call.
    said = _events_around(approval, "message")
    new = _from_the_user(said.filter(after))
    # An agent that acts only when its user writes would never get through, so this happens once to a request.
    if not new or any(USER_WROTE in (one.changed_at_claim or ()) for one in approval.history()[:-1]):
        return False
    # A program that is run again from its start reports the same messages again.
    known = [one.content for one in _from_the_user(said.exclude(after))]
    return any(one.content not in known for one in new)


def _events_around(approval: Approval, *types: str) -> QuerySet[Event]:
    """These types in its own run, and the messages of the runs above it, which is where the user writes."""
    own, above = Q(run_id=approval.run_id, type__in=types), ids_above(approval.run)
    return Event.objects.filter(own | Q(run_id__in=above, type="message") if above else own)


def _from_the_user(events: QuerySet[Event]) -> list[Message]:
    messages = (one for event in events.order_by("pk") for one in _messages_in(event, event.content or {}))
    return [one for one in messages if one.speaker == "user"]


def _receipts(approval: Approval) -> QuerySet[Event]:
    return Event.objects.filter(run_id=approval.run_id, is_receipt=True, approval_id=approval.id)


def _proposal_number(approval: Approval) -> int:
    """Its place among the run's events. An event's own time is the agent's, whose clock may be wrong."""
    first = _receipts(approval).order_by("pk").values_list("pk", "type", "at").first()
    if first is None:
        return 0
    number, kind, at = first
    # A request that was approved without a wait, and only later put to people, has no receipt of its proposal.
    return 0 if kind == "wait" and at > approval.created_at else number


def _messages_in(event: Event, content: dict[str, Any]) -> Iterator[Message]:
    for role, said in said_in(event.type, event.data, content):
        if (speaker := speaker_of(role)) and said not in ("", []):
            yield Message(speaker, event.at, said, event.pk)


def _add_gated_calls(past: Past, actor: Actor, approval: Approval, reported: set[str]) -> None:
    """A program that uses the API itself may report a gated call only through its claim."""
    ran: QuerySet[Approval] = Approval.objects.filter(run_id=approval.run_id, workspace_id=approval.workspace_id)
    ran = ran.filter(pk__lt=approval.pk).exclude(effect_state=Effect.NONE).order_by("-pk")
    unreported = [key for key, call in ran.values_list("pk", "call_id")[:MOST_EVENTS] if call not in reported]
    visible = list(visible_approvals(actor).filter(pk__in=unreported[:_MOST_GATED]))
    past.whole &= len(visible) == len(unreported) and not any(one.erased_at or one.redacted_paths for one in visible)
    for one in visible:
        failed = one.effect_state in (Effect.FAILED, Effect.REJECTED)
        past.calls.append(Call(one.tool, one.created_at, one.arguments, structured(shown_result(one)), failed))
    past.calls.sort(key=lambda call: call.at)
