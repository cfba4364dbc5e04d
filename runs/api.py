from itertools import accumulate
from typing import Any, cast

from django.http import HttpResponse
from pydantic import Field
from rest_framework.request import Request

from foundation.accounts.authentication import require_scope
from foundation.accounts.models import Token
from foundation.audit.services import record_read
from foundation.core.api import PAGE_BYTES, ApiView, PageQuery, list_of, operation, paginate, reply
from foundation.core.durations import format_duration
from foundation.core.encryption import keyed_hash
from foundation.core.errors import Invalid, NotFound
from foundation.core.schemas import Name
from policies.selectors import policy_in_force
from runs import schemas, services
from runs.models import Schedule
from runs.rules.figures import totals_of
from runs.rules.traces import HIDDEN
from runs.selectors import visible_run
from runs.selectors.history import source_names
from runs.selectors.presenting import figures_with_children, present_event, present_run
from runs.selectors.results import size_elsewhere
from runs.selectors.search import search_runs, stopped_early
from runs.services.events import store_batch
from runs.services.indexing import catch_up_search
from runs.services.schedules import declare_schedule, own_agent, withdraw_schedule

MAX_BATCH = 64 * 2**20


class RunQuery(PageQuery):
    q: Name | None = Field(None, description="Words of the title, messages, arguments or results, or a whole id.")
    key: Name | None = None
    verdict: schemas.VerdictName | None = None
    agent: Name | None = Field(None, description="An agent's name.")
    parent: Name | None = Field(None, description="A run's id.")
    correlation_id: Name | None = None
    trigger_kind: Name | None = None
    trigger_id: Name | None = None


class _RunView(ApiView):
    write_scope = "runs"

    def reply_with(self, run_id: str, status: int = 200, **pinned: Any) -> HttpResponse:
        run = services.look_at(self.actor, run_id)
        with_children = totals_of(figures_with_children(run))
        if self.actor.agent:
            pinned["secret_salt"] = keyed_hash(run.workspace_id, "secret-salt")
        if run.agent_id == self.actor.id:
            pinned["call_salt"] = keyed_hash(run.workspace_id, f"call-salt:{run.agent_id}:{run.key}")
        return reply({**present_run(run), "totals_with_children": with_children, **pinned}, status)


class Runs(_RunView):
    @operation("list_runs", "List runs, newest first", replies={200: list_of(schemas.RunReply)}, query=RunQuery)
    def get(self, request: Request) -> HttpResponse:
        query = self.query(RunQuery)
        services.catch_up(self.actor.workspace)
        warning = query.q and catch_up_search(self.actor.workspace_id)
        search = search_runs(self.actor, text=query.q, **query.model_dump(exclude={"limit", "cursor", "q"}))
        runs, edge = search.runs, None if query.cursor else search.end_of_first_stretch("-pk")
        response = paginate(
            self, runs, query, lambda run: present_run(services.current(run)), last=edge.id if edge else ""
        )
        if edge:
            warning = f"{warning or ''} {stopped_early()} Follow `next` for the rest.".strip()
        if warning:
            response["Secondkey-Warning"] = warning
        return response

    @operation(
        "create_run",
        "Create a run, or fill in a known one",
        body=schemas.NewRun,
        replies={200: schemas.RunReply, 201: schemas.RunReply},
        refusals=["agent_required", "parent_conflict", "contract_closed"],
    )
    def post(self, request: Request) -> HttpResponse:
        run, created = services.create_run(self.actor, self.body(schemas.NewRun))
        reads = [tool.name for tool in policy_in_force(self.actor).tools.values() if tool.effect == "read"]
        return self.reply_with(run.id, 201 if created else 200, created=created, read_tools=reads)


class OneRun(_RunView):
    @operation("get_run", "Read a run with its verdict", replies={200: schemas.RunReply})
    def get(self, request: Request, id: str) -> HttpResponse:
        response = self.reply_with(id)
        record_read(self.actor, "run", id)
        return response


class Assign(_RunView):
    @operation(
        "assign_run",
        "Hand a run to a worker",
        body=schemas.Assignment,
        replies={200: schemas.RunReply},
        refusals=["run_stopped"],
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        run = services.assign(self.actor, id, self.body(schemas.Assignment).worker)
        # The epoch that this worker was given, even if another has taken the run since.
        return self.reply_with(run.id, epoch=run.epoch, worker=run.worker)


class Contract(_RunView):
    @operation(
        "add_to_contract",
        "Add to a run's contract, as an operator",
        body=schemas.ContractShape,
        replies={200: schemas.RunReply},
        refusals=["contract_closed"],
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        services.add_to_contract(self.actor, id, self.body(schemas.ContractShape))
        return self.reply_with(id)


class Cancel(_RunView):
    @operation(
        "cancel_run", "Cancel a run and its children", body=schemas.RunCancellation, replies={200: schemas.RunReply}
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return self.reply_with(services.cancel_run(self.actor, id, self.body(schemas.RunCancellation).reason).id)


class Events(ApiView):
    write_scope = "runs"
    max_body = MAX_BATCH

    @operation(
        "list_events", "List a run's events as they arrived", replies={200: list_of(schemas.RunEvent)}, query=PageQuery
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        run, page = visible_run(self.actor, id), self.query(PageQuery)
        if page.cursor and not (page.cursor.isascii() and page.cursor.isdigit() and len(page.cursor) < 19):
            raise Invalid("This is not a cursor that the server gave out.", pointer="/cursor")
        if not page.cursor:
            record_read(self.actor, "run", id)
        events = run.events.exclude(type=HIDDEN)
        names = source_names(run.events.values_list("source", flat=True).distinct())
        coming = events.filter(pk__gt=page.cursor or 0).order_by("pk").only("run", "data")[: page.limit]
        sizes = enumerate(accumulate(map(size_elsewhere, coming)), 1)
        page = page.model_copy(update={"limit": next((n for n, size in sizes if size > PAGE_BYTES), page.limit)})
        return paginate(self, events, page, lambda event: present_event(event, names), order="pk")

    @operation(
        "add_events",
        "Add events to a run, all or none",
        body=schemas.EventBatch,
        replies={200: schemas.EventsStored},
        refusals=["agent_required", "verifier_only", "not_the_holder"],
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        batch = self.body(schemas.EventBatch)
        if batch.reports():
            require_scope(cast("Token", request.user), "approvals")
        stored = store_batch(self.actor, id, batch)
        return reply({"stored": stored, "skipped": len(batch.events) - stored})


class OwnSchedule(ApiView):
    write_scope = "runs"

    @operation("get_schedule", "Read this agent's schedule", replies={200: schemas.ScheduleReply})
    def get(self, request: Request) -> HttpResponse:
        schedule = Schedule.objects.filter(agent=own_agent(self.actor)).first()
        if schedule is None:
            raise NotFound("This agent has declared no schedule.")
        return reply(_present_schedule(schedule))

    @operation(
        "declare_schedule", "Say when this agent runs", body=schemas.ScheduleShape, replies={200: schemas.ScheduleReply}
    )
    def put(self, request: Request) -> HttpResponse:
        return reply(_present_schedule(declare_schedule(self.actor, self.body(schemas.ScheduleShape))))

    @operation("withdraw_schedule", "Stop watching this agent's schedule", replies={204: None})
    def delete(self, request: Request) -> HttpResponse:
        withdraw_schedule(self.actor, own_agent(self.actor).id)
        return HttpResponse(status=204)


def _present_schedule(schedule: Schedule) -> dict[str, Any]:
    grace = format_duration(schedule.grace)
    return {"cron": schedule.cron, "time_zone": schedule.time_zone, "grace": grace, "next_at": schedule.next_at}
