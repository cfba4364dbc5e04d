"""Settings pages: retention with legal holds and erasure, and checkpoints with keys."""

from django.contrib import messages
from django.forms.models import model_to_dict
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_http_methods

from foundation.accounts.access import page
from foundation.accounts.actors import Actor
from foundation.accounts.views.forms import form_page, posted
from foundation.accounts.views.once import acts_once
from foundation.core.errors import Invalid, NotFound
from foundation.core.models import Key
from oversight.compliance import erasure, holds, retention, watching
from oversight.compliance.forms import CheckpointForm, ErasureForm, HoldForm, RetentionForm
from oversight.compliance.models import Hold, Retention
from runs.models import Run

_RUNS_LISTED = 100
_show_or_submit = require_http_methods(["GET", "HEAD", "POST"])


@_show_or_submit
@page("admin")
def keeping(request: HttpRequest, actor: Actor) -> HttpResponse:
    current = retention.retention_of(actor.workspace)
    form = RetentionForm(posted(request), initial=model_to_dict(current))
    if form.is_valid():
        wanted = Retention(**form.cleaned_data)
        if retention.shortens(current, wanted) and "confirm" not in request.POST:
            context = {"form": form, "going": retention.would_erase(actor, wanted)}
            return render(request, "oversight/compliance/settings/shorten.html", context)
        retention.set_retention(actor, **form.cleaned_data)
        is_erasing = any(getattr(wanted, kind) for kind in retention.KINDS) and not actor.workspace.restore_hold
        messages.success(request, "Saved. Older content is erased within minutes." if is_erasing else "Saved.")
        return redirect("settings-retention")
    held = holds.holds_of(actor.workspace_id).select_related("run", "placed_by")
    return form_page(
        request,
        "oversight/compliance/settings/retention.html",
        form,
        retention=current,
        holds=held,
        paused=actor.workspace.restore_hold,
    )


@_show_or_submit
@page("admin")
@acts_once
def place_hold(request: HttpRequest, actor: Actor) -> HttpResponse:
    form = HoldForm(posted(request))
    if form.is_valid():
        kind, target = form.cleaned_data["kind"], form.cleaned_data["target"]
        try:
            holds.place_hold(actor, form.cleaned_data["reason"], **({} if kind == "workspace" else {kind: target}))
        except (Invalid, NotFound) as refusal:
            form.add_error("target", refusal.detail)
        else:
            messages.success(request, "The hold is in place.")
            return redirect("settings-retention")
    return form_page(request, "oversight/compliance/settings/hold.html", form)


@_show_or_submit
@page("admin", of=Hold)
def lift_hold(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    if request.method != "POST":
        hold = get_object_or_404(holds.holds_of(actor.workspace_id), pk=id)
        going = retention.would_erase(actor, retention.retention_of(actor.workspace), without_hold=id)
        return render(request, "oversight/compliance/settings/lift.html", {"hold": hold, "going": going})
    holds.lift_hold(actor, id)
    messages.success(request, "The hold is lifted.")
    return redirect("settings-retention")


@_show_or_submit
@page("admin")
def erase(request: HttpRequest, actor: Actor) -> HttpResponse:
    """The first POST only shows what would go. The subject stays out of the address, and so out of logs."""
    form, confirmed, preview = ErasureForm(posted(request)), "confirm" in request.POST, None
    if form.is_valid():
        act = erasure.erase_run if form.cleaned_data["kind"] == "run" else erasure.erase_subject
        try:
            preview = act(actor, form.cleaned_data["target"], dry_run=not confirmed)
        except (Invalid, NotFound) as refusal:
            form.add_error("target", refusal.detail)
    if preview and confirmed:
        level = messages.SUCCESS if preview.complete else messages.WARNING
        messages.add_message(request, level, " ".join(preview.sentences(done=True, with_ids=False)))
        return redirect("settings-retention")
    return form_page(
        request,
        "oversight/compliance/settings/erase.html",
        form,
        preview=preview,
        groups=preview and _listed(preview),
        sentences=preview and preview.sentences(done=False, with_ids=False),
    )


def _listed(preview: erasure.Erasure) -> list[tuple[str, list[Run], int]]:
    """Each heading with its first runs, and how many it has in all."""
    runs = Run.objects.select_related("agent").order_by("pk")
    groups = [(preview.runs, "Would be erased"), *preview.left]
    return [(heading, list(runs.filter(pk__in=ids[:_RUNS_LISTED])), len(ids)) for ids, heading in groups if ids]


@_show_or_submit
@page("admin")
def keys(request: HttpRequest, actor: Actor) -> HttpResponse:
    initial, runtimes = model_to_dict(watching.watch_of(actor.workspace)), watching.webhook_names(actor.workspace)
    form = CheckpointForm(posted(request), initial=initial, runtimes=runtimes)
    if form.is_valid():
        watching.send_checkpoints_to(actor, **form.cleaned_data)
        messages.success(request, "Saved. A checkpoint is being made now.")
        return redirect("settings-keys")
    listed = Key.objects.filter(scope__in=("", actor.workspace_id)).defer("wrapped").order_by("purpose", "-generation")
    return form_page(request, "oversight/compliance/settings/keys.html", form, keys=listed)
