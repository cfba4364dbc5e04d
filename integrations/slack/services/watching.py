"""Noticing that a request has changed, and queueing its messages.

Every change to a request is in the audit chain, in the order of commits. Reading on from the last entry therefore
misses no path, and adds nothing to the gate's own transactions.
"""

import logging
from collections.abc import Iterable
from datetime import datetime, timedelta

from django.db import InterfaceError, OperationalError
from django.db.models import Exists, Max, OuterRef, Q
from django.utils import timezone

from approvals.models import Approval
from approvals.notices.selectors import occasion_of
from approvals.rules.states import Status
from approvals.selectors.visibility import load_approval
from foundation.accounts.models import Workspace
from foundation.audit.models import Entry
from foundation.audit.selectors import head_of
from foundation.core.background import stopping
from foundation.core.transactions import write
from foundation.deliveries.models import AT_ONCE, Delivery
from foundation.deliveries.services.queueing import enqueue_for_sender
from integrations.slack.models import Installation, Message, Watch
from integrations.slack.selectors.drawing import draw
from integrations.slack.selectors.routing import Routing
from integrations.slack.selectors.setup import MESSAGE_TYPE
from runs.models import Event
from runs.selectors import tree_of

logger = logging.getLogger(__name__)

_ENTRIES_A_SWEEP = 5000
_REQUESTS_A_SWEEP = 100
_LEASE = timedelta(seconds=30)
_WHILE_SENDING = timedelta(seconds=2)
# For what neither the request's own entries nor its run announce, such as an absence that begins.
_NOW_AND_THEN = timedelta(minutes=5)


def keep_messages_current() -> None:
    installations = list(
        Installation.objects.select_related("workspace").defer("bot_token", "app_token", "signing_secret")
    )
    if not installations:
        return
    for installation in installations:
        _note_changes(installation)
    _note_what_users_wrote()
    due = Watch.objects.filter(due_at__lte=timezone.now()).order_by("due_at", "pk")
    for watch in list(due[:_REQUESTS_A_SWEEP]):
        if stopping.is_set():
            return
        try:
            _attend(watch)
        except (OperationalError, InterfaceError):
            raise
        except Exception:  # one request's trouble must not hold up the others
            logger.exception("Could not work out the Slack messages for %s.", watch.pk)


def look_again(approval_ids: Iterable[str]) -> None:
    watches = [Watch(approval_id=one, due_at=AT_ONCE) for one in sorted(set(approval_ids))]
    Watch.objects.bulk_create(watches, 500, update_conflicts=True, unique_fields=["approval"], update_fields=["due_at"])


def look_at_everything_open(workspace_id: str) -> None:
    """After a change of routes or accounts. The next sweep does the work."""
    Installation.objects.filter(pk=workspace_id).update(circumstances="")


def take_down_content(workspace_id: str, subject_ids: list[str]) -> None:
    """Erasure has withdrawn whatever was queued, so each message is queued again, now without the content."""
    about = Q(approval_id__in=subject_ids)
    if people := [one for one in subject_ids if one.startswith("per_")]:
        about |= Q(approval__decisions__person_id__in=people)
    messages = Message.objects.filter(about, workspace_id=workspace_id)
    if erased := list(messages.values_list("approval_id", flat=True)):
        messages.update(digest="")
        look_again(erased)


def _note_changes(installation: Installation) -> None:
    workspace = installation.workspace
    circumstances = f"{workspace.directory_version} {workspace.require_second_factor} {workspace.solo}"
    last = min(head_of(workspace.id)[0], installation.read_to + _ENTRIES_A_SWEEP)
    if (last, circumstances) == (installation.read_to, installation.circumstances):
        return
    with write():
        # This comes first, so that it has waited for a change of routes that is under way.
        as_read = Installation.objects.filter(
            pk=workspace.id, read_to=installation.read_to, circumstances=installation.circumstances
        )
        if not as_read.update(read_to=last, circumstances=circumstances):
            return
        entries = Entry.objects.filter(workspace_id=workspace.id, seq__gt=installation.read_to, seq__lte=last)
        subjects = entries.exclude(action="approval.read").values("subject_id")
        touched = Approval.objects.filter(Q(asked_at__isnull=False) | Q(plan__isnull=False), pk__in=subjects)
        changed = [plan_id or key for key, plan_id in touched.values_list("pk", "plan_id")]
        changed += touched.filter(asked_at__isnull=False).values_list("pk", flat=True)
        if circumstances != installation.circumstances:
            changed += Approval.objects.filter(workspace=workspace, status=Status.PENDING).values_list("pk", flat=True)
            changed += Watch.objects.filter(approval__workspace=workspace).values_list("pk", flat=True)
        look_again(changed)


def _note_what_users_wrote() -> None:
    own_or_higher = Q(pk=OuterRef("approval__run_id")) | Q(depth__lt=OuterRef("approval__run__depth"))
    new = Q(events__pk__gt=OuterRef("last_event"), events__type__in=("message", "model_call"))
    said = tree_of(OuterRef("approval__root_id")).filter(own_or_higher, new)
    waiting = Watch.objects.filter(Exists(said), due_at__gt=timezone.now(), approval__status=Status.PENDING)
    if found := list(waiting.values_list("pk", flat=True)):
        with write():
            look_again(found)


def _attend(watch: Watch) -> None:
    """A change that comes meanwhile replaces the lease with `AT_ONCE`, and so is not lost."""
    lease = timezone.now() + _LEASE
    runs = tree_of(Approval.objects.values_list("root_id", flat=True).get(pk=watch.pk)).values("pk")
    last_event = Event.objects.filter(run_id__in=runs).aggregate(last=Max("pk"))["last"] or 0
    with write():
        if not Watch.objects.filter(pk=watch.pk, due_at=watch.due_at).update(due_at=lease, last_event=last_event):
            return
    approval = load_approval(watch.pk)
    routing = Routing(Workspace.objects.get(pk=approval.workspace_id))
    settled = [_bring_up_to_date(message, approval, routing) for message in _messages_of(approval, routing)]
    again = _next_look(approval, bool(routing.routes)) if all(settled) else timezone.now() + _WHILE_SENDING
    with write():
        unchanged = Watch.objects.filter(pk=watch.pk, due_at=lease)
        if again:
            unchanged.update(due_at=again)
        else:
            unchanged.delete()


def _messages_of(approval: Approval, routing: Routing) -> list[Message]:
    """Those that are in Slack, and those that should be."""
    occasion, messages = occasion_of(approval), Message.objects.filter(approval=approval).order_by("pk")
    recipients = routing.recipients(approval)
    known = set(messages.filter(occasion=occasion).values_list("recipient", flat=True))
    about = {"workspace": routing.workspace, "approval": approval, "occasion": occasion, "revision": approval.revision}
    if new := [Message(recipient=one, group=group, **about) for one, group in recipients.items() if one not in known]:
        with write():
            Message.objects.bulk_create(new, ignore_conflicts=True)
    return [one for one in messages if one.ts or (one.occasion == occasion and one.recipient in recipients)]


def _bring_up_to_date(message: Message, approval: Approval, routing: Routing) -> bool:
    """False if an attempt is under way with an older drawing. A message has one delivery at a time, to keep order."""
    digest = draw(message, approval, routing).digest
    if digest == message.digest:
        return True
    if waiting := Delivery.objects.filter(pk=message.delivery_id, state=Delivery.State.PENDING).only("leased").first():
        return not waiting.leased
    with write():
        as_read = Message.objects.filter(pk=message.pk, delivery_id=message.delivery_id)
        if not as_read.update(digest=digest):
            return False
        lane = f"slack:{message.recipient}"
        as_read.update(
            delivery_id=enqueue_for_sender(
                message.workspace_id, MESSAGE_TYPE, lane, approval.id, {"message": message.id}
            )
        )
    return True


def _next_look(approval: Approval, routed: bool) -> datetime | None:
    now = timezone.now()
    if approval.status == Status.PENDING:
        hold_ends = [approval.taken_until] if approval.taken_until and approval.taken_until > now else []
        return min([now + _NOW_AND_THEN, *hold_ends]) if routed else None
    may_lapse = approval.status == Status.APPROVED and not approval.claimed_at and approval.use_by
    return approval.use_by if may_lapse and may_lapse > now else None
