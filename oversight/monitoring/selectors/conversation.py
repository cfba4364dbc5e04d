"""A page of a run as a conversation: what was said, with calls, checks and decisions in their place."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from django.db.models import Q

from approvals.models import Approval
from approvals.selectors.activity import PROPOSED, Moment, load_moments, moments_of
from approvals.selectors.grounds import described
from approvals.selectors.presenting import shown_result
from foundation.accounts.actors import Actor
from oversight.monitoring.rules.steps import Step
from oversight.monitoring.selectors.timeline import Position, timeline
from runs.models import Run
from runs.rules.messages import said_in, speaker_of, text_of

PAGE = 150
LONGEST_INLINE = 50_000

# A trace has no message events: what was said is on its model calls.
_PART_OF_THE_TALK = Q(type__in=("message", "tool_call", "tool_pause", "deliverable", "finished")) | Q(
    type="model_call", content__isnull=False
)


@dataclass(frozen=True)
class Said:
    step: Step
    role: str
    content: Any
    kind = "said"

    @property
    def speaker(self) -> str | None:
        return speaker_of(self.role)

    @property
    def text(self) -> str | None:
        return text_of(self.content)


@dataclass(frozen=True)
class Called:
    step: Step
    arguments: Any
    result: Any
    error: Any
    request: Approval | None = None
    checks: tuple[Any, ...] = ()
    moments: tuple[Moment, ...] = ()
    kind = "called"


@dataclass(frozen=True)
class Noted:
    step: Step
    kind = "noted"


class Conversation(NamedTuple):
    turns: list[Said | Called | Noted]
    earlier: Position | None
    later: Position | None


def conversation(actor: Actor, run: Run, start: Position | None, *, backwards: bool) -> Conversation:
    page = timeline(
        actor, run, start=start, backwards=backwards, size=PAGE, only=_PART_OF_THE_TALK, longest=LONGEST_INLINE
    )
    load_moments([step.request.row for step in page.steps if step.request and _met_people(step.request.row)])
    turns = [turn for step in page.steps for turn in _turns_of(actor, step)]
    return Conversation(list(_without_echoes(turns)), page.earlier, page.later)


def _turns_of(actor: Actor, step: Step) -> Iterator[Said | Called | Noted]:
    content = step.last.content or {}
    if step.request:
        yield _request(actor, step, step.request.row, content)
    elif step.kind in ("tool_call", "tool_pause"):
        yield Called(step, step.arguments, content.get("result"), content.get("error"))
    elif step.kind == "message" or (step.kind == "model_call" and step.last.content is not None):
        yield from (Said(step, role, said) for role, said in said_in(step.kind, step.last.data, content))
    else:
        yield Noted(step)


def _request(actor: Actor, step: Step, request: Approval, reported: dict[str, Any]) -> Called:
    checks = [check for grounds in described(request, request, withheld=True) for check in grounds.checks]
    # The turn itself shows the proposal. An inherited decision may be older than that.
    moments = moments_of(request, actor.workspace) if _met_people(request) else []
    moments = [moment for moment in moments if moment.did != PROPOSED]
    result = reported.get("result", shown_result(request))
    arguments = None if step.first.data.get("large") else request.arguments
    return Called(step, arguments, result, reported.get("error"), request, tuple(checks), tuple(moments))


def _met_people(request: Approval) -> bool:
    return bool(request.asked_at or request.standing_of_id or request.plan_id)


def _without_echoes(turns: list[Said | Called | Noted]) -> Iterator[Said | Called | Noted]:
    """An agent that sends both events and a trace reports each message twice, once in each."""
    as_events = {(turn.speaker, turn.text) for turn in turns if isinstance(turn, Said) and turn.step.kind == "message"}
    for turn in turns:
        traced = isinstance(turn, Said) and turn.step.kind == "model_call" and turn.text is not None
        if not (isinstance(turn, Said) and traced and (turn.speaker, turn.text) in as_events):
            yield turn
