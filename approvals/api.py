"""The `/approvals` routes."""

from typing import Any, cast

from django.db.models import Q
from django.http import HttpResponse
from django.utils import timezone
from rest_framework.request import Request

from approvals import schemas, services
from approvals.models import Approval, Comment
from approvals.rules.states import Effect, Status
from approvals.rules.waiting import still_waits
from approvals.schemas import outputs, read_exactly
from approvals.selectors import present, present_effect, visible_approval, visible_approvals
from approvals.selectors.cases import WITH_DECISIONS
from approvals.selectors.standing import not_yet_ended
from approvals.selectors.visibility import RELATED
from approvals.services import standing
from approvals.services.lifecycle import effect_key
from approvals.services.timers import next_timer
from foundation.accounts.models import Token
from foundation.audit.services import record_read
from foundation.core.api import ApiView, PageQuery, list_of, operation, paginate, reply
from foundation.core.errors import Invalid, Refusal
from foundation.core.problems import problem_body
from foundation.core.schemas import parse
from foundation.core.wakeups import park
from runs.models import Run

_ANSWER = {200: outputs.Approval}
_CLAIM_REFUSALS = (
    "fingerprint_mismatch", "already_done", "restore_hold", "in_progress", "effect_unknown", "not_approved",
    "agent_paused", "stale_epoch", "lapsed", "stale_state", "authority_revoked",
)  # fmt: skip


class _View(ApiView):
    write_scope = "approvals"

    def shown(self, approval: Approval) -> dict[str, Any]:
        return present(approval, for_agent=self.actor.kind == "agent")

    def proposed(self, outcome: services.Proposed | Refusal) -> dict[str, Any]:
        if isinstance(outcome, Refusal):
            return problem_body(outcome)
        shown = self.shown(outcome.approval)
        if isinstance(outcome.claim, Refusal):
            shown["claim_error"] = {
                **problem_body(outcome.claim),
                "effect": present_effect(outcome.approval, for_agent=True),
            }
        elif outcome.claim:
            shown["claim"] = outcome.claim.as_json()
        return shown


class Approvals(_View):
    repeatable = True

    @operation(
        "propose",
        "Propose an action or a plan",
        body=schemas.Proposal,
        replies={201: outputs.Proposed, 200: outputs.Proposed},
        refusals=("call_conflict", "stale_epoch"),
    )
    def post(self, request: Request) -> HttpResponse:
        outcome = services.propose(self.actor, read_exactly(schemas.Proposal, self.json(exact=True)))
        return reply(self.proposed(outcome), 201 if outcome.is_new else 200)

    @operation(
        "listApprovals",
        "List requests, newest first",
        query=schemas.ApprovalQuery,
        replies={200: list_of(outputs.Approval)},
    )
    def get(self, request: Request) -> HttpResponse:
        query = self.query(schemas.ApprovalQuery)
        services.catch_up_workspace(self.actor.workspace)
        wanted = {"status": query.status, "call_id": query.call_id, "effect_state": query.effect}
        wanted["call_id__startswith"] = query.call_id_prefix
        approvals = visible_approvals(self.actor).filter(**{name: value for name, value in wanted.items() if value})
        if query.open:
            unclaimed = Q(status=Status.APPROVED, effect_state=Effect.NONE, steps__isnull=True)
            approvals = approvals.filter(Q(status=Status.PENDING) | unclaimed)
        if query.standing:
            standing.sweep(self.actor.workspace_id)
            approvals &= not_yet_ended(self.actor.workspace_id, timezone.now())
        if query.run:
            runs = Run.objects.filter(Q(key=query.run) | Q(pk=query.run), workspace_id=self.actor.workspace_id)
            approvals = approvals.filter(run__in=runs)
        return paginate(self, approvals.select_related(*RELATED).prefetch_related(WITH_DECISIONS), query, self.shown)


class Batches(_View):
    repeatable = True

    @operation("proposeBatch", "Propose up to 100 actions", body=schemas.Batch, replies={200: outputs.BatchResults})
    def post(self, request: Request) -> HttpResponse:
        items = parse(schemas.Batch, self.json(exact=True)).proposals
        parsed = [_proposal_or_refusal(item, f"/proposals/{index}") for index, item in enumerate(items)]
        outcomes = iter(services.propose_many(self.actor, [one for one in parsed if not isinstance(one, Invalid)]))
        return reply(
            {"results": [self.proposed(one if isinstance(one, Invalid) else next(outcomes)) for one in parsed]}
        )


class OneApproval(_View):
    patient = True

    @operation("getApproval", "Read a request, or wait for it", query=schemas.WaitQuery, replies=_ANSWER)
    def get(self, request: Request, id: str) -> HttpResponse:
        query = self.query(schemas.WaitQuery)
        approval = services.look_at(self.actor, id)
        response = reply(self.shown(approval))
        if not (query.wait and still_waits(query.until, approval.status, approval.effect_state)):
            record_read(self.actor, "approval", approval.id)
            return response
        if query.until == "effect":
            return park(response, effect_key(id), query.wait)
        # Every change to a pending request is announced, but a timer, or a token that expires, needs someone to look.
        moments = filter(None, (next_timer(approval), cast("Token", request.user).expires_at))
        true_for = (min(moments) - timezone.now()).total_seconds()
        # Nor is it announced when a person may no longer see a request, so each of their waits starts afresh.
        return park(response, id, query.wait, true_for=true_for if self.actor.agent else min(true_for, query.wait))


class Decisions(_View):
    repeatable = True
    write_scope = "decide"

    @operation(
        "decide",
        "Approve, deny, send back or edit",
        body=schemas.DecisionInput,
        replies=_ANSWER,
        refusals=("not_a_reviewer", "duty_conflict", "step_up_required", "stale_revision", "not_pending"),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        given = read_exactly(schemas.DecisionInput, self.json(exact=True))
        return reply(self.shown(services.decide(self.actor, id, given)))


class Withdrawals(_View):
    write_scope = "decide"

    @operation(
        "withdraw",
        "Take your approval back before the claim",
        body=schemas.Withdrawal,
        replies=_ANSWER,
        refusals=("not_an_approver", "already_claimed", "nothing_to_withdraw"),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.withdraw(self.actor, id, self.body(schemas.Withdrawal).reason or "")))


class Revocations(_View):
    write_scope = "decide"

    @operation("revokeStanding", "End a standing approval", replies=_ANSWER, refusals=("not_standing",))
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.revoke_standing(self.actor, id)))


class Claims(_View):
    repeatable = True

    @operation(
        "claim",
        "Claim an action just before running it",
        body=schemas.ClaimInput,
        replies={200: outputs.Claimed},
        refusals=_CLAIM_REFUSALS,
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        grant = services.claim(self.actor, id, read_exactly(schemas.ClaimInput, self.json(exact=True)))
        return reply({**grant.as_json(), "approval": self.shown(grant.approval)})


class Effects(_View):
    @operation(
        "reportEffect",
        "Report what happened, or renew the lease",
        body=schemas.EffectReport,
        replies=_ANSWER,
        refusals=("not_the_holder",),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.report(self.actor, id, self.body(schemas.EffectReport))))


class Reconciliations(_View):
    @operation(
        "reconcile",
        "Settle an unknown outcome",
        body=schemas.Reconciliation,
        replies=_ANSWER,
        refusals=("not_unknown",),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.reconcile(self.actor, id, self.body(schemas.Reconciliation))))


class Reopenings(_View):
    repeatable = True

    @operation("reopen", "Ask again", body=schemas.Reopening, replies=_ANSWER, refusals=("not_reopenable",))
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.reopen(self.actor, id, self.body(schemas.Reopening))))


class Cancellations(_View):
    @operation(
        "cancelApproval", "Cancel a request", body=schemas.Cancellation, replies=_ANSWER, refusals=("already_claimed",)
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.cancel(self.actor, id, self.body(schemas.Cancellation).reason or "")))


class Redeliveries(_View):
    @operation("redeliver", "Send the resume again", replies=_ANSWER, refusals=("nothing_to_deliver",))
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.redeliver(self.actor, id)))


class Reroutings(_View):
    @operation(
        "reroute",
        "Open a stage that lacks people to another group",
        body=schemas.Rerouting,
        replies=_ANSWER,
        refusals=("not_pending", "not_short_handed"),
    )
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(self.shown(services.reroute(self.actor, id, self.body(schemas.Rerouting))))


class Comments(_View):
    @operation(
        "listComments",
        "List a request's comments, oldest first",
        query=PageQuery,
        replies={200: list_of(outputs.Comment)},
    )
    def get(self, request: Request, id: str) -> HttpResponse:
        comments = visible_approval(self.actor, id).comments.select_related("person")
        # People talk among themselves here. What the agent should hear goes in a decision's reason.
        shown = comments if self.actor.kind == "person" else comments.none()
        return paginate(self, shown, self.query(PageQuery), _comment, order="pk")

    @operation("comment", "Comment on a request", body=schemas.CommentInput, replies={201: outputs.Comment})
    def post(self, request: Request, id: str) -> HttpResponse:
        return reply(_comment(services.comment(self.actor, id, self.body(schemas.CommentInput))), 201)


def _proposal_or_refusal(item: Any, at: str) -> schemas.Proposal | Invalid:
    try:
        return read_exactly(schemas.Proposal, item, at=at)
    except Invalid as refusal:
        return refusal


def _comment(comment: Comment) -> dict[str, Any]:
    return {"id": comment.id, "by": comment.person.email, "text": comment.text, "at": comment.at}
