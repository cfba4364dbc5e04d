"""The request in which a second person agrees to a change of policy."""

from datetime import timedelta
from typing import Any

from accounts.actors import Actor
from approvals.models import Approval
from approvals.rules.states import Effect, Status
from approvals.services import ask_internally, carry_out
from core.canonical import fingerprint
from core.jsontext import dumps
from policies.models import PendingChange
from policies.rules import Policy, Stage, Terms
from policies.rules.sentences import rule_sentence
from policies.schemas import PolicyShape
from policies.selectors import data_at
from policies.services import apply_change, close_change

PUBLISH = "publish_policy"
PUBLISH_ALONE = "stop_requiring_second_person"

_TERMS = Terms(stages=(Stage("policy-authors"),), deadline=timedelta(days=7))
_WHY = "In this workspace, a second policy author must agree to each change of policy."


def ask_second_person(actor: Actor, change: PendingChange) -> str:
    if change.data is None:
        tool, title, arguments = PUBLISH_ALONE, "Let one person publish policies alone", dict[str, Any]()
        before, after = ({"second_person_publishes": required} for required in (True, False))
    else:
        tool, title = PUBLISH, f"Publish policy version {change.base_version + 1}"
        base = data_at(actor.workspace_id, change.base_version)
        arguments = _arguments(change, base)
        before, after = _differing(base, change.data), _differing(change.data, base)
    shown = {"title": title, "why": _WHY, "before": before, "after": after}
    return ask_internally(actor, tool=tool, arguments=arguments, terms=_TERMS, **shown).id  # type: ignore[arg-type]


def conclude(approval: Approval) -> None:
    if approval.tool not in (PUBLISH, PUBLISH_ALONE):
        return
    # An agent may call its own tool the same, but no change is stored under its request's id.
    if change := PendingChange.objects.filter(pk=approval.id, state=PendingChange.WAITING).first():
        carry_out(Actor.system(change.workspace), approval, lambda: apply_change(change))
        close_change(
            change, agreed=approval.status == Status.APPROVED, applied=approval.effect_state == Effect.VERIFIED
        )


def _arguments(change: PendingChange, base: dict[str, Any]) -> dict[str, Any]:
    old, new = _sentences(base), _sentences(change.data)
    arguments = {
        "note": change.note,
        "rules added or changed": [f"{name}: {words}" for name, words in new.items() if old.get(name) != words],
        "rules removed": [name for name in old if name not in new],
        "policy digest": fingerprint(PUBLISH, change.data, None),
    }
    return {"replaces version": change.base_version} | {name: value for name, value in arguments.items() if value}


def _sentences(data: dict[str, Any]) -> dict[str, str]:
    policy = Policy(PolicyShape.model_validate({key: value for key, value in data.items() if key != "tools"}))
    return {rule.name: str(rule_sentence(rule)) for rule in (*policy.rules, policy.default)}


def _differing(one: dict[str, Any], other: dict[str, Any]) -> dict[str, Any]:
    """One side of a change, without the sections and tools that both sides share."""
    sections = {name: part for name, part in one.items() if dumps(part) != dumps(other.get(name))}
    if "tools" in sections:
        others = other.get("tools", {})
        sections["tools"] = {
            name: tool for name, tool in one["tools"].items() if dumps(tool) != dumps(others.get(name))
        }
    return sections
