from approvals.models.approval import Approval, Revision
from approvals.models.records import Claim, Comment, Decision, Tally

__all__ = ["Approval", "Claim", "Comment", "Decision", "Revision", "Tally"]
