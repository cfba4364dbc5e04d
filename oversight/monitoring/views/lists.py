"""The Runs and Needs attention pages."""

import re
from typing import Any
from urllib.parse import urlencode

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from foundation.accounts.access import page
from foundation.accounts.actors import Actor
from foundation.core.errors import Invalid, NotFound
from oversight.monitoring.forms import PeriodFilter, RunFilter
from oversight.monitoring.selectors.attention import needs_attention
from oversight.monitoring.selectors.overview import caveat_of, runs_behind
from runs.models import Run, Schedule
from runs.rules.measures import MEASURES
from runs.rules.verdicts import VERDICTS
from runs.selectors.search import Search, search_runs, stopped_early
from runs.selectors.tallies import of_all_time, tallies_for
from runs.services import catch_up
from runs.services.indexing import catch_up_search

PAGE = 50
_CURSOR = re.compile(r"([0-9]{1,3})\.(run_[0-9a-f]{32})")


@page()
@require_safe
def runs(request: HttpRequest, actor: Actor) -> HttpResponse:
    catch_up(actor.workspace)
    form = RunFilter(actor, request.GET)
    given = form.cleaned_data if form.is_valid() else None
    found: list[Run] = []
    edge, warning = None, ""
    if given:
        warning = given["q"] and catch_up_search(actor.workspace_id)
        filters = {"verdict": given["verdict"], "agent": given["agent"], "trigger_kind": given["trigger"]}
        by_urgency = not given["order"] and not given["verdict"]
        try:
            search = search_runs(actor, text=given["q"], **filters)
        except Invalid as refusal:
            form.add_error("q", refusal.detail)
        else:
            after = request.GET.get("after", "")
            found, edge = (_page_of(search.runs, after, by_urgency), None) if after else _first_page(search, by_urgency)
    last = found[PAGE - 1] if len(found) > PAGE else edge
    following = f"{last.urgency}.{last.id}" if last else ""
    context = {
        "form": form,
        "runs": found[:PAGE],
        "warning": warning,
        "stopped_early": stopped_early() if edge else "",
        "may_import": actor.has("operator"),
        "filtered": any(request.GET.get(name) for name in ("q", "verdict", "agent", "trigger", "after")),
        "counts": _counts(actor, given) if given and actor.has("operator", "auditor") else [],
        **_links(request, "after", following),
    }
    return render(request, "oversight/monitoring/runs.html", context)


@page("operator", "auditor")
@require_safe
def behind_measure(request: HttpRequest, actor: Actor, name: str) -> HttpResponse:
    if name not in MEASURES:
        raise NotFound
    form, skip = PeriodFilter(actor, request.GET), request.GET.get("skip", "0")
    if not re.fullmatch("[0-9]{1,6}", skip):
        raise Invalid("This link to a page of runs is damaged.")
    found = runs_behind(actor, MEASURES[name], int(skip), PAGE + 1, **form.cleaned_data) if form.is_valid() else []
    links = _links(request, "skip", str(int(skip) + PAGE) if len(found) > PAGE else "")
    context = {"form": form, "measure": MEASURES[name], "runs": found[:PAGE], **links}
    context["caveat"] = caveat_of(actor, MEASURES[name], {})
    return render(request, "oversight/monitoring/measure.html", context)


@page("operator", "auditor")
@require_safe
def attention(request: HttpRequest, actor: Actor) -> HttpResponse:
    catch_up(actor.workspace)
    sections = needs_attention(actor)
    context = {
        **sections,
        "all_clear": not actor.workspace.restore_hold and not any(section.rows for section in sections.values()),
        "schedules": Schedule.objects.filter(agent__workspace=actor.workspace)
        .select_related("agent")
        .order_by("next_at"),
        "may_act": actor.has("operator"),
    }
    return render(request, "oversight/monitoring/attention.html", context)


def _order(by_urgency: bool) -> tuple[str, ...]:
    return ("-urgency", "-pk") if by_urgency else ("-pk",)


def _first_page(search: Search, by_urgency: bool) -> tuple[list[Run], Run | None]:
    """With the last run that was searched, if the page is not full and others come after that run."""
    ordered, edge = search.runs.order_by(*_order(by_urgency)), search.end_of_first_stretch(*_order(by_urgency))
    if edge is None:
        return list(ordered[: PAGE + 1]), None
    found, rest = [], ordered.filter(pk__gte=edge.id)
    if by_urgency:
        found, rest = list(ordered.filter(urgency__gt=edge.urgency)[: PAGE + 1]), rest.filter(urgency=edge.urgency)
    found += rest[: PAGE + 1 - len(found)]
    return found, None if len(found) > PAGE else edge


def _page_of(found: QuerySet[Run], cursor: str, by_urgency: bool) -> list[Run]:
    ordered = found.order_by(*_order(by_urgency))
    if not (after := _CURSOR.fullmatch(cursor)):
        raise Invalid("This link to a page of runs is damaged.")
    if not by_urgency:
        return list(ordered.filter(pk__lt=after[2])[: PAGE + 1])
    # Two ranges of the index, where one query with OR would walk it from the top.
    rest, calmer = ordered.filter(urgency=int(after[1]), pk__lt=after[2]), ordered.filter(urgency__lt=int(after[1]))
    return [*rest[: PAGE + 1], *calmer[: PAGE + 1]][: PAGE + 1]


def _counts(actor: Actor, given: dict[str, str]) -> list[dict[str, Any]]:
    if given.get("q") or given["trigger"]:  # the counts are of all runs, and would be read as those of the matches
        return []
    ever = of_all_time(tallies_for(actor, given["agent"]))
    notes = {"verified_complete": f" ({ever['self_checked']:,} self-checked)"} if "self_checked" in ever else {}
    kept = {name: given[name] for name in ("agent", "order") if given[name]}
    return [
        {
            "label": verdict.label + notes.get(verdict.name, ""),
            "tone": verdict.tone,
            "count": ever[key],
            "url": f"?{urlencode({**kept, 'verdict': verdict.name})}",
            "current": verdict.name == given["verdict"],
        }
        for verdict in VERDICTS.values()
        if (key := f"verdict:{verdict.name}") in ever
    ]


def _links(request: HttpRequest, name: str, following: str) -> dict[str, str]:
    query = request.GET.copy()
    first_url = f"{request.path}?{query.urlencode()}" if query.pop(name, None) else ""
    query[name] = following
    return {"first_url": first_url, "next_url": f"?{query.urlencode()}" if following else ""}
