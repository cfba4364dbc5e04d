"""What the API answers, for the OpenAPI schema. `approvals.selectors.presenting` builds it."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from approvals.rules.states import DenialCode, Effect, Status
from foundation.core.api import Problem
from foundation.core.schemas import Timestamp


class StoredAction(BaseModel):
    tool: str
    arguments: dict[str, Any] | None = Field(description="Redacted; null once erased.")
    destination: str | None


class AppliedPolicy(BaseModel):
    version: int
    rule: str | None
    errors: list[str]


class GivenDecision(BaseModel):
    by: str
    decision: Literal["approve", "deny", "edit", "send_back"]
    reason: str
    revision: int
    at: Timestamp
    stage: str
    on_behalf_of: str | None
    counts: bool = Field(description="Whether it is one of the approvals that the request has now.")
    withdrawn_at: Timestamp | None
    standing: bool = Field(description="Whether it was meant for later actions too.")


class StandingOffer(BaseModel):
    by: str
    value: Any = Field(description="What `by` gives for this action. Null if it reads facts.")
    seconds: float


class ReviewStage(BaseModel):
    group: str
    approvals: int
    given: int
    open_to: list[str]


class DeliveryState(BaseModel):
    state: Literal["none", "pending", "delivered", "failed"]
    attempts: int
    last_error: str | None


class EffectState(BaseModel):
    state: Effect
    operation_id: str
    result: Any = Field(description="Whole for the agent. People get it without secrets, or null if any was redacted.")
    reference: str | None
    claim_id: str | None = Field(description="The attempt whose outcome is unknown.")
    claimed_at: Timestamp | None = Field(description="The time of the first claim.")
    lease_until: Timestamp | None
    duplicate: bool


class CheckResult(BaseModel):
    name: str
    result: Literal["passed", "failed", "unknown"]
    step: int | None = Field(None, description="Only in a plan: the step that was checked, from 0.")


class Approval(BaseModel):
    id: str
    url: str
    run: str
    run_id: str
    call_id: str
    agent: str
    title: str
    status: Status
    reason: str | None
    reason_code: DenialCode | None
    checks: list[CheckResult]
    action: StoredAction
    original_action: StoredAction
    tool_effect: Literal["read", "idempotent", "compensable", "unsafe"]
    tool_repeatable: bool
    needs_history: bool = Field(description="Whether to send the run's events before proposing this tool again.")
    fingerprint: str
    revision: int
    changes: list[dict[str, Any]] = Field(description="A JSON Patch of add, remove and replace operations.")
    form: dict[str, Any] | None
    answer: Any
    plan: list[dict[str, Any]] | None
    plan_id: str | None
    step: int | None
    undoes: str | None
    requested_by: str | None
    summary: str | None
    before: Any
    after: Any
    discloses: list[str]
    estimated_cost: dict[str, str] | None
    from_before_edit: list[Literal["summary", "after", "estimated_cost"]] = Field(
        description="The fields that describe `original_action`, since the agent gave them before a reviewer's edit."
    )
    owner: str | None
    stages: list[ReviewStage]
    short_handed: bool
    confirm: bool = Field(description="Whether only the requester is asked.")
    confirmed_by: str | None
    can_send_back: bool
    follows_sent_back: str | None = Field(description="The request that was sent back, of which this is the next try.")
    sampled: bool = Field(description="Whether people were asked as a sample of what a rule allows.")
    standing_offer: StandingOffer | None = Field(description="What `standing` would cover. Not shown to the agent.")
    standing_until: Timestamp | None = Field(description="Set if its approvers granted a standing approval.")
    standing_ended: str | None = Field(description="Why that standing approval is no longer in force.")
    standing_of: str | None = Field(description="The request under whose standing approval this one was approved.")
    created_at: Timestamp
    deadline: Timestamp
    use_by: Timestamp | None
    policy: AppliedPolicy
    decisions: list[GivenDecision]
    delivery: DeliveryState
    effect: EffectState


class GoAhead(BaseModel):
    operation_id: str
    lease_until: Timestamp
    proof: str
    report_later: bool = Field(description="Whether success may be reported on the `tool_call` event, with `settles`.")


class Claimed(GoAhead):
    approval: Approval


class Proposed(Approval):
    claim: GoAhead | None = None
    claim_error: Problem | None = None


class BatchResults(BaseModel):
    results: list[Proposed | Problem]


class Comment(BaseModel):
    id: str
    by: str
    text: str
    at: Timestamp
