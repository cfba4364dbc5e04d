"""Editing a request's arguments, in a form made from the tool's schema."""

from http import HTTPStatus

from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods

from approvals import services
from approvals.forms import DecisionForm, ValueForm
from approvals.models import Approval
from approvals.rules.slots import patch_between
from approvals.selectors.review import Review
from approvals.views.review import REFUSALS, show, to_receipt, to_step_up
from foundation.accounts import unsent
from foundation.accounts.access import page
from foundation.accounts.actors import Actor
from foundation.accounts.views.forms import posted
from foundation.audit.services import record_read
from foundation.core.errors import Invalid, Refusal


@unsent.keeps_typing("review-edit")
@require_http_methods(["GET", "HEAD", "POST"])
@page(of=Approval)
def edit(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    shown = Review(actor, services.look_at(actor, id))
    if request.method != "POST":
        return _open(request, shown)
    form, values = DecisionForm(request.POST), _values(request, shown)
    if "switch" in request.POST:
        return _switch(request, shown, values)
    try:
        if all([form.is_valid(), values.is_valid()]):
            services.decide(actor, id, form.as_input(decision="edit", changes=_changes(shown.approval, values)))
            return to_receipt(request, id)
    except Invalid as refusal:
        return _form_page(request, shown, form, values, form.absorb(refusal))
    except REFUSALS as refusal:
        if refusal.code == "step_up_required":
            return to_step_up(request, id)
        if "messages" in refusal.extra:
            # The arguments are as they were, so the edit is still good once the new message has been read.
            again = DecisionForm(initial=_seen(shown) | {"reason": request.POST.get("reason", "")})
            return _form_page(request, shown, again, values, refusal)
        return show(request, actor, id, refusal, decision_form=form)
    return _form_page(request, shown, form, values)


def _open(request: HttpRequest, shown: Review) -> HttpResponse:
    approval = shown.approval
    if not shown.may["edit"] or shown.needs_step_up:
        return redirect("review", approval.id)
    record_read(shown.actor, "approval", approval.id)
    form, values, typed = DecisionForm(initial=_seen(shown)), _values(request, shown), unsent.take(request)
    unsent.refill(form, typed)
    # Values typed over an earlier revision would silently undo whatever has changed since.
    unsent.refill(values, typed if typed.get("fingerprint") == approval.fingerprint else {})
    return _form_page(request, shown, form, values)


def _switch(request: HttpRequest, shown: Review, values: ValueForm) -> HttpResponse:
    """Between fields and JSON, with what has been typed. Nothing is saved."""
    form = DecisionForm(initial=request.POST.dict())
    try:
        other = values.switched()
    except Invalid as refusal:
        return _form_page(request, shown, form, values, refusal)
    return _form_page(request, shown, form, other or values)


def _seen(shown: Review) -> dict[str, object]:
    approval = shown.approval
    seen = {"revision": approval.revision, "fingerprint": approval.fingerprint, "stage": approval.stage_index}
    return {**seen, "last_message": shown.evidence.last_message}


def _values(request: HttpRequest, shown: Review) -> ValueForm:
    return ValueForm(
        posted(request),
        value=shown.approval.arguments or {},
        schema=shown.tool.schema,
        locked=shown.approval.redacted_paths or (),
        as_json="json" in request.GET,
    )


def _changes(approval: Approval, values: ValueForm) -> list[dict[str, object]]:
    if not isinstance(values.value, dict):
        raise Invalid("The arguments must be a JSON object.")
    if changes := patch_between(approval.arguments or {}, values.value):
        return changes
    raise Invalid("You have not changed anything.")


def _form_page(
    request: HttpRequest, shown: Review, form: DecisionForm, values: ValueForm, refusal: Refusal | None = None
) -> HttpResponse:
    form["reason"].help_text = "The other reviewers and the agent see it."
    failed = bool(refusal or form.errors or values.errors)
    context = {"review": shown, "approval": shown.approval, "form": form, "values": values, "error": failed}
    context |= {"refusal": refusal and refusal.detail, "refusal_code": refusal and refusal.code}
    status = refusal.status if refusal else HTTPStatus.BAD_REQUEST if failed else HTTPStatus.OK
    return render(request, "approvals/edit.html", context, status=status)
