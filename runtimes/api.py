from django.http import HttpResponse
from rest_framework.request import Request

from core.api import ApiView, operation, reply
from runtimes.executions import attach_workflow
from runtimes.schemas import Attached, Attachment


class Executions(ApiView):
    @operation(
        "attach_workflow",
        "Have a Temporal workflow's history read into a run",
        body=Attachment,
        replies={200: Attached},
        refusals=("agents_only", "not_a_temporal_runtime"),
    )
    def post(self, request: Request) -> HttpResponse:
        run = attach_workflow(self.actor, self.body(Attachment))
        return reply({"run_id": run.id, "epoch": run.epoch})
