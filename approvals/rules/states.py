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
    SENT_BACK = "sent_back"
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
    FAILED = "failed"
    """The tool ran and reported an error. It may have had its effect."""
    REJECTED = "rejected"
    """The destination refused, and nothing happened."""
    COMPENSATED = "compensated"


LIVE = (Status.PENDING, Status.APPROVED)
SETTLED = (Effect.VERIFIED, Effect.FAILED, Effect.REJECTED, Effect.COMPENSATED)
HAPPENED = (Effect.VERIFIED, Effect.COMPENSATED)
IN_DOUBT = (Effect.ATTEMPTED, Effect.UNKNOWN)
MAY_HAVE_HAPPENED = (*HAPPENED, *IN_DOUBT, Effect.FAILED)
HOLDS_FOR_THE_RUN = (DenialCode.REVIEWER, DenialCode.RULE)
TEMPORARY_DENIALS = (DenialCode.BUDGET_EXCEEDED, DenialCode.AGENT_PAUSED, DenialCode.RUN_ENDED)
"""The denials whose cause can go away, so that the same call is judged again."""
EFFECT_CLASSES = ("read", "idempotent", "compensable", "unsafe")
"""From the least risk to the most."""
SAFE_TO_RETRY = ("read", "idempotent")
"""The effect classes that may be tried again when an outcome is unknown."""
