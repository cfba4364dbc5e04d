from collections.abc import Callable
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.http import require_safe

from foundation.accounts.access import page
from foundation.accounts.actors import Actor
from oversight.monitoring.forms import PeriodFilter
from oversight.monitoring.models import Alert
from oversight.monitoring.selectors.overview import Period, costs, panels, tabs_of
from runs.models import Recount
from runs.services import catch_up


@page("operator", "auditor")
@require_safe
def measures(request: HttpRequest, actor: Actor) -> HttpResponse:
    def read(period: Period) -> dict[str, Any]:
        shown = panels(actor, period)
        # An alert on approval age fires while requests only wait, which adds nothing to the period's figures.
        return {"panels": shown, "alarmed": any(alert.firing_since for panel in shown for alert in panel.alerts)}

    return _show(request, actor, "oversight/monitoring/overview.html", read)


@page("operator", "auditor")
@require_safe
def cost(request: HttpRequest, actor: Actor) -> HttpResponse:
    return _show(request, actor, "oversight/monitoring/cost.html", costs)


@page("operator", "auditor", of=Alert)
@require_safe
def of_alert(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    """Where an alert's mail leads, so that Overview opens in the alert's workspace."""
    alert = get_object_or_404(Alert, workspace=actor.workspace, pk=id)
    return redirect(reverse("overview-measures", query=request.GET, fragment=alert.measure_name))


def _show(request: HttpRequest, actor: Actor, template: str, read: Callable[[Period], dict[str, Any]]) -> HttpResponse:
    catch_up(actor.workspace)
    form = PeriodFilter(actor, request.GET)
    given = {name: value for name, value in form.cleaned_data.items() if value} if form.is_valid() else {}
    query, tabs = urlencode(given), tabs_of(request.path, given)
    context: dict[str, Any] = {"form": form, "query": query, "tabs": tabs, "agent": given.get("agent", "")}
    context["recounting"] = Recount.objects.filter(workspace=actor.workspace).exists()
    if given:
        period = Period(actor, **given)
        context |= {"period": period, **read(period)}
    return render(request, template, context)
