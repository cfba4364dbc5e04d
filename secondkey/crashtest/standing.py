"""A standing approval that is granted, used and revoked while the faults strike."""

import secrets
from typing import Any, NamedTuple

from secondkey.crashtest.stage import OPERATOR, Stage


class StandingOutcome(NamedTuple):
    requests: int
    used: bool
    """A clock that jumps ahead can end the approval first."""
    overreach: list[str]
    """The calls that got a go-ahead which the approval did not cover."""


def use_and_revoke(stage: Stage, run: str) -> StandingOutcome:
    agent, proposed = stage.waiting_agent, []

    def propose(call_id: str, customer: str = "regular") -> dict[str, Any]:
        proposed.append(call_id)
        action = {"tool": "credit", "arguments": {"customer": customer, "note": call_id}}
        return dict(agent.post("/approvals", run=run, call_id=call_id, action=action, requested_by=OPERATOR).ok())

    def goes_ahead(approval: dict[str, Any]) -> bool:
        path, claim_id = f"/approvals/{approval['id']}", secrets.token_hex(8)
        claim = agent.post(f"{path}/claim", claim_id=claim_id, action=approval["action"])
        if claim.refusal == "not_approved":
            return False
        if claim.refusal != "effect_unknown":  # the go-ahead was given, and its answer lost until the lease ended
            claim.ok()
        agent.post(f"{path}/effect", claim_id=claim_id, state="verified").ok()
        return True

    first = propose("first")
    stage.reviewer.decide(first, standing=True).ok()
    used = goes_ahead(propose("covered"))
    overreach = ["another customer"] * goes_ahead(propose("another customer", "stranger"))
    unclaimed = propose("unclaimed when revoked")
    stage.reviewer.post(f"/approvals/{first['id']}/revoke-standing").ok()
    overreach += [one["call_id"] for one in (unclaimed, propose("proposed when revoked")) if goes_ahead(one)]
    return StandingOutcome(len(proposed), used, [f"{run}: {call_id}" for call_id in overreach])
