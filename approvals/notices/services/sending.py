"""Planned notices into the outbox, those of a burst in one message."""

import logging
from collections.abc import Sequence
from datetime import datetime
from zoneinfo import ZoneInfo

from django.db import InterfaceError, OperationalError
from django.db.models import Max, Min, QuerySet
from django.utils import timezone

from approvals.models import Approval
from approvals.notices.models import Notice, is_channel
from approvals.notices.rules import Kind, timing, wording
from approvals.notices.selectors import brief_of, occasion_of
from approvals.rules.states import Status
from approvals.selectors import visible_approvals
from foundation.accounts.actors import Actor
from foundation.accounts.models import Person
from foundation.accounts.selectors import time_zone_of
from foundation.core import links
from foundation.core.background import stopping
from foundation.core.transactions import lock_key, write
from foundation.deliveries.models import ChatChannel, Delivery
from foundation.deliveries.services import enqueue_chat, enqueue_mail

logger = logging.getLogger(__name__)

_MOST_MERGED = 900
_INBOX_TABS: dict[str, str] = {
    Kind.OUTCOME: "?tab=asked",
    Kind.WITHDRAWN: "?tab=asked",
    Kind.FLAGGED: "?tab=all&status=pending",
}
_STATE = ("status", "revision", "times_asked", "stage_index", "deadline", "short_handed")


def send_notices() -> None:
    unsent = Notice.objects.filter(queued_at__isnull=True)
    for workspace_id, recipient, kind in list(unsent.values_list("workspace_id", "recipient", "kind").distinct()):
        if stopping.is_set():
            return
        notices = Notice.objects.filter(workspace_id=workspace_id, recipient=recipient, kind=kind)
        try:
            if _may_leave(notices, kind):
                _send_held(notices, workspace_id, recipient, kind)
        except (OperationalError, InterfaceError):
            raise
        except Exception:  # one recipient's trouble must not hold up the others
            logger.exception("Could not write the %s notice for %s.", kind, recipient)


def mail(person: Person, kind: str, count: int, listed: Sequence[Approval]) -> str:
    """Queue one mail about `count` requests, of which it shows those `listed`."""
    with timezone.override(time_zone_of(person)):
        briefs = [brief_of(approval, person.workspace, kind, person.id) for approval in listed]
    context = {
        "headline": wording.headline(kind, count, briefs),
        "briefs": briefs,
        "single": briefs[0] if count == 1 else None,
        "left_out": count - len(briefs),
        "is_outcome": kind in (Kind.OUTCOME, Kind.WITHDRAWN),
        "workspace": person.workspace.slug,
        "inbox_url": _inbox_link(kind, listed[0].id),
        "settings_url": links.absolute("settings-notices"),
    }
    return enqueue_mail(
        person.workspace_id,
        person.email,
        subject=wording.subject(kind, count, briefs),
        template="approvals/notices/emails/notice",
        context=context,
        subject_id=listed[0].id,
    )


def forget_content(workspace_id: str, subject_ids: list[str]) -> None:
    """A merged message is filed under only one of the requests that it quotes."""
    quoting = Notice.objects.filter(approval_id__in=subject_ids).values("delivery_id")
    Delivery.objects.filter(workspace_id=workspace_id, pk__in=quoting).update(payload="")


def _inbox_link(kind: str, approval_id: str) -> str:
    return links.absolute("inbox-of", approval_id) + _INBOX_TABS.get(kind, "")


def _may_leave(notices: QuerySet[Notice], kind: str) -> bool:
    held = notices.filter(queued_at__isnull=True).aggregate(
        oldest=Min("created_at"), newest=Max("created_at"), soonest_deadline=Min("approval__deadline")
    )
    last = notices.filter(queued_at__isnull=False).order_by("-queued_at").values_list("queued_at", flat=True).first()
    return bool(held["oldest"]) and timing.may_leave(timing.Held(kind, last_message_at=last, **held), timezone.now())


def _send_held(notices: QuerySet[Notice], workspace_id: str, recipient: str, kind: str) -> None:
    with write():
        lock_key(f"notices:{workspace_id}:{recipient}:{kind}")
        if not _may_leave(notices, kind):  # another worker came first
            return
        now = timezone.now()
        unsent = notices.filter(queued_at__isnull=True).select_related("approval").order_by("approval__deadline", "pk")
        held = list(unsent.only("kind", "occasion", *(f"approval__{name}" for name in _STATE))[:_MOST_MERGED])
        current = [notice for notice in held if _still_holds(notice, now)]
        about = list(dict.fromkeys(notice.approval_id for notice in current))
        if delivery_id := about and _message(workspace_id, recipient, kind, about):
            notices.filter(pk__in=[notice.pk for notice in current]).update(queued_at=now, delivery_id=delivery_id)
        notices.filter(pk__in=[notice.pk for notice in held], queued_at__isnull=True).delete()


def _still_holds(notice: Notice, now: datetime) -> bool:
    approval = notice.approval
    if not f"{notice.occasion}/".startswith(f"{occasion_of(approval)}/"):
        return False
    if notice.kind == Kind.FLAGGED:
        return approval.short_handed
    return approval.status != Status.PENDING or now < approval.deadline


def _message(workspace_id: str, recipient: str, kind: str, approval_ids: list[str]) -> str | None:
    if is_channel(recipient):
        channel = ChatChannel.objects.select_related("workspace").filter(pk=recipient).first()
        return _chat(channel, kind, approval_ids) if channel else None
    person = Person.objects.select_related("workspace").filter(pk=recipient, active=True).first()
    # They may have lost the right to see these while the notices were held.
    listed = _listed(Actor.of_person(person), approval_ids) if person else []
    return mail(person, kind, len(approval_ids), listed) if person and listed else None


def _chat(channel: ChatChannel, kind: str, approval_ids: list[str]) -> str:
    workspace = channel.workspace
    with timezone.override(ZoneInfo(workspace.time_zone)):
        briefs = [brief_of(approval, workspace, kind) for approval in _listed(Actor.system(workspace), approval_ids)]
    message = wording.chat_message(kind, len(approval_ids), briefs, _inbox_link(kind, approval_ids[0]))
    return enqueue_chat(channel, message, approval_ids[0])


def _listed(reader: Actor, approval_ids: list[str]) -> list[Approval]:
    found = visible_approvals(reader).filter(pk__in=approval_ids[: wording.MOST_LISTED])
    return list(found.select_related("agent").order_by("deadline", "pk"))
