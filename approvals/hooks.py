from typing import TYPE_CHECKING

from foundation.core.hook import Hook

if TYPE_CHECKING:
    from approvals.models import Approval
    from approvals.notices.selectors import Told
    from foundation.accounts.models import Workspace

resolved: "Hook[[Approval], None]" = Hook()
"""A request has just left `pending` or `approved`. Its root run is locked."""

told_elsewhere: "Hook[[Approval, Workspace], list[Told]]" = Hook()
"""Who was told of a request by an app that sends messages of its own."""
