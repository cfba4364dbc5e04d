"""The ways in which a request can have ended, and the sums that the report shows."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import timedelta

OUTCOMES = {
    "allowed": "Allowed",
    "standing": "Under a standing approval",
    "stopped": "Stopped by checks",
    "refused": "Refused by policy",
    "approved": "Approved",
    "confirmed": "Confirmed",
    "edited": "Edited",
    "sent_back": "Sent back",
    "denied": "Denied",
    "expired": "Expired",
    "cancelled": "Closed otherwise",
    "waiting": "Waiting",
}
"""Each request has exactly one."""

UNASKED = ("allowed", "standing", "stopped", "refused")
ASKED = tuple(name for name in OUTCOMES if name not in UNASKED)
UNCHANGED = ("approved", "confirmed")
CAUGHT = ("edited", "sent_back", "denied")
DECIDED = (*UNCHANGED, *CAUGHT)
SETS = {"all": tuple(OUTCOMES), "asked": ASKED, "decided": DECIDED, "caught": CAUGHT} | {
    name: (name,) for name in OUTCOMES
}
LABELS = {
    "all": "Requests",
    "asked": "Went to people",
    "decided": "Decided by people",
    "caught": "Edited, sent back or denied",
} | OUTCOMES


@dataclass
class Figures:
    outcomes: Counter[str] = field(default_factory=Counter)
    samples: Counter[str] = field(default_factory=Counter)
    seconds_waited: int = 0
    longest_wait: int = 0

    def add(self, outcome: str, sampled: bool, requests: int, seconds_waited: int, longest_wait: int) -> None:
        self.outcomes[outcome] += requests
        self.samples[outcome] += requests if sampled else 0
        self.seconds_waited += seconds_waited
        self.longest_wait = max(self.longest_wait, longest_wait)

    def count(self, name: str, *, sampled: bool = False) -> int:
        return sum((self.samples if sampled else self.outcomes)[outcome] for outcome in SETS[name])

    @property
    def mean_wait(self) -> timedelta | None:
        """From the proposal to the last decision, of the requests that people decided."""
        decided = self.count("decided")
        return timedelta(seconds=self.seconds_waited / decided) if decided else None

    @property
    def worst_wait(self) -> timedelta | None:
        return timedelta(seconds=self.longest_wait) if self.count("decided") else None
