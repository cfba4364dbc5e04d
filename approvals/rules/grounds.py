"""The grounds on which an action was judged: its facts, the results of its checks and the values shown to reviewers.

A revision stores a list of them, with one entry for each step of a plan, or else one.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, TypedDict
from urllib.parse import unquote

from foundation.core.pointers import leaves
from policies.rules import Unknown, strictest
from policies.rules.format import Answer, Result

_FROM_BEST_TO_WORST = ("passed", "unknown", "failed")


class Check(TypedDict):
    name: str
    result: Result
    asks: Answer
    say: str
    cause: str
    """Why it is unknown. It may quote a fact."""


class ShownValue(TypedDict):
    label: str
    value: Any
    error: str
    digest: str
    """Of the value before any secret in it was hidden, which is what a claim compares."""


class Grounds(TypedDict):
    tool: str
    at: str
    rule: str
    answer: Answer
    """The rule's own, before checks and budgets."""
    facts: dict[str, Any]
    unknown: dict[str, str]
    """The facts that could not be had, each with the cause."""
    lookups: list[list[str]]
    """Each destination and path that was asked."""
    checks: list[Check]
    shown: list[ShownValue]
    checklist: list[str]


class Change(TypedDict):
    kind: Literal["rule", "check", "show", "message"]
    label: str
    was: Any
    now: Any


USER_WROTE = Change(kind="message", label="", was=None, now=None)


def facts_in(grounds: Grounds) -> dict[str, Any]:
    """As `ProposedAction.facts` takes them."""
    return grounds["facts"] | {name: Unknown(why) for name, why in grounds["unknown"].items()}


def changes_between(approved: Grounds | None, present: Grounds) -> Iterator[Change]:
    """What is worse or different now. Something that has got better, or has only now become known, is no change."""
    if approved and strictest([approved["answer"], present["answer"]]) != approved["answer"]:
        yield Change(kind="rule", label=present["rule"], was=approved["answer"], now=present["answer"])

    results = {check["name"]: check["result"] for check in approved["checks"]} if approved else {}
    for check in present["checks"]:
        was = results.get(check["name"])
        if _FROM_BEST_TO_WORST.index(check["result"]) > _FROM_BEST_TO_WORST.index(was or "passed"):
            yield Change(kind="check", label=check["name"], was=was, now=check["result"])

    seen = {one["label"]: one for one in approved["shown"] if not one["error"]} if approved else {}
    for shown in present["shown"]:
        old = seen.get(shown["label"])
        if old and old["digest"] != shown["digest"]:
            yield Change(kind="show", label=shown["label"], was=old["value"], now=shown["value"])


def is_news_to_the_editor(seen: Sequence[Grounds] | None, edited: Sequence[Grounds] | None) -> bool:
    """Whether an edit made a check worse. Its editor has not seen that, so the edit cannot stand for an approval."""
    return any(
        change["kind"] == "check"
        for grounds in edited or ()
        for change in changes_between(seen[0] if seen else None, grounds)
    )


def concerns_same_record(grounds: Grounds, other: Grounds | None, other_arguments: Mapping[str, Any]) -> bool:
    """Whether another step of a plan read one of this step's records, or names one among its arguments."""
    if other and any(lookup in other["lookups"] for lookup in grounds["lookups"]):
        return True
    named = {str(leaf) for _, leaf in leaves(other_arguments)}
    return any(named.intersection(_parts_of(path)) for _, path in grounds["lookups"])


def public_checks(each_step: Sequence[Grounds] | None, *, is_plan: bool) -> list[dict[str, Any]]:
    """All that an agent or a requester is told of the grounds, apart from what a failed check says."""
    return [
        {"name": check["name"], "result": check["result"], **({"step": step} if is_plan else {})}
        for step, grounds in enumerate(each_step or ())
        for check in grounds["checks"]
    ]


def failed_checks(each_step: Sequence[Grounds] | None) -> list[Check]:
    return [check for grounds in each_step or () for check in grounds["checks"] if check["result"] == "failed"]


def _parts_of(path: str) -> list[str]:
    return [unquote(part) for part in path.translate(str.maketrans("?&=", "///")).split("/") if part]
