from django.http import HttpRequest, HttpResponse
from django.shortcuts import render

from accounts.access import page
from accounts.actors import Actor
from runs.models import Run
from runs.selectors import visible_run
from runs.services import current


@page(of=Run)
def show(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    return render(request, "oversight/run.html", {"run": current(visible_run(actor, id))})
