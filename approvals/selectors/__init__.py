from approvals.selectors.cases import case_of, current_votes, decisions_of, denials_in, seat_of, who_may_approve
from approvals.selectors.presenting import original_arguments, present, present_effect, shown_result
from approvals.selectors.visibility import asking_for, groups_seen_by, visible_approval, visible_approvals

__all__ = [
    "asking_for",
    "case_of",
    "current_votes",
    "decisions_of",
    "denials_in",
    "groups_seen_by",
    "original_arguments",
    "present",
    "present_effect",
    "seat_of",
    "shown_result",
    "visible_approval",
    "visible_approvals",
    "who_may_approve",
]
