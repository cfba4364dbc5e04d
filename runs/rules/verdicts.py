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
    Verdict(
        "false_success",
        "False success",
        "danger",
        "A check failed. Look in the destination, and have only what is missing done.",
        100,
    ),
    Verdict("stuck", "Stuck", "danger", "Investigate, then reassign or cancel the run.", 90),
    Verdict("unreachable", "Unreachable", "danger", "Look at the runtime.", 80),
    Verdict("waiting_for_approval", "Waiting for approval", "wait", "Leave it, or nudge the owner.", 70),
    Verdict("waiting", "Waiting", "wait", "Leave it, or nudge the owner.", 65),
    Verdict("working", "Working", "info", "Leave it alone.", 60),
    Verdict("dispatched", "Dispatched", "plain", "Wait for a worker.", 50),
    Verdict("silent", "Silent", "plain", "It may have ended without saying so. Look at its worker.", 45),
    Verdict("failed", "Failed", "danger", "See what had already happened.", 40),
    Verdict("unverified_complete", "Complete, unverified", "wait", "Add a check of the destination.", 30),
    Verdict("cancelled", "Cancelled", "plain", "See what had already happened.", 20),
    Verdict("verified_complete", "Verified complete", "ok", "Nothing is left to do.", 10),
)

VERDICTS = {verdict.name: verdict for verdict in _ALL}
NEEDS_ATTENTION = ("uncertain_effect", "unknown", "false_success", "stuck", "unreachable")
MAILED = ("stuck", "uncertain_effect", "false_success")
COMPLETE = ("verified_complete", "unverified_complete")
FINISHED = (*COMPLETE, "false_success", "failed", "cancelled")
WITH_UNDONE_ACTIONS = ("not_carried_out", "child_in_doubt")
"""The findings of a completed run for which an approved action is all that keeps it from green."""

# Special cases of a verdict, for which its usual words would mislead: the label, the tone and the advice.
FINDINGS = {
    "self_checked": (
        "Complete, self-checked", "info", "Only the agent checked its work. Name a verifier to be sure of such runs.",
    ),
    "unchecked": (
        "False success", "danger", "No check shows whether the work was done. Look in the destination first.",
    ),
    "partly_done": (
        "False success", "danger",
        "Some actions have happened and must not be repeated. Look in the destination for what is missing.",
    ),
    "owed": (
        "False success", "danger",
        "An action did not happen, and the run ended without it. See whether it is still wanted.",
    ),
    "not_carried_out": (
        "Complete, an action not done", "wait",
        "An approved action was not carried out. Look in the destination, and decide whether it is still wanted.",
    ),
    "child_in_doubt": (
        "Complete, an action in doubt", "wait",
        "An approved action of a child run may or may not have happened. Do not retry it. Look at that run.",
    ),
    "worker_gone": (
        "Unreachable", "danger", "The worker is gone. Start it again under the same run key, or cancel the run.",
    ),
}  # fmt: skip


def in_words(verdict: str, finding: str) -> Verdict:
    usual = VERDICTS[verdict]
    return Verdict(verdict, *FINDINGS[finding], usual.urgency) if finding else usual
