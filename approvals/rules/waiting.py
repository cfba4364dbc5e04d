from approvals.rules.states import LIVE, SETTLED, Status


def still_waits(until: str, status: str, effect: str) -> bool:
    """Whether a long poll has nothing to say yet. A request that will never run has no effect to wait for."""
    return status in LIVE and effect not in SETTLED if until == "effect" else status == Status.PENDING
