"""Several requests in one sitting. Each is shown in full, and each is a decision of its own."""

from collections import Counter
from dataclasses import dataclass
from http import HTTPStatus
from urllib.parse import urlencode

from django.contrib import messages
from django.http import HttpRequest, HttpResponse, QueryDict
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import services
from approvals.forms import ChoiceForm
from approvals.models import Approval
from approvals.rules.states import Status
from approvals.selectors import visible_approvals
from approvals.selectors.inbox import PAGE_SIZE
from approvals.selectors.review import Review
from approvals.views.review import explain
from foundation.accounts import unsent
from foundation.accounts.access import memberships, page
from foundation.accounts.actors import Actor
from foundation.accounts.views.forms import posted
from foundation.audit.services import record_read
from foundation.core.errors import Invalid, NotFound, Refusal

_OUTCOMES = ("approved", "confirmed", "sent back", "denied", "dropped")


@dataclass
class Item:
    id: str
    form: ChoiceForm
    review: Review | None = None
    """`None` if the request is not this person's to see."""
    refusal: Refusal | None = None
    outcome: str = ""
    same_exchange_as: int | None = None
    """The number of an item above it that shows the same messages."""

    @property
    def choice(self) -> str:
        return str(self.form["decision"].value() or "")

    @property
    def problem(self) -> str:
        if self.refusal is None or self.review is None:
            return self.refusal.detail if self.refusal else ""
        return explain(self.refusal, self.review.approval)


@unsent.keeps_typing("review-together")
@require_http_methods(["GET", "HEAD", "POST"])
def together(request: HttpRequest) -> HttpResponseBase:
    """In the workspace of its requests, whichever one another tab has opened since."""
    named = (posted(request) or request.GET).getlist("id")[:PAGE_SIZE]
    theirs = Approval.objects.filter(workspace_id__in=[person.workspace_id for person in memberships(request)])
    first = theirs.filter(pk__in=filter(_could_be_an_id, named)).values_list("pk", flat=True).first()
    return page(of=Approval if first else None)(_together)(request, id=first)


def _together(request: HttpRequest, actor: Actor, id: str | None) -> HttpResponse:
    data = posted(request)
    items = [Item(key, ChoiceForm(data, prefix=key)) for key in _ids(data or request.GET)]
    if data is None:
        typed = unsent.take(request)
        for item in items:
            unsent.refill(item.form, typed)
        return _show(request, actor, items)
    chosen = [item for item in items if item.choice]
    if not chosen:
        return _show(request, actor, items, "Choose a decision for at least one request.")
    _flag_contradictions(actor, items)
    if any(item.form.errors for item in chosen):
        return _show(request, actor, items, "Nothing was recorded yet.")

    listed = visible_approvals(actor).filter(pk__in=[item.id for item in items])
    waiting = set(listed.filter(status=Status.PENDING).values_list("pk", flat=True))
    # Denials go last, since each also ends the requests for the same action in its run.
    done = [item for item in sorted(chosen, key=lambda item: item.choice == "deny") if _decide(actor, item)]
    denied = [item.id for item in done if item.choice == "deny"]
    twins = waiting & set(
        listed.filter(status=Status.DENIED, follows_denial_id__in=denied).values_list("pk", flat=True)
    )
    twins -= {item.id for item in done}
    if done:
        still_pending = listed.filter(pk__in=[item.id for item in done], status=Status.PENDING).count()
        messages.success(request, _receipt(done, [item for item in items if item.id in twins], still_pending))
    left = [item for item in items if item not in done and item.id not in twins]
    if not any(item.choice for item in left):
        return redirect("inbox")
    return _show(request, actor, left, "These decisions were not recorded.")


def _receipt(done: list[Item], twins: list[Item], still_pending: int) -> str:
    counts = Counter(item.outcome for item in done)
    counts["denied"] += len(twins)
    words = ", ".join(f"{counts[word]} {word}" for word in _OUTCOMES if counts[word] or word in ("approved", "denied"))
    said = [f"Recorded: {words}."]
    if still_pending:
        said.append(f"{still_pending} of those you approved still {'needs' if still_pending == 1 else 'need'} others.")
    if unasked := sum(item.choice != "deny" for item in twins):
        said.append(
            f"The denials include {unasked} that you left, since a denial holds for the same action in its run."
        )
    return " ".join(said)


def _could_be_an_id(key: str) -> bool:
    return key.isidentifier() and key.isascii()


def _ids(source: QueryDict) -> list[str]:
    ids = list(dict.fromkeys(source.getlist("id")))
    if not 1 <= len(ids) <= PAGE_SIZE or not all(map(_could_be_an_id, ids)):
        raise Invalid(f"Choose up to {PAGE_SIZE} requests in the Inbox.")
    return ids


def _flag_contradictions(actor: Actor, items: list[Item]) -> None:
    """A denial holds for the same action anywhere in its run, so it would undo an approval given beside it."""
    found = visible_approvals(actor).filter(pk__in=[item.id for item in items])
    actions = {key: (root, action) for key, root, action in found.values_list("pk", "root_id", "fingerprint")}
    approved = {actions.get(item.id): number for number, item in enumerate(items, 1) if item.choice == "approve"}
    for item in items:
        if item.choice == "deny" and item.id in actions and (number := approved.get(actions[item.id])):
            problem = f"Denying this also denies request {number}, the same action in the same run. "
            problem += "Approve the first of them, and drop the later one as a duplicate."
            item.form.add_error("decision", problem)


def _decide(actor: Actor, item: Item) -> bool:
    service = services.drop_duplicate if item.choice == "drop" else services.decide_as_shown
    try:
        approval = service(actor, item.id, item.form.as_input())
    except Refusal as refusal:
        item.refusal = item.form.absorb(refusal)
        return False
    approves = "confirmed" if approval.terms.confirm else "approved"
    item.outcome = {"deny": "denied", "send_back": "sent back", "drop": "dropped"}.get(item.choice, approves)
    return True


def _show(request: HttpRequest, actor: Actor, items: list[Item], problem: str = "") -> HttpResponse:
    for item in items:
        _load(actor, item)
    first_with: dict[tuple[int, ...], int] = {}
    for number, item in enumerate(items, 1):
        exchange = tuple(one.number for one in item.review.evidence.exchange) if item.review else ()
        if exchange and first_with.setdefault(exchange, number) != number:
            item.same_exchange_as = first_with[exchange]
    refusals = [item.refusal for item in items if item.refusal]
    if not problem and not any(item.review for item in items):
        raise NotFound
    code = refusals[0].status if refusals else HTTPStatus.BAD_REQUEST if problem else HTTPStatus.OK
    return render(
        request,
        "approvals/together.html",
        {"items": items, "error": problem, "query": urlencode([("id", item.id) for item in items])},
        status=code,
    )


def _load(actor: Actor, item: Item) -> None:
    try:
        approval = services.look_at(actor, item.id)
    except NotFound:
        return
    record_read(actor, "approval", item.id)
    item.review = Review(actor, approval)
    seen = [item.form[name].value() for name in ("revision", "stage", "last_message")]
    present = approval.revision, approval.stage_index, item.review.evidence.last_message
    if item.form.is_bound and seen != list(map(str, present)):
        # A choice made about an earlier revision or stage, or before a message came, must not arrive already ticked.
        item.form = ChoiceForm(prefix=item.id, initial={"reason": item.form["reason"].value()})
    shown = item.review
    item.form.offer(confirm=shown.confirming, send_back=shown.may["send_back"], drop=shown.duplicate_of is not None)
