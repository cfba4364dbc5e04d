"""Settings pages: retention with legal holds and erasure, and checkpoints with keys."""

from django.contrib import messages
from django.forms import Form
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse, QueryDict
from django.shortcuts import redirect, render
from django.views.decorators.http import require_http_methods, require_POST

from accounts.access import page
from accounts.actors import Actor
from approvals.evidence import erasure, holds, retention, watching
from approvals.evidence.forms import CheckpointForm, ErasureForm, HoldForm, RetentionForm
from approvals.evidence.models import Hold
from core.errors import Invalid, NotFound
from core.models import Key

_show_or_submit = require_http_methods(["GET", "HEAD", "POST"])


@_show_or_submit
@page("admin")
def keeping(request: HttpRequest, actor: Actor) -> HttpResponse:
    current = retention.retention_of(actor.workspace)
    form = RetentionForm(_submitted(request), initial=model_to_dict(current))
    if form.is_valid():
        retention.set_retention(actor, **form.cleaned_data)
        messages.success(request, "Saved. Older content is erased within minutes.")
        return redirect("settings-retention")
    held = holds.holds_of(actor.workspace_id).select_related("run", "placed_by")
    return _form_page(request, "retention", form, retention=current, holds=held, paused=actor.workspace.restore_hold)


@_show_or_submit
@page("admin")
def place_hold(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = HoldForm(_submitted(request))
    if form.is_valid():
        kind, target = form.cleaned_data["kind"], form.cleaned_data["target"]
        try:
            holds.place_hold(actor, form.cleaned_data["reason"], **({} if kind == "workspace" else {kind: target}))
        except (Invalid, NotFound) as refusal:
            form.add_error("target", refusal.detail)
        else:
            messages.success(request, "The hold is in place.")
            return redirect("settings-retention")
    return _form_page(request, "hold", form)


@require_POST
@page("admin", of=Hold)
def lift_hold(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    holds.lift_hold(actor, id)
    messages.success(request, "The hold is lifted.")
    return redirect("settings-retention")


@_show_or_submit
@page("admin")
def erase(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The first POST only shows what would go. The subject stays out of the address, and so out of logs."""
    form, confirmed, preview = ErasureForm(_submitted(request)), "confirm" in request.POST, None
    if form.is_valid():
        act = erasure.erase_run if form.cleaned_data["kind"] == "run" else erasure.erase_subject
        try:
            preview = act(actor, form.cleaned_data["target"], dry_run=not confirmed)
        except (Invalid, NotFound) as refusal:
            form.add_error("target", refusal.detail)
    if preview and confirmed:
        level = messages.SUCCESS if preview.complete else messages.WARNING
        messages.add_message(request, level, " ".join(preview.sentences(done=True)))
        return redirect("settings-retention")
    return _form_page(request, "erase", form, preview=preview, sentences=preview and preview.sentences(done=False))


@_show_or_submit
@page("admin")
def keys(request: HttpRequest, actor: Actor) -> HttpResponse:
    initial, runtimes = model_to_dict(watching.watch_of(actor.workspace)), watching.webhook_names(actor.workspace)
    form = CheckpointForm(_submitted(request), initial=initial, runtimes=runtimes)
    if form.is_valid():
        watching.send_checkpoints_to(actor, **form.cleaned_data)
        messages.success(request, "Saved. A checkpoint is being made now.")
        return redirect("settings-keys")
    listed = Key.objects.filter(scope__in=("", actor.workspace_id)).defer("wrapped").order_by("purpose", "-generation")
    return _form_page(request, "keys", form, keys=listed)


def _submitted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def _form_page(request: HttpRequest, name: str, form: Form, **context: object) -> HttpResponse:
    return render(
        request, f"evidence/settings/{name}.html", {"form": form, **context}, status=422 if form.errors else 200
    )
