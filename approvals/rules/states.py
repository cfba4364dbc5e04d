from enum import StrEnum


class Status(StrEnum):
    PENDING = "pending"
    APPROVED = "approved"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"
    SUPERSEDED = "superseded"


class DenialCode(StrEnum):
    REVIEWER = "reviewer"
    RULE = "rule"
    SCHEMA = "schema"
    BUDGET_EXCEEDED = "budget_exceeded"
    AGENT_PAUSED = "agent_paused"
    DENIED_BEFORE = "denied_before"
    RUN_ENDED = "run_ended"


class Effect(StrEnum):
    NONE = "none"
    ATTEMPTED = "attempted"
    UNKNOWN = "unknown"
    VERIFIED = "verified"
    REJECTED = "rejected"
    COMPENSATED = "compensated"


LIVE = (Status.PENDING, Status.APPROVED)
SETTLED = (Effect.VERIFIED, Effect.REJECTED, Effect.COMPENSATED)
HAPPENED = (Effect.VERIFIED, Effect.COMPENSATED)
HOLDS_FOR_THE_RUN = (DenialCode.REVIEWER, DenialCode.RULE)
REPEATABLE = ("read", "idempotent")
"""The effect classes that may be tried again when an outcome is unknown."""
