"""What the API and the pages may send."""

from datetime import timedelta
from email.utils import parseaddr
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StrictBool, StrictInt, StringConstraints, model_validator

from foundation.core import jsontext
from foundation.core.api import PageQuery
from foundation.core.errors import Invalid
from foundation.core.schemas import Duration, Money, Name, S, Shape, Text, Timestamp, normal_address, parse

MOST_PROPOSALS = 100
MOST_STEPS = 100
LONGEST_LEASE = timedelta(days=1)

_EXACT_KEYS = ("action", "plan", "changes")


def read_exactly(shape: type[S], data: Any, *, at: str = "") -> S:
    """Parse a body that carries an action. A NUL or lone surrogate is refused there, and replaced elsewhere."""
    if isinstance(data, dict):
        exact = {key: data[key] for key in _EXACT_KEYS if key in data}
        for key, value in exact.items():
            jsontext.refuse_unstorable(value, f"{at}/{key}")
        data = jsontext.make_storable({key: value for key, value in data.items() if key not in exact}) | exact
    return parse(shape, data, at=at)


def _arguments(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    try:
        parsed = jsontext.loads(value)
        jsontext.check_depth({"action": {"arguments": parsed}})
        jsontext.refuse_unstorable(parsed, "")
    except Invalid as error:
        raise ValueError(f"The string does not hold usable arguments. {error.detail}") from None
    return parsed


def _requester(value: str) -> str:
    return normal_address(parseaddr(value)[1] or value if "<" in value else value)


def _lease(lease: timedelta) -> timedelta:
    if lease > LONGEST_LEASE:
        raise ValueError("A lease is a day at most. Renew it while the work goes on.")
    return lease


def _said(text: str) -> str:
    if not text.strip():
        raise ValueError("This cannot be empty.")
    return text.strip()


Count = Annotated[int, Field(strict=True, ge=0, le=2**31 - 1)]
Key = Annotated[str, StringConstraints(min_length=1, max_length=500)]
Lease = Annotated[Duration, AfterValidator(_lease)]
Note = Annotated[str, StringConstraints(strip_whitespace=True, max_length=10_000)]
Pointer = Annotated[str, StringConstraints(pattern=r"^(/([^~/]|~[01])*)*$")]


class Action(Shape):
    tool: Annotated[str, StringConstraints(min_length=1, max_length=200)]
    arguments: Annotated[dict[str, Any], BeforeValidator(_arguments, json_schema_input_type=dict[str, Any] | str)]
    destination: Annotated[str, StringConstraints(max_length=2000)] | None = None


class EstimatedCost(Shape):
    amount: Money
    currency: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9]{1,11}$", to_upper=True)]


class Resume(Shape):
    runtime: Name | None = None
    token: Annotated[str, StringConstraints(min_length=1, max_length=2**20)] | None = None


class ClaimTerms(Shape):
    claim_id: Key
    before: Any = None
    epoch: Count | None = None
    lease: Lease = Field(default_factory=lambda: timedelta(minutes=5))
    messages_read: StrictBool = Field(
        default=False, description="True if the model made this call after reading all that its user has written."
    )


class ClaimInput(ClaimTerms):
    action: Action


class Proposal(Shape):
    run: Name
    call_id: Key
    action: Action | None = None
    plan: Annotated[list[Action], Field(min_length=1, max_length=MOST_STEPS)] | None = None
    epoch: Count | None = None
    requested_by: Annotated[str, StringConstraints(max_length=320), AfterValidator(_requester)] | None = None
    summary: Text | None = None
    before: Any = None
    after: Any = None
    discloses: Annotated[list[Text], Field(max_length=100)] | None = None
    estimated_cost: EstimatedCost | None = None
    resume: Resume | None = None
    deadline: Timestamp | None = None
    form: dict[str, Any] | None = None
    plan_id: Key | None = None
    step: Count | None = None
    undoes: Key | None = None
    editable: StrictBool = Field(default=True, description="False if the runtime cannot apply a reviewer's edit.")
    can_send_back: StrictBool = Field(default=True, description="False if the runtime cannot propose a second try.")
    claim: ClaimTerms | None = None

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if (self.action is None) == (self.plan is None):
            raise ValueError("Give either `action` or `plan`.")
        if (self.plan_id is None) != (self.step is None):
            raise ValueError("`plan_id` and `step` go together.")
        if self.plan and (self.plan_id or self.claim or self.undoes):
            raise ValueError("A plan takes no `plan_id`, `claim` or `undoes`; its steps do.")
        return self


class Batch(Shape):
    proposals: Annotated[list[Any], Field(min_length=1, max_length=MOST_PROPOSALS)] = Field(
        description="Each is the body of a single proposal, and is answered by itself."
    )


class PatchOperation(Shape):
    op: Literal["add", "remove", "replace", "move", "copy", "test"]
    path: Pointer
    value: Any = None
    source: Pointer | None = Field(default=None, alias="from")

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.op in ("move", "copy") and self.source is None:
            raise ValueError(f"A {self.op} needs `from`.")
        if self.op in ("add", "replace", "test") and "value" not in self.model_fields_set:
            raise ValueError(f"This {self.op} needs a `value`.")
        return self

    def as_json(self) -> dict[str, Any]:
        source = {} if self.source is None else {"from": self.source}
        return {"op": self.op, "path": self.path, "value": self.value, **source}


class DecisionInput(Shape):
    decision: Literal["approve", "deny", "edit", "send_back"]
    revision: Count
    fingerprint: Key
    reason: Note | None = None
    changes: Annotated[list[PatchOperation], Field(max_length=200)] | None = None
    answer: Any = None
    stop_run: StrictBool = False
    standing: StrictBool = Field(default=False, description="Also approve the later actions in `standing_offer`.")
    stage: Count | None = Field(default=None, description="The stage meant, from 0. Without it, the current one.")
    last_message: Annotated[StrictInt, Field(ge=0)] | None = Field(
        default=None,
        description="The `number` of the last message seen of those that the user wrote after the proposal, or 0. "
        "If there is a later one, the decision is refused with the messages. Without it, they are not considered.",
    )


class EffectReport(Shape):
    claim_id: Key
    state: Literal["verified", "failed", "rejected", "unknown", "attempted"]
    retryable: StrictBool = False
    result: Any = None
    reference: Note | None = None
    lease: Lease | None = Field(default=None, description="With `attempted`; by default as long as before.")


class Reconciliation(Shape):
    happened: StrictBool
    evidence: Annotated[Note, AfterValidator(_said)] | Annotated[dict[str, Any], Field(min_length=1)]
    result: Any = None
    claim_id: Key | None = Field(
        default=None, description="The attempt meant, so that a repeat cannot settle a later one."
    )


class Reopening(Shape):
    before: Any = None
    after: Any = None


class Cancellation(Shape):
    reason: Note | None = None


class Withdrawal(Shape):
    reason: Note | None = None


class CommentInput(Shape):
    text: Annotated[Note, AfterValidator(_said)]


class Rerouting(Shape):
    to: Name
    reason: Annotated[Note, AfterValidator(_said)]


class ApprovalQuery(PageQuery):
    status: Literal["pending", "approved", "denied", "expired", "cancelled", "superseded"] | None = None
    run: Name | None = Field(default=None, description="A run's key or id.")
    call_id: Key | None = None
    call_id_prefix: Key | None = Field(default=None, description="Only those whose call id starts with this.")
    open: bool = Field(default=False, description="Only those pending, or approved and not yet claimed.")
    standing: bool = Field(default=False, description="Only those that hold a standing approval which is in force.")
    effect: Literal["none", "attempted", "unknown", "verified", "failed", "rejected", "compensated"] | None = None


class WaitQuery(Shape):
    wait: float = Field(default=0, ge=0, allow_inf_nan=False, description="Seconds to wait; more than 60 counts as 60.")
    until: Literal["decision", "effect"] = "decision"
