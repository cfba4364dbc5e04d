"""What Compare reads of two runs."""

from collections.abc import Iterator
from itertools import zip_longest
from typing import Any

from django.db.models import Q

from approvals.selectors.presenting import shown_result
from foundation.accounts.actors import Actor
from oversight.monitoring.rules.comparing import Action, Part, align
from oversight.monitoring.rules.steps import Step
from oversight.monitoring.selectors.run import costs_of
from oversight.monitoring.selectors.timeline import LONGEST_INLINE, status_of, timeline
from runs.models import Event, Run
from runs.rules.messages import said_in
from runs.selectors.history import speech_type
from runs.selectors.results import add_results

MOST_COMPARED = 1000
_NOT_ACTIONS = ("message", "progress", "started", "invocation")


def comparison(actor: Actor, one: Run, other: Run) -> dict[str, Any]:
    sides, actions = [], []
    for run in (one, other):
        shown = timeline(actor, run, size=MOST_COMPARED, only=~Q(type__in=_NOT_ACTIONS))
        actions.append(list(_actions(shown.steps)))
        sides.append({"run": run, "cut": bool(shown.later), **costs_of(run)})
    pairs = align(*actions)
    return {
        "sides": sides,
        "pairs": pairs,
        "parting": next((number for number, pair in enumerate(pairs, 1) if pair.differences), None),
        "uncompared": sum(bool(pair.uncompared) for pair in pairs),
        "cut": any(side["cut"] for side in sides),
        "about_messages": _about_messages(one, other),
        "most": MOST_COMPARED,
    }


def _actions(steps: list[Step]) -> Iterator[Action]:
    costs: list[int] = []
    for step in steps:
        if step.kind == "model_call" and step.cost is not None:
            costs.append(step.cost)
        elif step.kind in ("tool_call", "request"):
            yield Action(step, status_of(step)[0], sum(costs) if costs else None, *_parts(step))
            costs = []


def _parts(step: Step) -> tuple[Part, Part]:
    content: dict[str, Any] = {}
    if step.entries:
        content = step.last.content or {}
        if step.last.content is None:  # too long for the timeline to have loaded it
            event = Event.objects.get(pk=step.last.row.pk)
            add_results([event])
            content = event.content or {}
    arguments, result = content.get("arguments"), content.get("error") or content.get("result")
    has_arguments, has_result = bool(content), "result" in content or "error" in content
    if step.request:
        approval = step.request.row
        arguments, has_arguments = approval.arguments, not approval.erased_at
        if not has_result:
            result = shown_result(approval)
            has_result = not approval.erased_at and (result is not None or not approval.sealed_result)
    return (
        Part.of(arguments, stored=has_arguments, longest=LONGEST_INLINE),
        Part.of(result, stored=has_result, longest=LONGEST_INLINE),
    )


def _about_messages(one: Run, other: Run) -> str:
    number, whole = 0, not (one.erased or other.erased)
    for number, (first, second) in enumerate(zip_longest(_messages(one), _messages(other)) if whole else (), 1):
        if number == 1 and not (first and second):
            return "Only one of them has messages stored, so none were compared."
        if not first or not second or (first[1].digest and second[1].digest and first != second):
            return f"Their messages differ, first at message {number:,}." if whole else "Their messages differ."
        whole &= first[1].is_whole and second[1].is_whole
    if not whole:
        return "Messages whose text was erased, hidden or not stored were not compared."
    return "Their messages read the same." if number else "Neither run has messages stored, so none were compared."


def _messages(run: Run) -> Iterator[tuple[str, Part]]:
    kind = speech_type(run.id)
    events = run.events.filter(type=kind).order_by("at", "pk").values_list("data", "content")
    for data, content in events.iterator(100):
        for role, said in said_in(kind, data, content or {}):
            yield role, Part.of(said, stored=said is not None, longest=0)
