"""Changes to a policy that people's decisions support."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any, NamedTuple

from foundation.core import jsontext
from policies.rules.format import DEFAULT_RULE
from policies.rules.spelling import decimal_of

FEWEST_APPROVED = 60
"""With none wrong among 60, fewer than 5% are wrong, at 95% confidence."""
FEWEST_CAUGHT = 3
WORRYING_SHARE = 0.05
SAMPLE = 5

# A limit on a number such as an order's id would fit the past by chance.
_SIZES = frozenset({"amount", "total", "price", "cost", "value", "sum", "quantity", "count"})
_WORDS = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class Case(NamedTuple):
    arguments: Mapping[str, Any]
    unchanged: bool
    """Approved as it was proposed."""


@dataclass(frozen=True)
class Suggestion:
    rule: str
    tool: str
    heading: str
    evidence: str
    gain: str
    entry: dict[str, Any]
    """The rule to write."""
    replaces: bool
    """Otherwise it goes in front of `rule`."""

    @property
    def key(self) -> str:
        return hashlib.sha256(jsontext.dumps([self.rule, self.entry]).encode()).hexdigest()[:16]

    def is_in(self, policy: Mapping[str, Any]) -> bool:
        return self.entry in policy.get("rules", [])

    def apply(self, policy: dict[str, Any]) -> None:
        place = len(rules_through(policy, self.rule)) - 1
        # A rule without a name is called by its place, which must not change under it.
        rules = [{"name": f"rule {number}"} | rule for number, rule in enumerate(policy.get("rules", []), 1)]
        rules[place : place + self.replaces] = [deepcopy(self.entry)]
        policy["rules"] = rules


def rules_through(policy: Mapping[str, Any], name: str) -> list[dict[str, Any]]:
    """The rule and all before it, which together decide what it meets. Empty if there is no such rule."""
    rules = [{"name": f"rule {number}"} | rule for number, rule in enumerate(policy.get("rules", []), 1)]
    rules += [{"name": DEFAULT_RULE} | policy["default"]] if policy.get("default") else []
    return next((rules[:end] for end, rule in enumerate(rules, 1) if rule["name"] == name), [])


def to_allow(rule: Mapping[str, Any], tool: str, cases: Sequence[Case]) -> Suggestion | None:
    """`cases` are those that people decided, and that passed every check."""
    if rule["then"] not in ("review", "confirm") or rule.get("step_up"):
        return None
    best = max(_safe_parts(cases), key=lambda part: part.cases, default=None)
    if best is None or best.cases < FEWEST_APPROVED:
        return None
    conditions = [f"({rule['when']}\n)" if "//" in rule["when"] else f"({rule['when']})"] if "when" in rule else []
    when = " && ".join([*conditions, *best.conditions])
    kept = {key: value for key, value in rule.items() if key not in ("name", "tools", "when", "standing", "reason")}
    entry = {"name": f"{tool}{best.words}, sampled"[:200], "tools": [tool], **({"when": when} if when else {})}
    return Suggestion(
        rule["name"],
        tool,
        f"Allow {tool}{best.words}, with a {SAMPLE}% sample",
        f"All {best.cases:,} requests{best.words} that passed their checks and were decided were approved unchanged.",
        f"This would have saved about {round(best.cases * (100 - SAMPLE) / 100):,} reviews.",
        entry | kept | {"then": "allow", "sample": f"{SAMPLE}%"},
        replaces=False,
    )


def to_review(rule: Mapping[str, Any], decided: int, caught: int) -> Suggestion | None:
    if "sample" not in rule or caught < FEWEST_CAUGHT or caught < WORRYING_SHARE * decided:
        return None
    kept = {key: value for key, value in rule.items() if key not in ("sample", "despite_denials")}
    return Suggestion(
        rule["name"],
        "",
        f"Review everything that “{rule['name']}” allows",
        f"People edited, sent back or denied {caught:,} of the {decided:,} samples that they decided.",
        "The actions that were not drawn ran with nobody seeing them.",
        kept | {"then": "review"},
        replaces=True,
    )


class _Part(NamedTuple):
    cases: int
    conditions: list[str]
    words: str


def _safe_parts(cases: Sequence[Case]) -> Iterator[_Part]:
    """Sets of cases with no wrong one. None reaches beyond the sizes that people have seen."""
    if all(case.unchanged and not _holds_a_size(case.arguments) for case in cases):
        yield _Part(len(cases), [], "")
    conditions, unit = [], ""
    currencies = Counter(str(case.arguments["currency"]) for case in cases if "currency" in case.arguments)
    for currency, _ in currencies.most_common(1):
        cases = [case for case in cases if case.arguments.get("currency") == currency]
        conditions, unit = [f"args.currency == {jsontext.dumps(currency)}"], f" {currency}"
    measured = [(_sizes_in(case.arguments), case.unchanged) for case in cases]
    as_text = {name for case in cases for name, value in case.arguments.items() if isinstance(value, str)}
    names = sorted({name for sizes, _ in measured for name in sizes})

    def up_to(name: str, limit: Decimal) -> str:
        value = f"number(args.{name})" if name in as_text else f"args.{name}"
        return f"{value} >= 0 && {value} <= {limit:f}"

    for name in names:
        limit = _limit([(sizes[name], unchanged) for sizes, unchanged in measured if name in sizes])
        if limit is None:
            continue
        within = [sizes for sizes, _ in measured if name in sizes and sizes[name] <= limit and min(sizes.values()) >= 0]
        # A limit on the quantity alone would allow any amount.
        others = {one: max((sizes.get(one, Decimal(0)) for sizes in within), default=Decimal(0)) for one in names}
        del others[name]
        bounds = [f"has(args.{name}) && {up_to(name, limit)}"]
        bounds += [f"(!has(args.{one}) || {up_to(one, most)})" for one, most in others.items()]
        words = " and ".join(f"{one} up to {most:,f}" for one, most in ({name: limit} | others).items())
        yield _Part(len(within), [*conditions, *bounds], f" with {words}{f', in{unit}' if others and unit else unit}")


def _limit(sizes: list[tuple[Decimal, bool]]) -> Decimal | None:
    """The largest size that was approved below the smallest that was not, rounded down to two figures."""
    smallest_wrong = min((size for size, unchanged in sizes if not unchanged and size >= 0), default=Decimal("inf"))
    largest = max((size for size, _ in sizes if 0 < size < smallest_wrong), default=None)
    return largest and Context(prec=2, rounding=ROUND_DOWN).normalize(largest)


def _sizes_in(arguments: Mapping[str, Any]) -> dict[str, Decimal]:
    """Those that a condition can limit: numbers, or numbers written as text, at the top level."""
    named = {name: value for name, value in arguments.items() if name.isascii() and name.isidentifier()}
    numbers = {name: value if isinstance(value, Decimal) else decimal_of(value) for name, value in named.items()}
    return {name: number for name, number in numbers.items() if number is not None and _names_a_size(name)}


def _holds_a_size(value: Any, name: str = "") -> bool:
    """Also one that no condition could limit, such as "$40" or the price of an item in a list."""
    if _names_a_size(name) and any(character.isdigit() for character in str(value)):
        return True
    if isinstance(value, Mapping):
        return any(_holds_a_size(inner, key) for key, inner in value.items())
    return isinstance(value, list) and any(_holds_a_size(inner) for inner in value)


def _names_a_size(name: str) -> bool:
    return not _SIZES.isdisjoint(word.lower() for word in _WORDS.findall(name))
