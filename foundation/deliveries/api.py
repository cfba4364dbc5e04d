from typing import Any

from django.http import HttpResponse
from rest_framework.request import Request

from foundation.core import jsontext, wakeups
from foundation.core.api import ApiView, list_of, operation, reply
from foundation.deliveries import services
from foundation.deliveries.models import Delivery
from foundation.deliveries.schemas import Acknowledged, Acknowledgement, CollectedResume, ResumesQuery
from foundation.deliveries.services.queueing import COLLECTOR_KEY


class Resumes(ApiView):
    # A GET leases the resumes that it returns, so it is more than a read.
    read_scope = "approvals"
    # HEAD would take resumes and show none.
    http_method_names = ["get"]  # noqa: RUF012

    @operation(
        "collect_resumes",
        "Take this agent's resumes from its poll runtimes",
        query=ResumesQuery,
        replies={200: list_of(CollectedResume)},
        refusals=("agents_only", "not_a_poll_runtime"),
    )
    def get(self, request: Request) -> HttpResponse:
        query = self.query(ResumesQuery)
        taken = services.collect(self.actor, limit=query.limit, lease=query.lease, runtime_name=query.runtime)
        response = reply({"results": [_present(delivery) for delivery in taken], "next": None})
        response["Cache-Control"] = "no-store"
        if query.wait and not taken:
            wakeups.park(response, COLLECTOR_KEY + self.actor.agent.id, query.wait)
        return response


class Acknowledge(ApiView):
    write_scope = "approvals"

    @operation(
        "acknowledge_resume",
        "Say that a resume was acted on, or why it was not",
        body=Acknowledgement,
        replies={200: Acknowledged},
        refusals=("agents_only",),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        delivery = services.acknowledge(self.actor, id, self.body(Acknowledgement).error)
        return reply({"id": delivery.id, "state": delivery.state})


def _present(delivery: Delivery) -> dict[str, Any]:
    event = jsontext.loads_trusted(delivery.payload)
    return {"id": delivery.id, **event, "attempt": delivery.attempts, "lease_until": delivery.due_at}
