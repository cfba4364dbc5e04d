"""Telling people about requests. `plan_notices` works out who should hear, and `send_notices` when and how."""

from approvals.notices.services.digests import save_preference, send_digests
from approvals.notices.services.planning import plan_notices
from approvals.notices.services.sending import forget_content, send_notices

__all__ = ["forget_content", "plan_notices", "save_preference", "send_digests", "send_notices"]
