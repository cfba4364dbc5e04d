from datetime import timedelta

import jwt
import pytest
from django.utils import timezone

from approvals.services import hold_after_restore, standing
from foundation.accounts.services import add_absence, remove_person
from tests.approvals.pages.reading import review
from tests.support.shop import shop_policy
from tests.support.world import PEOPLE, POLICY, World

RULE = {
    "name": "refunds",
    "tools": ["refund", "credit"],
    "when": "args.amount < 500",
    "then": "review",
    "stages": [{"group": "support-leads"}],
    "standing": {"by": 'args.order == "" ? null : args.order', "for": "1h"},
}
CHECKS = {"credit": {"checks": [{"name": "Small", "holds": "args.amount < 100"}]}}


def policy(**rule):
    return POLICY | {"tools": POLICY["tools"] | CHECKS, "rules": [RULE | rule, *POLICY["rules"]]}


@pytest.fixture
def world(db):
    return World(policy=policy(), people=PEOPLE | {"dev": ([], [])})


def ask(world, tool="refund", order="W1", amount=10, **body):
    return world.propose(tool, {"order": order, "amount": amount}, **body)


def grant(world, by="ana", **body):
    return world.decide(ask(world, amount=1, **body), by=by, standing=True)


def proof_of(world, approval):
    return jwt.decode(world.claim(approval)["proof"], options={"verify_signature": False})


def test_later_actions_of_the_same_kind_are_approved_under_the_first_decisions(world, clock):
    offered = world.read(ask(world), who="ana")["standing_offer"]
    assert (offered["value"], offered["seconds"]) == ("W1", 3600)
    first = grant(world)
    later, unused = ask(world), ask(world, "credit")
    assert (later["status"], later["standing_of"], unused["standing_of"]) == ("approved", first["id"], first["id"])
    assert world.audit(later)[0].facts["standing_of"] == first["id"]
    proof = proof_of(world, later)
    assert (proof["sub"], proof["standing_of"], proof["approvers"]) == (later["id"], first["id"], ["ana@example.com"])
    assert [one["id"] for one in world.get("/approvals?standing=true", who="ana")["results"]] == [first["id"]]
    clock(minutes=61)
    assert (ask(world)["status"], world.read(first)["standing_ended"]) == ("pending", "time")
    world.claim(unused)


@pytest.mark.parametrize(
    "other",
    [
        {"order": "W2"},
        {"order": ""},
        {"run": "another"},
        {"amount": 900},
        {"tool": "credit", "amount": 200},
        {"tool": "credit", "amount": "not a number"},
        {"form": {"type": "string"}},
    ],
    ids=str,
)
def test_anything_else_still_goes_to_people(world, other):
    grant(world)
    assert ask(world, **other)["status"] == "pending"


def test_it_never_covers_an_approvers_own_action(world):
    grant(world)
    assert ask(world, requested_by="ana@example.com")["status"] == "pending"
    world.add_agent("support", owner="ana")
    assert ask(world)["status"] == "pending"


def test_it_takes_every_approver(world):
    world.publish(policy(stages=[{"group": "support-leads"}, {"group": "finance"}]))
    assert world.decide(world.decide(ask(world)), by="bo", standing=True)["standing_until"] is None
    assert world.decide(grant(world), by="bo")["standing_until"] is None
    assert ask(world)["status"] == "pending"
    world.decide(grant(world), by="bo", standing=True)
    assert proof_of(world, ask(world))["approvers"] == ["ana@example.com", "bo@example.com"]


def test_none_is_granted_where_none_is_on_offer(world):
    edited, waiting = world.edit(ask(world), by="dana", amount=20), ask(world)
    for request in (edited, ask(world, order=""), ask(world, amount=900), ask(world, form={"type": "string"})):
        assert world.read(request, who="ana")["standing_offer"] is None
        world.decide(request, standing=True, answer="yes" if request["form"] else None, expect="standing_off")
    world.decide(waiting, "deny", standing=True, expect=400)
    world.publish(policy(step_up=True))
    world.decide(waiting, standing=True, expect="standing_off")
    assert world.read(ask(world), who="ana")["standing_offer"] is None


def test_reopening_a_request_with_a_form_brings_no_offer(world, clock):
    asked = ask(world, form={"type": "object", "properties": {"note": {"type": "string"}}})
    clock(hours=25)
    world.decide(world.act(asked, "reopen"), standing=True, answer={}, expect="standing_off")


def test_it_does_not_cover_a_budgets_review(world):
    world.publish(policy() | {"budgets": [{"per": "run", "max_actions": 2, "then": "review"}]})
    grant(world)
    assert [ask(world)["status"] for _ in range(2)] == ["approved", "pending"]


def lose_and_regain(world, first):
    world.save_person("ana", groups=[])
    world.save_person("ana", groups=["support-leads"])


ENDS = {
    "revoked": lambda world, first: world.act(first, "revoke-standing", who="dana"),
    "withdrawn": lambda world, first: world.act(first, "withdraw", who="ana"),
    "denial": lambda world, first: world.propose("wire_money", {}),
    "new_policy": lambda world, first: world.publish(policy(reason="Changed.")),
    "lost_right": lose_and_regain,
    "closed": lambda world, first: world.act(first, "cancel", who="omar"),
}


@pytest.mark.parametrize("cause", ENDS)
def test_its_end_sends_what_is_unclaimed_to_people(world, cause):
    first = grant(world)
    claimed, unclaimed = ask(world), ask(world)
    world.claim(claimed)
    ENDS[cause](world, first)
    assert (ask(world)["status"], world.read(first)["standing_ended"]) == ("pending", cause)
    world.claim(unclaimed, expect="not_approved")
    returned = world.read(unclaimed)
    assert (returned["status"], returned["standing_of"], returned["decisions"]) == ("pending", None, [])
    assert world.read(claimed)["standing_of"] == first["id"]
    assert "standing_of" not in proof_of(world, world.decide(returned))
    assert [one.facts["cause"] for one in world.audit(first) if one.action == "approval.standing_ended"] == [cause]


def test_the_sweep_ends_it_without_waiting_for_a_claim(world):
    first = grant(world)
    world.claim(first)
    unclaimed = ask(world)
    remove_person(world.system, world.people["ana"])
    standing.sweep(world.workspace.id)
    assert (world.read(unclaimed)["status"], world.read(first)["standing_ended"]) == ("pending", "lost_right")


def test_withdrawing_ends_it_even_if_that_action_has_been_claimed(world):
    grant(world)
    assert world.act(ask(world), "withdraw", who="ana")["status"] == "pending"
    first = grant(world)
    world.claim(first)
    assert "has now ended" in world.act(first, "withdraw", who="ana", expect="already_claimed")["detail"]
    assert ask(world)["status"] == "pending"


def test_an_action_that_was_given_back_after_the_end_is_not_claimed_again(world):
    first, later = grant(world), ask(world)
    world.claim(later)
    for who, refusal in (("support", 403), ("ida", 403), ("bo", 404), ("omar", 200), ("omar", 200)):
        world.act(later, "revoke-standing", who=who, expect=refusal)
    world.report(later, "rejected", retryable=True)
    world.claim(later, "claim-2", expect="not_approved")
    world.claim(first)


def test_it_never_covers_a_tool_that_a_person_sent_back(world):
    grant(world)
    in_stock = ask(world)
    world.decide(ask(world, order="W2"), "send_back", reason="Ask first.")
    assert world.read(in_stock)["status"] == "pending"
    world.decide(ask(world), standing=True, expect="standing_off")
    world.decide(ask(world))
    assert (ask(world)["status"], ask(world, "credit")["status"]) == ("pending", "approved")


def test_it_never_repeats_an_unsafe_action_that_failed(world):
    grant(world)
    failing, twin = ask(world), ask(world)
    world.claim(failing)
    world.report(failing, "failed")
    world.claim(twin, expect="not_approved")
    assert (ask(world)["status"], ask(world, amount=11)["status"]) == ("pending", "approved")


def test_a_standing_confirmation_is_its_requesters_alone(world):
    world.publish(policy(then="confirm"))
    grant(world, by="dev", requested_by="dev@example.com")
    proof = proof_of(world, ask(world, requested_by="dev@example.com"))
    assert (proof["approvers"], proof["confirmed_by"]) == ([], "dev@example.com")
    assert {ask(world, requested_by=f"{who}@example.com")["status"] for who in ("bo", "stranger")} == {"pending"}


def test_a_plan_is_covered_if_each_step_that_needs_a_person_is(world):
    def steps(*orders):
        refunds = [{"tool": "refund", "arguments": {"order": order, "amount": 10}} for order in orders]
        return [*refunds, {"tool": "tag_order", "arguments": {}}]

    first = world.decide(world.propose(plan=steps("W1", "W1")), standing=True)
    assert world.propose(plan=steps("W1", "W2"))["status"] == "pending"
    plan = world.propose(plan=steps("W1", "W1"))
    one, two = (ask(world, plan_id=plan["id"], step=step) for step in range(2))
    assert proof_of(world, one)["standing_of"] == first["id"]
    world.act(first, "revoke-standing", who="ana")
    world.claim(two, expect="not_approved")
    assert world.propose("tag_order", {}, plan_id=plan["id"], step=2)["plan_id"] is None


def test_a_claim_can_travel_with_a_covered_proposal(world):
    grant(world)
    assert ask(world, claim={"claim_id": "c"})["claim"]["proof"]


def test_a_kind_that_is_read_from_facts_is_tested_again_at_the_claim(world, shop):
    world.publish(shop_policy(rules=[RULE | {"standing": {"by": "facts.order.customer", "for": "1h"}}], show={}))
    mine = {"requested_by": "dev@example.com"}
    assert "Zofia" not in str(world.read(ask(world, **mine), who="dev"))
    first = grant(world, **mine)
    kept, moved = ask(world), ask(world)
    assert ["Zofia" in review(world, who, first).text for who in ("dev", "ana")] == [False, True]
    world.claim(kept)
    shop.order["customer"] = "Someone Else"
    assert world.claim(moved, expect="not_approved")["approval"]["status"] == "pending"


def test_an_escalated_stand_ins_approval_stands_only_while_they_stand_in(world, clock):
    world.publish(policy(stages=[{"group": "support-leads", "escalate": [{"after": "1m", "to": "managers"}]}]))
    now = timezone.now()
    add_absence(world.system, world.people["max"], world.people["bo"], now, now + timedelta(minutes=30))
    first = ask(world)
    clock(minutes=2)
    world.decide(world.read(first), by="bo", standing=True)
    assert proof_of(world, ask(world))["approvers"] == ["bo@example.com"]
    assert ask(world, requested_by="max@example.com")["status"] == "pending"
    clock(minutes=30)
    assert (ask(world)["status"], world.read(first)["standing_ended"]) == ("pending", "lost_right")


def test_a_restore_ends_it_since_a_revocation_may_have_been_lost(world):
    first = grant(world)
    world.claim(first)
    world.report(first)
    hold_after_restore(world.workspace)
    assert (ask(world)["status"], world.read(first)["standing_ended"]) == ("pending", "restored")


def test_a_revocation_after_its_time_stops_an_action_that_is_given_back(world, clock):
    first, later = grant(world), ask(world)
    clock(minutes=61)
    world.claim(later)
    world.act(first, "revoke-standing", who="ana")
    world.report(later, "rejected", retryable=True)
    world.claim(later, "claim-2", expect="not_approved")
