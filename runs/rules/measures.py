"""The six measures. Each is one sum of figures, or one divided by another."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Literal, NamedTuple

from foundation.core.text import counted
from runs.rules.figures import cost_of

_SCALES = {"share": 1, "count": 1, "ratio": 1, "seconds": 1000, "dollars": 10**9}


class Measure(NamedTuple):
    name: str
    label: str
    meaning: str
    unit: Literal["share", "count", "ratio", "seconds", "dollars"]
    above: str
    below: tuple[str, ...]
    higher_is_better: bool = False

    def value(self, figures: Mapping[str, int]) -> Decimal | None:
        """None when there was nothing to measure."""
        divisor = sum(figures.get(name, 0) for name in self.below) if self.below else 1
        if not divisor or (self.unit == "dollars" and cost_of(figures) is None):
            return None
        return Decimal(figures.get(self.above, 0)) / divisor / _SCALES[self.unit]

    def weight(self, figures: Mapping[str, int]) -> int | None:
        """How much one run's figures worsen the measure, or None if they have no part in it."""
        part = figures.get(self.above, 0)
        if self.higher_is_better:
            return 1 - part if figures.get(self.below[0]) else None
        return part or None

    def caveat(self, figures: Mapping[str, int]) -> str:
        """What makes the figure look better than it may be."""
        said = []
        if "verified" in (self.above, *self.below) and (own := figures.get("self_checked")):
            said.append(f"Self-checked: {own:,} of {counted(figures['verified'], 'verified run')}.")
        if self.unit == "dollars" and (unpriced := figures.get("unpriced_calls")):
            said.append(f"Left out: {counted(unpriced, 'model call')} with no price.")
        return " ".join(said)

    def breaches(self, value: Decimal, threshold: Decimal) -> bool:
        return value < threshold if self.higher_is_better else value > threshold


_ALL = (
    Measure(
        "verified_outcomes", "Verified outcomes", "Share of finished runs whose deliverables passed a check.",
        "share", "verified", ("finished",), higher_is_better=True,
    ),
    Measure(
        "duplicate_effects", "Duplicate effects", "Operations that may have happened more than once.",
        "count", "duplicates", (),
    ),
    Measure(
        "retries_per_step", "Retries per step", "Repeated attempts, divided by all model and tool calls.",
        "ratio", "retries", ("model_calls", "tool_calls"),
    ),
    Measure(
        "approval_age", "Approval age", "Average time that a request waited for people.",
        "seconds", "review_time", ("reviews",),
    ),
    Measure(
        "recovery_success", "Recovery success", "Share of reassigned runs that went on to complete.",
        "share", "recovered", ("reassigned",), higher_is_better=True,
    ),
    Measure(
        "cost_per_accepted_outcome", "Cost per accepted outcome", "All model cost, divided by the verified runs.",
        "dollars", "cost", ("verified",),
    ),
)  # fmt: skip

MEASURES = {measure.name: measure for measure in _ALL}
