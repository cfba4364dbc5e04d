import hashlib
import json
import threading
import time

from django.db import connection, transaction
from django.http import HttpRequest, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt

from benchmarks.site.models import Entry, Event, Key, Request
from secondkey.urls import urlpatterns as product


def _digest(authorization: str) -> str:
    return hashlib.sha256(authorization.encode()).hexdigest()


def install(token: str) -> None:
    with connection.schema_editor() as editor:
        for model in (Key, Request, Entry, Event):
            editor.create_model(model)
    Key.objects.create(digest=_digest(f"Bearer {token}"))


@csrf_exempt
def bare_create(request: HttpRequest) -> JsonResponse:
    """The baseline: look up a key and insert three rows."""
    key = Key.objects.get(digest=_digest(request.headers["Authorization"]))
    action = json.loads(request.body)["action"]
    with transaction.atomic():
        made = Request.objects.create(key=key, tool=action["tool"], arguments=action["arguments"])
        Entry.objects.create(request=made, kind="audit")
        Entry.objects.create(request=made, kind="outbox")
    return JsonResponse({"id": made.pk}, status=201)


@csrf_exempt
def bare_events(request: HttpRequest, run: str) -> JsonResponse:
    events = json.loads(request.body)["events"]
    Event.objects.bulk_create(Event(run=run, event_id=one["id"], type=one["type"], data=one) for one in events)
    return JsonResponse({"stored": len(events)})


def request_cpu(request: HttpRequest) -> JsonResponse:
    """The CPU time of the threads that serve requests, without that of the background work in the same process."""
    threads = [thread for thread in threading.enumerate() if thread.name.startswith(("web", "uvicorn"))]
    return JsonResponse({"seconds": sum(time.clock_gettime(time.pthread_getcpuclockid(t.ident or 0)) for t in threads)})


# First, so that the baseline does not pay for a search through Secondkey's routes.
urlpatterns = [
    path("api/v1/bare/create", bare_create),
    path("api/v1/bare/events/<str:run>", bare_events),
    path("api/v1/bare/cpu", request_cpu),
    *product,
]
