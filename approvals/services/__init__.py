"""Every change to a request. Pages, API, commands and tasks all call these, and the checks are inside them."""

from approvals.services.attached_claims import Proposed
from approvals.services.claiming import GoAhead, claim
from approvals.services.closing import cancel
from approvals.services.deciding import decide, decide_as_shown, drop_duplicate
from approvals.services.discussing import comment, reroute
from approvals.services.effects import reconcile, report, report_repeat
from approvals.services.internal import ask_internally, carry_out
from approvals.services.proposing import propose, propose_many
from approvals.services.redelivering import redeliver
from approvals.services.restoring import hold_after_restore, release
from approvals.services.revising import reopen
from approvals.services.standing import revoke as revoke_standing
from approvals.services.taking import give_up, take
from approvals.services.timers import catch_up_workspace
from approvals.services.transitions import look_at
from approvals.services.withdrawing import withdraw

__all__ = [
    "GoAhead",
    "Proposed",
    "ask_internally",
    "cancel",
    "carry_out",
    "catch_up_workspace",
    "claim",
    "comment",
    "decide",
    "decide_as_shown",
    "drop_duplicate",
    "give_up",
    "hold_after_restore",
    "look_at",
    "propose",
    "propose_many",
    "reconcile",
    "redeliver",
    "release",
    "reopen",
    "report",
    "report_repeat",
    "reroute",
    "revoke_standing",
    "take",
    "withdraw",
]
