"""The claim that an agent sends with its proposal, so that an allowed action takes one round trip."""

from dataclasses import dataclass

from django.utils import timezone

from approvals.models import Approval
from approvals.schemas import ClaimInput, Proposal
from approvals.services import claiming
from approvals.services.inquiring import FactsNeededError, Inquiry
from foundation.accounts.actors import Actor
from foundation.core.errors import Conflict, Refusal, Unavailable
from policies.rules import Policy


@dataclass
class Proposed:
    approval: Approval
    is_new: bool
    claim: claiming.GoAhead | Conflict | None = None


def with_claims(
    actor: Actor,
    policy: Policy,
    proposals: list[Proposal],
    outcomes: list[Proposed | Refusal],
    inquiry: Inquiry,
    *,
    is_unstored: bool,
) -> list[Proposed | Refusal]:
    """Try the claims that travel with the proposals. All are tried, so that their facts are fetched together."""
    outcomes, lacks_facts = list(outcomes), False
    # The batch was judged before any of its claims, and each claim that goes adds to the run's `calls`.
    follows_claim = False
    for index, (proposal, outcome) in enumerate(zip(proposals, outcomes, strict=True)):
        if proposal.claim is None or proposal.action is None or isinstance(outcome, Refusal):
            continue
        given = ClaimInput.model_construct(action=proposal.action, **dict(proposal.claim))
        if given.epoch is None:
            given = given.model_copy(update={"epoch": proposal.epoch})
        if given.before is None:
            given = given.model_copy(update={"before": proposal.before})
        just_judged = outcome.is_new and outcome.approval.plan_id is None and not follows_claim
        try:
            outcome.claim = claiming.try_claim(
                actor,
                policy,
                outcome.approval,
                given,
                inquiry,
                timezone.now(),
                with_proposal=True,
                just_judged=just_judged,
                is_unstored=is_unstored,
            )
            follows_claim = follows_claim or isinstance(outcome.claim, claiming.GoAhead)
        except FactsNeededError:
            lacks_facts = True
        except Unavailable as refusal:
            outcomes[index] = refusal
    if lacks_facts:
        raise FactsNeededError
    return outcomes
