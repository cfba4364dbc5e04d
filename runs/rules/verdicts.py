"""The verdicts by name: what each is called on a page, what it advises, and how much it wants an operator."""

from typing import NamedTuple


class Verdict(NamedTuple):
    name: str
    label: str
    tone: str
    advice: str
    urgency: int
    """Lists put the highest first. Stored with each run, so a change here needs a migration."""


_ALL = (
    Verdict("uncertain_effect", "Uncertain effect", "danger", "Reconcile the effect. Do not retry it.", 120),
    Verdict("unknown", "Unknown", "danger", "The evidence conflicts. Look at both sides.", 110),
    Verdict("false_success", "False success", "danger", "Have the work done again.", 100),
    Verdict("stuck", "Stuck", "danger", "Investigate, then reassign or cancel the run.", 90),
    Verdict("unreachable", "Unreachable", "danger", "Look at the runtime.", 80),
    Verdict("waiting_for_approval", "Waiting for approval", "wait", "Leave it, or nudge the owner.", 70),
    Verdict("waiting", "Waiting", "wait", "Leave it, or nudge the owner.", 65),
    Verdict("working", "Working", "info", "Leave it alone.", 60),
    Verdict("dispatched", "Dispatched", "plain", "Wait for a worker.", 50),
    Verdict("failed", "Failed", "danger", "See what had already happened.", 40),
    Verdict("unverified_complete", "Complete, unverified", "wait", "Add a check of the destination.", 30),
    Verdict("cancelled", "Cancelled", "plain", "See what had already happened.", 20),
    Verdict("verified_complete", "Verified complete", "ok", "Nothing is left to do.", 10),
)

VERDICTS = {verdict.name: verdict for verdict in _ALL}
NEEDS_ATTENTION = ("uncertain_effect", "unknown", "false_success", "stuck", "unreachable")
MAILED = ("stuck", "uncertain_effect", "false_success")
COMPLETE = ("verified_complete", "unverified_complete")
