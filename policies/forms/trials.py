from typing import Any

from policies.forms.base import ShapeForm, code, given, text
from policies.rules import Meter, Policy
from policies.rules.format import RunUsageShape, SampleShape


class SampleForm(ShapeForm):
    shape = SampleShape

    tool = text("Tool", required=True, list="tools")
    arguments = code("Arguments", 'As JSON or YAML, such as {"order": "W1", "amount": 620}', rows=5)
    estimated_cost = text("Estimated cost", inputmode="decimal")
    currency = text("Currency", placeholder="USD")
    destination = text("Destination")
    agent = text("Agent")
    agent_owner = text("Agent's owner")
    requested_by = text("Requested by")
    now = text("Time", "Such as 2027-01-05T12:00:00Z. Leave empty for now.")

    def __init__(self, data: Any, *, policy: Policy) -> None:
        super().__init__(data)
        self._totals = {f"total-{number}": total.name for number, total in enumerate(policy.totals)}
        self._run = {
            f"run-{name}": name for name in RunUsageShape.model_fields if Meter("run", None, name) in policy.meters
        }
        self.fields.update(
            {field: text(f"Total {name} so far", placeholder="0") for field, name in self._totals.items()}
        )
        self.fields.update(
            {field: text(f"The run's {name} so far", placeholder="0") for field, name in self._run.items()}
        )
        self.measures = [self[field] for field in (*self._totals, *self._run)]

    def to_entry(self) -> dict[str, Any]:
        typed = self.cleaned_data
        plain = {name: typed[name] for name in ("tool", "destination", "agent", "agent_owner", "requested_by", "now")}
        cost = typed["estimated_cost"] and given({"amount": typed["estimated_cost"], "currency": typed["currency"]})
        totals, run = (
            given({name: typed[field] for field, name in part.items()}) for part in (self._totals, self._run)
        )
        return given(
            plain | {"arguments": self.document_in("arguments"), "estimated_cost": cost, "totals": totals, "run": run}
        )

    def field_at(self, pointer: str) -> str | None:
        origins = {f"/totals/{name}": field for field, name in self._totals.items()}
        origins |= {f"/run/{name}": field for field, name in self._run.items()}
        return origins.get(pointer) or super().field_at(pointer)
