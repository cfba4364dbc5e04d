"""An agent proposes. The same agent, run, call and action again find the same request."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from django.db.models import Q
from django.utils import timezone

from approvals.models import Approval, Decision, Tally
from approvals.rules.claims import epoch_is_current
from approvals.rules.grounds import failed_checks
from approvals.rules.states import HOLDS_FOR_THE_RUN, LIVE, TEMPORARY_DENIALS, DenialCode, Effect, Status
from approvals.schemas import Proposal
from approvals.selectors.visibility import as_lines, load_approval
from approvals.services import (
    circumstances,
    closing,
    grounding,
    journal,
    judging,
    lifecycle,
    plans,
    resumes,
    standing,
    timers,
)
from approvals.services.attached_claims import Proposed, with_claims
from approvals.services.counting import Counts
from approvals.services.inquiring import FactsNeededError, Inquiry
from approvals.services.judging import Ruling
from approvals.services.preparing import Candidate, place, prepare
from approvals.services.sampling import Sampler
from foundation.accounts.actors import Actor
from foundation.accounts.models import Agent
from foundation.audit.services import record
from foundation.core import postponing
from foundation.core.encryption import encrypt
from foundation.core.errors import Conflict, Forbidden, Invalid, Refusal
from foundation.core.transactions import write
from foundation.deliveries.selectors import runtime_named
from policies.rules import Policy
from policies.selectors import policy_in_force
from policies.services.publishing import hold_policy
from runs.models import Run
from runs.selectors.access import run_worked_in
from runs.services import lock_run


class _PolicyChangedError(Exception):
    """A policy was published while the proposals waited for their run's lock."""


class _NothingToKeepError(Exception):
    """Rolls back a run that was created only for proposals that were then refused."""


def propose(actor: Actor, proposal: Proposal) -> Proposed:
    outcome = propose_many(actor, [proposal])[0]
    if isinstance(outcome, Refusal):
        raise outcome
    return outcome


def propose_many(actor: Actor, proposals: Sequence[Proposal]) -> list[Proposed | Refusal]:
    """Each is answered by itself, in order. Those of one run share a transaction."""
    if actor.agent is None:
        raise Forbidden("forbidden", "Only an agent's token proposes actions.")
    by_run: dict[str, list[Proposal]] = defaultdict(list)
    for proposal in proposals:
        by_run[proposal.run].append(proposal)
    # While facts are awaited, the server may run this again from the top. What has been answered stays answered.
    answers: dict[str, list[Proposed | Refusal]] = postponing.kept("answers", dict)
    inquiry = Inquiry.of(actor)
    while unanswered := [run for run in by_run if run not in answers]:
        inquiry.settle()
        for run in unanswered:
            with suppress(FactsNeededError, _PolicyChangedError):
                answers[run] = _propose_in_run(actor, actor.agent, by_run[run], inquiry)
    outcomes = {run: iter(answered) for run, answered in answers.items()}
    return [next(outcomes[proposal.run]) for proposal in proposals]


def _propose_in_run(
    actor: Actor, agent: Agent, proposals: list[Proposal], inquiry: Inquiry
) -> list[Proposed | Refusal]:
    # Whatever is slow belongs in this first half, where no lock is held.
    policy = policy_in_force(actor)
    prepared: list[Candidate | Refusal] = []
    for proposal in proposals:
        try:
            prepared.append(prepare(actor, agent, policy, proposal).informed(policy, inquiry))
        except Refusal as refusal:
            prepared.append(refusal)
    candidates = [one for one in prepared if isinstance(one, Candidate)]
    if lacking := _likely_to_be_judged(actor, agent, [one for one in candidates if one.lacks_facts]):
        inquiry.require(policy, [step for candidate in lacking for step in candidate.steps])

    try:
        with write():
            run = lock_run(actor, proposals[0].run)
            if hold_policy(actor).version != policy.version:
                raise _PolicyChangedError
            batch = _Batch(actor, agent, policy, run, candidates, inquiry)
            outcomes = [batch.answer(one) if isinstance(one, Candidate) else one for one in prepared]
            if not batch.audited_a_refusal and all(isinstance(outcome, Refusal) for outcome in outcomes):
                raise _NothingToKeepError
            # A request that is claimed before it is inserted needs no update afterwards.
            claim_first = len(proposals) == 1 and batch.is_plainly_allowed()
            if not claim_first:
                batch.store()
            if any(proposal.claim for proposal in proposals):  # it may have been paused during the wait for the lock
                agent.paused = Agent.objects.values_list("paused", flat=True).get(pk=agent.id)
            for outcome in outcomes if batch.denied_twins else ():
                if isinstance(outcome, Proposed):  # a later proposal of the batch may have denied this one
                    outcome.approval = load_approval(outcome.approval.id)
            outcomes = with_claims(actor, policy, proposals, outcomes, inquiry, is_unstored=claim_first)
            batch.store()  # inserts the request if it was claimed first
    except _NothingToKeepError:
        pass
    except Refusal as refusal:
        return [one if isinstance(one, Refusal) else refusal for one in prepared]
    return outcomes


def _likely_to_be_judged(actor: Actor, agent: Agent, candidates: list[Candidate]) -> list[Candidate]:
    """A guess that spares most proposals a second try. A replay, or a step of a plan, has been judged already."""
    new = [one for one in candidates if not (one.schema_errors or one.proposal.plan_id or agent.paused)]
    run = run_worked_in(actor, new[0].proposal.run) if new else None
    if run is None:
        return new
    earlier = run.approvals.filter(agent=agent, call_id__in={one.proposal.call_id for one in new})
    known = earlier.exclude(status=Status.SUPERSEDED).values_list(
        "call_id", "redaction_version", "proposed_fingerprint"
    )
    return [
        one
        for one in new
        if not any(
            call == one.proposal.call_id and one.fingerprint_under(version) == was for call, version, was in known
        )
    ]


class _Batch:
    """The proposals of one locked run. They are judged one by one, and their new requests are inserted together."""

    def __init__(
        self, actor: Actor, agent: Agent, policy: Policy, run: Run, candidates: list[Candidate], inquiry: Inquiry
    ) -> None:
        self.actor, self.agent, self.policy, self.run = actor, agent, policy, run
        self.inquiry = inquiry
        self.audited_a_refusal = self.denied_twins = False
        self.new_approvals: list[Approval] = []
        self.new_tallies: list[Tally] = []
        self.new_decisions: list[Decision] = []
        self.sampler = Sampler(run.root_id)
        self.counts = Counts(policy, agent.id, run, timezone.now())
        self.counts.lock([step for candidate in candidates for step in candidate.contributions])

        same_calls = Q(run_id=run.id, call_id__in={candidate.proposal.call_id for candidate in candidates})
        actions = [action for candidate in candidates for action in candidate.actions]
        tools = {action.tool for action in actions}
        known = judging.earlier_requests(policy, run.root_id, tools, same_calls, actions=actions)
        self.denials = [approval for approval in known if approval.reason_code in HOLDS_FOR_THE_RUN]
        self.sent_back = [approval for approval in known if approval.reason_code == DenialCode.SENT_BACK]
        self.failures = [approval for approval in known if approval.effect_state == Effect.FAILED]
        self.by_call_id: dict[str, list[Approval]] = defaultdict(list)
        for approval in known:
            if (approval.run_id, approval.agent_id) == (run.id, agent.id):
                approval.run, approval.agent = run, agent
                self.by_call_id[approval.call_id].append(approval)

    def answer(self, candidate: Candidate) -> Proposed | Refusal:
        """A refusal comes before its proposal has changed anything, so it leaves the rest of the batch alone."""
        try:
            return self._find_or_make(candidate)
        except Conflict as refusal:
            subject = refusal.extra.get("approval_id") or (self.run.id if self.run.worker else None)
            if subject:
                facts = {"outcome": refusal.code, "code": refusal.code, "attempted": "propose", "run": self.run.id}
                record(self.actor, "approval.refused", subject, facts={**facts, "tool": candidate.approval.tool})
                self.audited_a_refusal = True
            return refusal
        except Refusal as refusal:
            return refusal

    def is_plainly_allowed(self) -> bool:
        """Whether a rule allowed the one request that waits to be inserted, and nothing in its run went wrong."""
        outcomes = [approval.proposed_outcome for approval in self.new_approvals]
        return outcomes == ["allow"] and not (self.denials or self.sent_back or self.failures)

    def store(self) -> None:
        """Insert the new requests. Call it too before anything that looks for them in the database."""
        Approval.objects.bulk_create(self.new_approvals)
        Tally.objects.bulk_create(self.new_tallies)
        Decision.objects.bulk_create(self.new_decisions)
        self.new_approvals, self.new_tallies, self.new_decisions = [], [], []

    def _find_or_make(self, candidate: Candidate) -> Proposed:
        proposal, now = candidate.proposal, timezone.now()
        if not epoch_is_current(self.run.worker, self.run.epoch, proposal.epoch):
            raise Conflict("stale_epoch", f"This run is at epoch {self.run.epoch}. Assign it, and send that `epoch`.")

        earlier, same = self.by_call_id[proposal.call_id], None
        for approval in earlier:
            if timers.is_due(approval, now):
                timers.catch_up(self.actor.workspace, approval, now)
                self.counts.forget()
            equal = approval.proposed_fingerprint == candidate.fingerprint_under(approval.redaction_version)
            if equal and approval.status != Status.SUPERSEDED:
                same = approval
        if same and not self._denial_has_passed(same, candidate):
            self._take_resume_token(same, proposal)
            return Proposed(same, is_new=False)

        self._runtime_named_in(proposal)
        if proposal.undoes:
            candidate.approval.undoes = self._own_request(proposal.undoes, "/undoes")
        plan = self._own_request(proposal.plan_id, "/plan_id") if proposal.plan_id else None
        if plan and not plan.is_plan:
            raise Invalid("This request is not a plan.", pointer="/plan_id")
        self._supersede(earlier, same)

        earlier.append(place(self.actor, self.run, candidate.approval))
        denial = self._denial_before_policy(candidate)
        if plan and not denial:
            self.store()
            if plans.covers(plan, candidate):
                return Proposed(plans.open_step(self.actor, plan, candidate), is_new=True)
        self._apply_ruling(candidate, denial or self._judge(candidate))
        return Proposed(candidate.approval, is_new=True)

    def _denial_before_policy(self, candidate: Candidate) -> Ruling | None:
        """The denial, if any, that needs no rule and that no plan lifts."""
        if self.run.ended == "stopped":
            reason = "A reviewer stopped this run. Stop, and tell the person you work for."
            return judging.denied(DenialCode.RUN_ENDED, reason)
        if self.run.ended:
            reason = f"This run has ended ({self.run.ended}). Assign it again or start another."
            return judging.denied(DenialCode.RUN_ENDED, reason)
        if self.agent.paused:
            reason = "This agent is paused. Stop, and tell the person you work for."
            return judging.denied(DenialCode.AGENT_PAUSED, reason)
        if denial := judging.asked_before(candidate.actions, self.denials):
            return judging.denied_before(denial)
        return judging.fails_schema(candidate.schema_errors) if candidate.schema_errors else None

    def _judge(self, candidate: Candidate) -> Ruling:
        if candidate.lacks_facts:
            self.inquiry.want(self.policy, candidate.steps)
            raise FactsNeededError
        ruling = judging.rule_on(candidate.steps, candidate.contributions, self.counts)
        approval, failure = candidate.approval, judging.failed_before(self.policy, candidate.actions, self.failures)
        earlier = [*self.denials, *self.sent_back]
        ruling = circumstances.in_its_run(self.sampler.apply(ruling), approval, earlier, approval.effect_class, failure)
        if candidate.proposal.form is not None:
            ruling = judging.with_person(ruling, "The agent asks a person for an answer.")
        return ruling

    def _apply_ruling(self, candidate: Candidate, ruling: Ruling) -> None:
        approval, proposal, now = candidate.approval, candidate.proposal, candidate.approval.created_at
        terms = replace(ruling.terms, stages=()) if ruling.outcome == "allow" else ruling.terms
        if proposal.plan or not proposal.editable:
            terms = replace(terms, edits="none")
        approval.change(
            stored_terms=terms.to_json(),
            proposed_outcome=ruling.outcome,
            grounds=grounding.grounds_of(self.policy, approval, ruling, candidate.hide),
            follows_denial_id=ruling.follows_denial_id,
            sampled_by=as_lines(ruling.sampled_by),
            standing_offer=standing.offer_in(ruling, self.policy, approval),
            **ruling.fields(self.policy),
        )
        self.sampler.remember(ruling)
        if decisions := standing.cover(self.actor.workspace, approval, timezone.now()):
            self.new_decisions += decisions
        elif ruling.outcome == "review":
            lifecycle.ask(self.actor.workspace, approval, now, no_later_than=proposal.deadline)
        elif ruling.outcome == "allow":
            approval.change(status=Status.APPROVED, resolved_at=now, use_by=now + terms.use_within)
        else:
            approval.change(status=Status.DENIED, resolved_at=now, reason=ruling.reason, reason_code=ruling.reason_code)
            by_check = any(check["asks"] != "review" for check in failed_checks(approval.grounds))
            approval.change(denied_by_stop=self.run.ended == "stopped", stopped_by_check=by_check)
        journal.proposed(self.actor, approval)
        self.new_approvals.append(approval)
        self.new_tallies += self.counts.add(approval, candidate.contributions)

        if approval.reason_code == DenialCode.SENT_BACK:
            self.sent_back.append(approval)
        if approval.reason_code in HOLDS_FOR_THE_RUN:
            self.store()
            self.denials.append(approval)
            closing.deny_twins(self.actor, approval, now)
            self.denied_twins = True
            self.counts.forget()
        elif timers.is_due(approval, now):  # the agent's own deadline has already passed
            self.store()
            timers.catch_up(self.actor.workspace, approval, now)
            self.counts.forget()

    def _denial_has_passed(self, approval: Approval, candidate: Candidate) -> bool:
        """Whether it was denied for a budget, a pause or an ended run, and would not be for that cause now."""
        if approval.reason_code not in TEMPORARY_DENIALS or approval.denied_by_stop or self.run.ended == "stopped":
            return False
        if approval.effect_state != Effect.NONE or approval.erased_at:
            return False
        if (self._denial_before_policy(candidate) or self._judge(candidate)).reason_code == approval.reason_code:
            return False
        # A program that went on to run the action under a new call id must not run it again when it is replayed.
        equal = Approval.objects.filter(run=self.run, proposed_fingerprint=approval.proposed_fingerprint)
        judged_again = equal.filter(status=Status.SUPERSEDED).values("call_id")
        retried = equal.filter(created_at__gt=approval.created_at).exclude(call_id__in=judged_again)
        return not retried.exclude(effect_state=Effect.NONE).exists()

    def _supersede(self, earlier: list[Approval], passed_denial: Approval | None) -> None:
        for approval in earlier:
            claimed = approval.claimed_at or approval.effect_state != Effect.NONE
            if claimed and approval is not passed_denial and approval.status != Status.SUPERSEDED:
                detail = f"This call id was used for another action, {approval.id}, which has been claimed."
                raise Conflict("call_conflict", detail, approval_id=approval.id)
        for approval in earlier:
            if approval is passed_denial:
                reason = f"It was denied, then proposed and judged again. The denial said: {approval.reason}"
            elif approval.status in LIVE:
                reason = "The agent proposed another action for the same call."
            else:
                continue
            self.store()
            lifecycle.resolve(self.actor, approval, Status.SUPERSEDED, timezone.now(), reason=reason, reason_code="")
            self.counts.forget()

    def _take_resume_token(self, approval: Approval, proposal: Proposal) -> None:
        token = proposal.resume.token if proposal.resume else None
        if token and token != resumes.resume_token(approval) and approval.erased_at is None:
            runtime = self._runtime_named_in(proposal) or approval.runtime
            approval.change(sealed_resume_token=encrypt(token), runtime=runtime)
            journal.note(self.actor, "token_replaced", approval)
            if approval.status != Status.PENDING and approval.effect_state == Effect.NONE:
                resumes.send_resume(approval)

    def _runtime_named_in(self, proposal: Proposal) -> str | None:
        name = proposal.resume.runtime if proposal.resume else None
        if name and runtime_named(self.actor.workspace_id, name) is None:
            raise Invalid(f"No runtime called {name!r} is registered in this workspace.", pointer="/resume/runtime")
        return name

    def _own_request(self, approval_id: str, pointer: str) -> Approval:
        approval = Approval.objects.filter(pk=approval_id, agent=self.agent).first()
        if approval is None:
            raise Invalid("This agent has no request with this id.", pointer=pointer)
        return approval
