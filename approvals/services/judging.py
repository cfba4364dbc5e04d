"""Putting a request to the policy: its redaction, its totals and budgets, and what went wrong earlier in its run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial, reduce
from operator import or_
from typing import Any

from django.db.models import Max, Min, Q

from approvals.models import Approval
from approvals.rules.edits import cost_after, cost_follows
from approvals.rules.grounds import facts_in
from approvals.rules.states import HOLDS_FOR_THE_RUN, SAFE_TO_RETRY, DenialCode, Effect, Status
from approvals.schemas import Action
from approvals.selectors import original_arguments
from approvals.selectors.run_history import history_before, history_of
from approvals.services.counting import Counts
from approvals.services.inquiring import Inquiry
from foundation.accounts.selectors import owner_email
from foundation.core.canonical import canonical_bytes, fingerprint
from foundation.core.encryption import keyed_hash
from policies.rules import (
    Contribution,
    History,
    Judgement,
    Meter,
    Policy,
    ProposedAction,
    Redacted,
    Terms,
    hide_password,
)
from policies.rules.standing import Offer
from policies.selectors import policy_at

_IDS = Approval.objects.values_list("pk", flat=True)
_FEW = 6
"""Up to this many earlier requests, reading them all is cheaper than choosing among them."""


@dataclass(frozen=True)
class Ruling:
    """The policy's word on a request: one action, or all the steps of a plan."""

    outcome: str
    terms: Terms
    rule: str = ""
    reason: str = ""
    reason_code: str = ""
    errors: tuple[str, ...] = ()
    totals: dict[str, str] = field(default_factory=dict)
    totals_of_facts: dict[str, str] = field(default_factory=dict)
    """Kept apart from the others, which a requester may see."""
    follows_denial_id: str = ""
    follows_sent_back_id: str = ""
    despite_denials: bool = False
    tools_sent_back: tuple[str, ...] = ()
    judgements: tuple[Judgement, ...] = ()
    sampled_by: tuple[str, ...] = ()
    offer: Offer | None = None
    """Nothing but one rule asks for a person, and that rule lets an approval stand."""
    actions: tuple[ProposedAction, ...] = ()

    @property
    def judged(self) -> list[tuple[ProposedAction, Judgement]]:
        """Each step as the policy saw it, and what the policy made of it."""
        return list(zip(self.actions, self.judgements, strict=True))

    def fields(self, policy: Policy) -> dict[str, Any]:
        """What a request records of it, apart from the terms."""
        return {
            "policy_version": policy.version,
            "rule": self.rule,
            "why_asked": self.reason if self.outcome == "review" else "",
            "policy_errors": list(self.errors) or None,
            "totals": self.totals or None,
            **({"follows_sent_back_id": self.follows_sent_back_id} if self.follows_sent_back_id else {}),
        }


def denied(code: DenialCode, reason: str) -> Ruling:
    return Ruling("deny", Terms(stages=()), reason=reason, reason_code=code)


def redact(workspace_id: str, version: int, action: Action) -> Redacted:
    return policy_at(workspace_id, version).redact(action.tool, action.arguments, partial(keyed_hash, workspace_id))


def fingerprint_under(workspace_id: str, version: int, action: Action) -> str:
    """A request keeps the redaction rules of its own policy version for life."""
    arguments = redact(workspace_id, version, action).arguments
    return fingerprint(action.tool, arguments, stored_destination(workspace_id, action))


def stored_destination(workspace_id: str, action: Action) -> str | None:
    return hide_password(action.destination, partial(keyed_hash, workspace_id))


def hide(approval: Approval, value: Any) -> Any:
    """Redact what arrives after the proposal, when the real values are no longer known."""
    if value is None or value == "":
        return value
    policy = policy_at(approval.workspace_id, approval.redaction_version)
    hash_text = partial(keyed_hash, approval.workspace_id)
    for action in approval.steps or [{"tool": approval.tool, "arguments": approval.arguments}]:
        value = policy.hide_again(action.get("tool", ""), action.get("arguments") or {}, value, hash_text)
    return value


def digest_of(workspace_id: str, value: Any) -> str:
    """For comparing real values later without keeping them."""
    return "" if value is None else keyed_hash(f"{workspace_id}/digests", canonical_bytes([value]).decode())


def steps_of(
    approval: Approval, now: datetime, arguments: dict[str, Any] | None = None, *, history: History | None = None
) -> list[ProposedAction]:
    """One for each step of a plan, else one, with the stored facts and the history that went before the request.

    The estimated cost of a plan is that of the whole.
    """
    history = history or history_before(approval)
    own: dict[str, Any] = {"tool": approval.tool, "arguments": approval.arguments if arguments is None else arguments}
    agent, cost = approval.agent, approval.estimated_cost
    if cost and (arguments is not None or approval.changes):
        cost = cost_after(cost[0], original_arguments(approval) or {}, arguments or approval.arguments), cost[1]
    return [
        ProposedAction(
            action["tool"],
            action["arguments"],
            action["destination"],
            agent.name,
            owner_email(agent),
            approval.requested_by or None,
            cost,
            now,
            plain_spellings=approval.plain_spellings or {},
            facts=facts_in(approval.grounds[step]) if approval.grounds else {},
            before=approval.before,
            history=history,
        )
        for step, action in enumerate(approval.steps or [{**own, "destination": approval.destination}])
    ]


def rule_on(steps: Sequence[ProposedAction], shares: Sequence[Sequence[Contribution]], counts: Counts) -> Ruling:
    judgements: list[Judgement] = []
    seen: dict[str, str] = {}
    for index, (action, contributions) in enumerate(zip(steps, shares, strict=True)):
        totals = counts.totals(contributions, [share for earlier in shares[:index] for share in earlier])
        seen |= {name: format(total, "f") for name, total in totals.items() if not isinstance(total, str)}
        judgement = counts.policy.judge(action, totals, counts.usage(steps_before=index))
        judgement = _with_unpriced_calls(judgement, counts)
        judgements.append(
            judgement if len(steps) == 1 else replace(judgement, reason=f"Step {index + 1}: {judgement.reason}")
        )
    sent_back = tuple(step.tool for step, one in zip(steps, judgements, strict=True) if one.answer == "send_back")
    of_facts = {one.name: seen.pop(one.name) for one in counts.policy.totals if one.name in seen and one.reads_facts}
    ruling = _with_every_say(_strictest(judgements, seen), judgements)
    return replace(ruling, tools_sent_back=sent_back, totals_of_facts=of_facts, actions=tuple(steps))


def judge_again(
    policy: Policy,
    approval: Approval,
    now: datetime,
    arguments: dict[str, Any] | None = None,
    *,
    inquiry: Inquiry | None,
    in_turn: bool = False,
    state: Mapping[str, Any] | None = None,
) -> tuple[Ruling, list[list[Contribution]]]:
    """Judge a stored request, or an edit of it.

    With `in_turn` it keeps its place in line: actions proposed after it do not count against it.
    With an `inquiry` the facts and the history are those of now. `state` may hold a new `before`.
    """
    history = history_of(lambda: approval.run, own=(approval.agent_id, approval.call_id)) if inquiry else None
    steps = steps_of(approval, now, arguments, history=history)
    if state and "before" in state:
        steps = [replace(step, before=state["before"]) for step in steps]
    for action in steps if not approval.is_plan else ():
        if errors := policy.schema_errors(action.tool, action.arguments, approval.redacted_paths or ()):
            return fails_schema(errors), []
    if inquiry:
        steps = inquiry.require(policy, [replace(step, facts={}) for step in steps])
    as_of = approval.made_at if in_turn else now
    counts = Counts(policy, approval.agent_id, approval.run, as_of, without=approval, ignores_later=in_turn)
    shares = [policy.contributions(action) for action in steps]
    counts.lock(shares)
    if approval.estimated_cost and (arguments is not None or approval.changes):
        (edited,) = steps
        if not cost_follows(approval.estimated_cost[0], original_arguments(approval) or {}, edited.arguments):
            # No rule may rely on the old estimate, but it still counts in totals, where it is better than nothing.
            edited = replace(edited, cost_is_outdated=True)
            return rule_on([edited], [policy.contributions(edited)], counts), shares
    return rule_on(steps, shares, counts), shares


def terms_after(terms: Terms, ruling: Ruling) -> Terms:
    """Judging again can add stages but never drops one."""
    if ruling.outcome == "allow":
        return terms
    if terms.stages:
        return terms.merged(ruling.terms)
    return replace(ruling.terms, edits="none") if terms.edits == "none" else ruling.terms


def fails_schema(errors: Sequence[str]) -> Ruling:
    return denied(DenialCode.SCHEMA, "The arguments do not fit the tool's schema. " + " ".join(errors))


def with_person(ruling: Ruling, reason: str) -> Ruling:
    return replace(ruling, outcome="review", reason=reason) if ruling.outcome == "allow" else ruling


def after_denials(ruling: Ruling, denials: Sequence[Approval], effect_class: str) -> Ruling:
    """Once something is denied in a run, only a read or a rule with `despite_denials` goes ahead without a review."""
    if ruling.outcome == "deny" or not denials or (ruling.outcome == "allow" and ruling.despite_denials):
        return ruling
    if ruling.terms.confirm:
        reason = f"{ruling.reason} An action was denied earlier in this run, so a confirmation is not enough."
        ruling = replace(ruling, terms=replace(ruling.terms, confirm=False), reason=reason)
    if effect_class == "read":
        return ruling
    asked = [ruling.terms] if ruling.outcome == "review" else []
    stages = _merged([*asked, *(replace(denial.terms, confirm=False) for denial in denials)]).stages
    ruling = with_person(ruling, "An action was denied earlier in this run, so a person sees each later one.")
    return replace(ruling, terms=replace(ruling.terms, stages=stages), follows_denial_id=denials[-1].id)


def after_failure(ruling: Ruling, failure: Approval | None) -> Ruling:
    if failure is None:
        return ruling
    reason = f"The same action ran and failed earlier in this run ({failure.id}), and may have had its effect."
    if ruling.outcome == "review":
        return replace(ruling, reason=f"{ruling.reason} {reason}")
    return with_person(ruling, reason)


def earlier_requests(
    policy: Policy, root_id: str, tools: Iterable[str], *also: Q, actions: Sequence[Action] = ()
) -> list[Approval]:
    """The requests in a run tree that bear on a later action of these tools: denials, send-backs and failures.

    Given the `actions`, it may leave out denials that make no difference to how those are judged.
    """
    denied, failed = Q(root_id=root_id, status=Status.DENIED), Q(root_id=root_id, effect_state=Effect.FAILED)
    risky = [tool for tool in tools if _risky_to_repeat(policy, tool)]
    # Usually there are none, and the exact query takes far longer to build than this rough one.
    if not _IDS.filter(reduce(or_, also, denied | failed if risky else denied))[:1]:
        return []
    others = [*also, failed & Q(tool__in=risky)]
    every = _IDS.filter(reduce(or_, others, denied & Q(reason_code__in=(*HOLDS_FOR_THE_RUN, DenialCode.SENT_BACK))))
    ids = list(every[: _FEW + 1] if actions else every)
    if actions and len(ids) > _FEW:
        denials = denied & Q(reason_code__in=HOLDS_FOR_THE_RUN)
        chosen = Q(reason_code=DenialCode.SENT_BACK) | _bearing_on(actions, denials)
        ids = list(every.filter(reduce(or_, others, chosen)))
    return list(Approval.objects.filter(pk__in=ids).order_by("pk")) if ids else []


def _bearing_on(actions: Sequence[Action], denials: Q) -> Q:
    """The denials that may be of these very actions, and the first and the last under each set of terms.

    Those between add no stage to what `after_denials` asks for.
    """
    alike = Approval.objects.filter(denials).values("workspace_id", "redaction_version", "stored_terms")
    groups = list(alike.annotate(first=Min("pk"), last=Max("pk")))
    versions = {(group["workspace_id"], group["redaction_version"]) for group in groups}
    asked = {fingerprint_under(*version, action) for version in versions for action in actions}
    ends = {group[end] for group in groups for end in ("first", "last")}
    return Q(pk__in=ends) | Q(fingerprint__in=asked) | Q(steps__isnull=False) | Q(changes__isnull=False)


def failed_before(policy: Policy, actions: Sequence[Action], earlier: Iterable[Approval]) -> Approval | None:
    """The request under which one of these actions ran and failed, unless its tool may be repeated."""
    failures = [one for one in earlier if one.effect_state == Effect.FAILED and _risky_to_repeat(policy, one.tool)]
    return asked_before(actions, failures)


def asked_before(actions: Sequence[Action], earlier: Iterable[Approval]) -> Approval | None:
    """The first earlier request that was for one of these actions, or was a plan of just these in any order."""
    tools = {action.tool for action in actions}
    for approval in earlier:
        if approval.is_plan or approval.tool in tools:
            now_asked = {fingerprint_under(approval.workspace_id, approval.redaction_version, one) for one in actions}
            if now_asked & fingerprints(approval) or now_asked == _step_fingerprints(approval):
                return approval
    return None


def fingerprints(approval: Approval) -> set[str]:
    """Each action that the request has stood for: its revisions, and the step of a plan that has no other."""
    if approval.changes:
        return {revision.fingerprint for revision in approval.history()}
    steps = _step_fingerprints(approval)
    return {approval.fingerprint, *steps} if len(steps) == 1 else {approval.fingerprint}


def denied_before(denial: Approval) -> Ruling:
    reason = f"This action was already denied in this run ({denial.id}). Do not ask again. {denial.reason}"
    return replace(denied(DenialCode.DENIED_BEFORE, reason.strip()), follows_denial_id=denial.id)


def _with_unpriced_calls(judgement: Judgement, counts: Counts) -> Judgement:
    """A cost that leaves some calls out can show that a limit is reached, but never that it is not."""
    policy, tried = counts.policy, {step.rule for step in judgement.trace}
    meters = [limit.meter for limit in policy.limits if limit.meter.measure == "cost"]
    if any(rule.name in tried and rule.when and rule.when.reads("run", ["cost"]) for rule in policy.rules):
        meters.append(Meter("run", None, "cost"))
    models = [] if judgement.outcome == "deny" else counts.unpriced_models(meters)
    if not models:
        return judgement
    error = (
        f"The policy limits model cost, which cannot be measured: calls to {', '.join(models)} have no price. "
        "An admin can add one under Settings > Model prices, if the calls report their tokens."
    )
    reason = judgement.reason if judgement.outcome == "review" else error
    return replace(judgement, outcome="review", reason=reason, errors=(*judgement.errors, error), confirm=False)


def _with_every_say(ruling: Ruling, judgements: Sequence[Judgement]) -> Ruling:
    """The agent is told of each failed check, even where another step or a budget has decided."""
    unsaid = [
        check.say if len(judgements) == 1 else f"Step {number}: {check.say}"
        for number, one in enumerate(judgements, 1)
        for check in one.checks
        if check.result == "failed" and not (check.say in one.reason and one.reason in ruling.reason)
    ]
    return replace(ruling, reason=" ".join([ruling.reason, *unsaid])) if unsaid else ruling


def _step_fingerprints(approval: Approval) -> set[str]:
    return {step["fingerprint"] for step in approval.steps or ()}


def _risky_to_repeat(policy: Policy, tool: str) -> bool:
    return policy.tool(tool).effect not in SAFE_TO_RETRY and not policy.tool(tool).repeatable


def _strictest(judgements: Sequence[Judgement], totals: dict[str, str]) -> Ruling:
    refused = [one for one in judgements if one.answer == "deny"][:1]
    sent_back = [one for one in judgements if one.answer == "send_back"]
    asked = sorted((one for one in judgements if one.outcome == "review"), key=lambda one: one.confirm)
    # What is sent back keeps the terms of its reviewed steps too, in case a person is asked instead.
    deciding = refused or [*sent_back, *asked] or judgements
    first = deciding[0]
    alike = [one for one in judgements if one.outcome == first.outcome]
    reason = first.reason if first.answer in ("allow", "deny") else " ".join(one.reason for one in alike)
    errors = tuple(dict.fromkeys(error for one in judgements for error in one.errors))
    terms = _merged([replace(one.terms, confirm=True) if one.answer == "confirm" else one.terms for one in deciding])
    ruling = Ruling(first.outcome, terms, first.rule, reason, first.reason_code or "", errors, totals)
    kinds = {one.offer.kind if one.offer else None for one in deciding}
    offer = first.offer if len(kinds) == 1 and not errors else None
    despite_denials = all(one.despite_denials for one in judgements)
    return replace(ruling, despite_denials=despite_denials, judgements=tuple(judgements), offer=offer)


def _merged(terms: Sequence[Terms]) -> Terms:
    return reduce(Terms.merged, terms)
