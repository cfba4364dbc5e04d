"""Slack's part of "Who was told" on the Review page."""

from datetime import UTC, datetime

from approvals.models import Approval
from approvals.notices.selectors import Told
from foundation.accounts.models import Workspace
from foundation.accounts.selectors import directory
from foundation.deliveries.models import Delivery
from integrations.slack.models import Message

_ABOUT = "asked to decide"


def who_was_told(approval: Approval, workspace: Workspace) -> list[Told]:
    """A message that was no longer needed by the time of its turn was never posted, and is left out."""
    messages = list(Message.objects.filter(approval=approval).order_by("pk"))
    undelivered = Delivery.objects.exclude(state=Delivery.State.DELIVERED).defer("payload")
    unsent = undelivered.in_bulk([one.delivery_id for one in messages if not one.ts])
    told = []
    for message in messages:
        who = _name(message, workspace)
        if message.ts:  # Slack names a message by the time at which it was posted
            told.append(Told(who, _ABOUT, datetime.fromtimestamp(float(message.ts), UTC), "sent"))
        elif delivery := unsent.get(message.delivery_id):
            told.append(Told(who, _ABOUT, delivery.created_at, delivery.state, delivery.last_error))
    return told


def _name(message: Message, workspace: Workspace) -> str:
    if not message.is_direct:
        return f"Slack (channel {message.recipient})"
    person = directory(workspace).get(message.recipient)
    return f"{person.label if person else 'A former member'}, in Slack"
