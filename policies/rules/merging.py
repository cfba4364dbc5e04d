"""Carrying one author's changes onto a version that another has published meanwhile."""

from typing import Any, NamedTuple

Data = dict[str, Any]


class Merge(NamedTuple):
    data: Data
    clashes: list[str]
    """What both changed, each in their own way. There the published side is kept."""


def merge_policies(base: Data, mine: Data, theirs: Data) -> Merge:
    clashes: list[str] = []
    merged: Data = {}
    for section, noun in (("tools", "the tool"), ("totals", "the total")):
        merged[section] = _by_name(noun, [side.get(section, {}) for side in (base, mine, theirs)], clashes)
    for section in ("budgets", "default", "examples"):
        merged[section] = _pick(f"the {section}", [side.get(section) for side in (base, mine, theirs)], clashes)
    merged["rules"] = _rules([side.get("rules", []) for side in (base, mine, theirs)], clashes)
    return Merge({section: value for section, value in merged.items() if value}, clashes)


def _pick(what: str, sides: list[Any], clashes: list[str]) -> Any:
    base, mine, theirs = sides
    if theirs == base:
        return mine
    if mine not in (base, theirs):
        clashes.append(what)
    return theirs


def _by_name(noun: str, sides: list[Data], clashes: list[str]) -> Data:
    names = sides[2] | sides[1]
    picked = {name: _pick(f"{noun} “{name}”", [side.get(name) for side in sides], clashes) for name in names}
    return {name: value for name, value in picked.items() if value is not None}


def _rules(sides: list[list[Data]], clashes: list[str]) -> list[Data]:
    if sides[0] in sides[1:] or any("name" not in rule for side in sides for rule in side):
        return list(_pick("the rules", sides, clashes))
    base, mine, theirs = named = [{rule["name"]: rule for rule in side} for side in sides]
    kept = _by_name("the rule", named, clashes)
    shared = [[name for name in side if name in base and name in mine and name in theirs] for side in named]
    order = list(_pick("the order of the rules", shared, clashes))
    for side in (theirs, mine):
        _insert_after_predecessors(order, [name for name in side if name in kept])
    return [kept[name] for name in order]


def _insert_after_predecessors(order: list[str], names: list[str]) -> None:
    for index, name in enumerate(names):
        if name not in order:
            order.insert(order.index(names[index - 1]) + 1 if index else 0, name)
