"""What Slack sends, once it is known to come from Slack: the same over HTTP and over Socket Mode."""

import json
import logging
from dataclasses import replace
from datetime import timedelta
from typing import Any

from django.utils import timezone

from approvals.models import Approval
from approvals.selectors.progress import deciders, status_word
from approvals.selectors.review import Review
from approvals.selectors.visibility import load_approval
from approvals.services import deciding
from approvals.services.transitions import transition
from foundation.accounts.actors import Actor
from foundation.audit.services import record_read
from foundation.core import links
from foundation.core.background import wake
from foundation.core.encryption import keyed_hash
from foundation.core.errors import Forbidden, Invalid, NotFound, Refusal
from foundation.core.schemas import parse
from foundation.core.transactions import write
from foundation.deliveries.errors import SendError
from integrations.slack.client import Client
from integrations.slack.models import Account, Installation, Message, Receipt, Shows
from integrations.slack.rules import blocks
from integrations.slack.schemas import Click, Command, Submission
from integrations.slack.selectors import contents
from integrations.slack.selectors.drawing import VERBS, verb_for, why_only_on_the_page
from integrations.slack.selectors.routing import Routing
from integrations.slack.selectors.seen import Seen
from integrations.slack.services import linking
from integrations.slack.services.watching import look_again

logger = logging.getLogger(__name__)

Answer = dict[str, Any] | None

# Slack waits three seconds for an answer, and for a dialog.
_SECONDS_FOR_A_CALL = 2
_RECEIPTS_KEPT = timedelta(days=1)
_PROMPTS = {"approve": "Reason", "send_back": "What should the agent put right?", "deny": "Why do you deny it?"}


def receive(installation: Installation, payload: Any) -> Answer:
    """Returns what to acknowledge it with. Raises `Invalid` if it is not in Slack's form."""
    if not isinstance(payload, dict):
        raise Invalid("The payload must be an object.")
    if "command" in payload:
        return _command(installation, parse(Command, payload))
    if payload.get("type") == "block_actions":
        click = parse(Click, payload)
        if click.actions[0].action_id in VERBS and _is_new(installation, payload):
            _click(installation, click)
    elif payload.get("type") == "view_submission":
        submission = parse(Submission, payload)
        if _is_new(installation, payload):
            return _submit(installation, submission)
    return None


def _is_new(installation: Installation, payload: dict[str, Any]) -> bool:
    """Each click has its own `trigger_id`, so only a payload that is sent twice has the same digest."""
    digest, now = keyed_hash(installation.pk, json.dumps(payload, sort_keys=True)), timezone.now()
    with write():
        Receipt.objects.filter(at__lt=now - _RECEIPTS_KEPT).delete()
        return Receipt.objects.get_or_create(digest=digest, defaults={"at": now})[1]


def _command(installation: Installation, command: Command) -> Answer:
    match command.text.replace("`", " ").lower().split():
        case ["link", code]:
            who = {"app_id": command.api_app_id, "user_id": command.user_id, "handle": command.user_name}
            try:
                person = linking.link(installation.pk, code, **who)
                said = f"Linked. Your clicks now count as {person.email} in {person.workspace.slug}."
            except Refusal as refusal:
                said = refusal.detail
        case _:
            said = "To decide here, link your account with a code from Settings, Slack account in Secondkey."
    return {"response_type": "ephemeral", **_private_note(said, _account_button())}


def _click(installation: Installation, click: Click) -> None:
    client, more = Client(installation.bot_token, timeout=_SECONDS_FOR_A_CALL), []
    try:
        actor, message, seen = _identified(installation, click, click.actions[0].value)
        if dialog := _dialog(actor, message, seen):
            client.views_open(trigger_id=click.trigger_id, view=dialog)
            return
        said = _decide(actor, message, seen, None)
    except Refusal as refusal:
        said, more = refusal.detail, [_account_button()] if refusal.code == "not_linked" else []
    except SendError as error:
        logger.warning("Slack did not open a dialog: %s", error.detail)
        said = "Nothing was recorded, since Slack did not open the dialog. Try again, or open it in Secondkey."
    try:
        client.chat_postEphemeral(channel=click.channel.id, user=click.user.id, **_private_note(said, *more))
    except SendError as error:
        logger.warning("Slack did not take the answer to a click: %s", error.detail)


def _submit(installation: Installation, submission: Submission) -> Answer:
    typed = submission.view.state.values.get(blocks.REASON, {}).get(blocks.REASON)
    try:
        actor, message, seen = _identified(installation, submission, submission.view.private_metadata)
        _decide(actor, message, seen, typed.value if typed else None)
    except Refusal as refusal:
        # The dialog stays open, so what was typed is not lost.
        return {"response_action": "errors", "errors": {blocks.REASON: refusal.detail}}
    return None


def _identified(installation: Installation, sent: Click | Submission, sealed: str) -> tuple[Actor, Message, Seen]:
    """Only Slack's id for the user counts, and only if a signed-in person has linked it."""
    accounts = Account.objects.filter(workspace_id=installation.pk, person__active=True)
    account = accounts.filter(app_id=sent.api_app_id, user_id=sent.user.id).select_related("person__workspace").first()
    if account is None:
        raise Forbidden("not_linked", "Nothing was recorded. Link your Slack account in Secondkey, then try again.")
    seen = Seen.opened(installation.pk, sealed)
    message = Message.objects.filter(workspace_id=installation.pk, pk=seen.message_id).first() if seen else None
    if seen is None or message is None:
        raise NotFound("Nothing was recorded. This message is no longer in use, so open the request in Secondkey.")
    actor = Actor.of_person(account.person, "slack")
    _check_still_offered(actor, message)
    return actor, message, seen


def _check_still_offered(actor: Actor, message: Message) -> None:
    """The buttons may have been drawn before a setting took them away."""
    approval = load_approval(message.approval_id)
    why = why_only_on_the_page(Review(actor, approval))
    if not why and Routing(actor.workspace).shows(message, approval) == Shows.LINK:
        why = "This request is no longer decided here, so open it in Secondkey."
    if why:
        with transition(actor, approval.id, "decide"):  # which audits the refusal
            raise Forbidden("page_required", f"Nothing was recorded. {why}")


def _dialog(actor: Actor, message: Message, seen: Seen) -> blocks.Block | None:
    """For a decision that needs a reason, or before which this person has more to read than the message had."""
    review = Review(actor, load_approval(message.approval_id))
    approving = seen.decision == "approve"
    needs_reason = not approving or review.approval.terms.require_reason
    unread = not seen.with_values and contents.has_values(review)
    leaves_short = review.short_after.get("approve") if approving else None
    if not (needs_reason or unread or leaves_short):
        return None
    try:
        review = Review(actor, deciding.admit(actor, message.approval_id, seen.as_input()))
    except Refusal as refusal:
        raise _explained(refusal, message) from None
    # The whole action again, since the dialog covers the message.
    lines = blocks.within_room(contents.particulars(review, with_values=True))
    if lines is None and approving:
        raise Invalid("Nothing was recorded. This is too long to show here, so open it in Secondkey.")
    lines = [contents.title(review), *(lines or ())]
    if leaves_short:
        warning = f"If you approve now, too few people are left for {leaves_short}."
        lines.append(blocks.line("Each person approves once, so leave this approval to a colleague.", strong=warning))
    record_read(actor, "approval", message.approval_id)
    sealed = replace(seen, with_values=True).sealed(actor.workspace_id)
    verb = verb_for(seen.decision, review)
    return blocks.dialog(verb, lines, _PROMPTS[seen.decision], optional=not needs_reason, metadata=sealed)


def _decide(actor: Actor, message: Message, seen: Seen, reason: str | None) -> str:
    try:
        approval = deciding.decide_as_shown(actor, message.approval_id, seen.as_input(reason))
    except Refusal as refusal:
        raise _explained(refusal, message) from None
    wake("slack.sweep")
    word = "confirmation" if approval.terms.confirm else "approval"
    return f"Your {word} is recorded. {_standing(approval)}"


def _standing(approval: Approval) -> str:
    word = status_word(approval)
    return "The rest must come from others." if word == "pending" else f"The request is {word}."


def _explained(refusal: Refusal, message: Message) -> Refusal:
    """A refusal may mean that the message is behind, so it is looked at again."""
    with write():
        look_again([message.approval_id])
        wake("slack.sweep")
    if refusal.code != "not_pending":
        return refusal
    approval = load_approval(message.approval_id)
    by = deciders(approval)
    detail = f"Nothing was recorded. This request was already {status_word(approval)}{by and f' by {by}'}."
    return Refusal(refusal.code, detail)


def _private_note(said: str, *buttons: blocks.Block) -> dict[str, Any]:
    actions = [{"type": "actions", "elements": list(buttons)}] if buttons else []
    return {"text": blocks.notification(said), "blocks": [*blocks.passage([blocks.line(said)]), *actions]}


def _account_button() -> blocks.Block:
    return blocks.button("open", "Your Slack account in Secondkey", url=links.absolute("settings-slack-account"))
