from http import HTTPStatus
from typing import Any
from urllib.parse import urlencode

from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from approvals.models import Approval
from approvals.rules.states import Status
from approvals.selectors import inbox as lists
from approvals.selectors.findings import failed_check_names
from approvals.selectors.progress import current_phase
from approvals.selectors.standing import visible_standing
from approvals.selectors.taking import holder_of
from approvals.services import catch_up_workspace
from approvals.views.live import Live
from approvals.views.unchanged import ListWatch, still_reads
from foundation.accounts.access import page
from foundation.accounts.actors import Actor
from foundation.accounts.first_steps import gate_example
from foundation.core.errors import Invalid
from runs.selectors.search import find_runs

_TABS = {"mine": "To decide", "asked": "Asked for me", "all": "All", "decided": "Decided"}
_POLL_SECONDS = 5


@require_safe
@page()
def inbox(request: HttpRequest, actor: Actor) -> HttpResponse:
    query = _query(request)
    catch_up_workspace(actor.workspace)
    tabs = [{"label": label, "url": _url(tab=tab), "current": tab == query["tab"]} for tab, label in _TABS.items()]
    statuses = [
        {
            "label": status.capitalize() or "Any",
            "url": _url(tab="all", status=status),
            "current": status == query["status"],
        }
        for status in ("", *Status)
    ]
    context = {
        "tabs": tabs,
        "statuses": statuses if query["tab"] == "all" else None,
        "live": _live(actor, query, _listing(actor, **query)),
        "standing_count": visible_standing(actor, timezone.now()).count(),
        "in_doubt": actor.has("operator") and find_runs(actor, verdict="uncertain_effect").exists(),
    }
    return render(request, "approvals/inbox.html", context)


@require_safe
@never_cache
def inbox_list(request: HttpRequest) -> HttpResponseBase:
    return HttpResponse(status=HTTPStatus.NO_CONTENT) if still_reads(request) else _drawn_list(request)


@page()
def _drawn_list(request: HttpRequest, actor: Actor) -> HttpResponse:
    query, watch = _query(request), ListWatch(request, actor)
    catch_up_workspace(actor.workspace)
    listing = _listing(actor, **query)
    live = _live(actor, query, listing)
    watch.remember(live.version, listing.approvals)
    return live.answer(request)


@require_safe
@page(of=Approval)
def inbox_of(request: HttpRequest, actor: Actor, id: str) -> HttpResponse:
    """For a mail about several requests: the Inbox of their workspace, whichever one the reader last had open."""
    return redirect(_url(**_query(request)))


def _query(request: HttpRequest) -> dict[str, str]:
    query = {name: request.GET.get(name, "") for name in ("tab", "status", "after")}
    query["tab"] = query["tab"] or "mine"
    if query["tab"] not in _TABS or query["status"] not in ("", *Status):
        raise Invalid("The Inbox has no such tab or status.")
    return query


def _live(actor: Actor, query: dict[str, str], listing: lists.Listing) -> Live:
    queue = query["tab"] == "mine"
    groups = listing.by_run if queue else [listing.approvals] if listing.approvals else []
    failed = failed_check_names([one.id for one in listing.approvals])
    context: dict[str, Any] = {
        **query,
        "actor": actor,
        "listing": listing,
        "queue": queue,
        "flagged": lists.flagged_to(actor) if queue else (),
        "groups": [
            (
                _together_url(group),
                [
                    (
                        one,
                        current_phase(actor, one),
                        failed.get(one.id),
                        holder_of(one, actor.workspace, timezone.now()),
                    )
                    for one in group
                ],
            )
            for group in groups
        ],
        "together_url": _together_url([one for group in groups for one in group]),
        "next_url": listing.cursor and _url(**query | {"after": listing.cursor}),
        "first_url": query["after"] and _url(**query | {"after": ""}),
    }
    if not groups:
        context |= _why_empty(actor)
    return Live.of("approvals/_inbox_list.html", context, reverse("inbox-list"), query, _POLL_SECONDS)


def _listing(actor: Actor, tab: str, status: str, after: str) -> lists.Listing:
    if tab == "all":
        return lists.all_visible(actor, after, status)
    return {"mine": lists.to_decide, "asked": lists.asked_for, "decided": lists.decided_by}[tab](actor, after)


def _why_empty(actor: Actor) -> dict[str, Any]:
    return {
        "caller": lists.last_caller(actor),
        "first_use": not lists.has_any_request(actor),
        "snippet": gate_example(),
    }


def _together_url(approvals: list[Approval]) -> str:
    ids = [("id", approval.id) for approval in approvals]
    return f"{reverse('review-together')}?{urlencode(ids)}" if len(ids) > 1 else ""


def _url(**query: str) -> str:
    given = urlencode({name: value for name, value in query.items() if value and (name, value) != ("tab", "mine")})
    return reverse("inbox") + (given and f"?{given}")
