"""Promises 1, 2 and 7: what was approved is what runs, once, and an unknown outcome is reconciled first."""

import jwt
import pytest
from django.test import Client

from approvals import services, tasks
from approvals.models import Approval
from foundation.accounts import services as accounts
from foundation.core.canonical import fingerprint
from tests.support.world import POLICY, TWO_STAGES

CARD = {"order": "W1", "amount": 80, "card": "tok-private-8842"}


def unknown(world, *args, **body):
    approval = world.approved(*args, **body)
    world.claim(approval)
    return world.report(approval, "unknown")


@pytest.mark.parametrize(
    "change",
    [
        {"arguments": {"order": "W1", "amount": 60}},
        {"tool": "charge"},
        {"destination": "elsewhere"},
        {"destination": None},
    ],
)
def test_any_change_to_the_action_is_refused_and_recorded(world, change):
    """Promise 1 and field report 4."""
    approval = world.approved(destination="payments")

    refusal = world.claim({**approval, "action": approval["action"] | change}, expect="fingerprint_mismatch")
    assert refusal["effect"]["state"] == "none"
    assert world.audit(approval)[-1].facts["code"] == Approval.objects.get().claim_refusal == "fingerprint_mismatch"
    world.claim(approval, arguments='{"amount": 80, "order": "W1"}')


def test_one_approval_gives_one_go_ahead_and_a_replay_gets_the_result(world, clock):
    """Promise 2."""
    approval = world.approved(before={"status": "delivered"})
    grant = world.claim(approval, before={"status": "delivered"})

    assert world.claim(approval)["lease_until"] == grant["lease_until"]
    world.claim(approval, "other", expect="in_progress")
    world.report(approval, result={"refund": 7})
    clock(days=3)
    for claim_id in ("claim-1", "other"):
        refusal = world.claim(approval, claim_id, before={"status": "refunded"}, expect="already_done")
        assert refusal["effect"]["result"] == {"refund": 7}


@pytest.mark.parametrize("end", ["pending", "denied", "cancelled", "expired"])
def test_only_an_approved_request_can_be_claimed(world, clock, end):
    approval = world.propose()
    {
        "pending": lambda: None,
        "denied": lambda: world.decide(approval, "deny"),
        "cancelled": lambda: world.act(approval, "cancel"),
        "expired": lambda: clock(days=2),
    }[end]()

    assert world.claim(approval, expect="not_approved")["approval"]["status"] == end


def test_the_proof_names_the_real_action_and_verifies_against_the_published_keys(world):
    approval = world.approved(arguments=CARD, destination="payments")
    grant = world.claim(approval, arguments=CARD)

    keys = jwt.PyJWKSet.from_dict(Client().get("/.well-known/jwks.json").json())
    key = keys[jwt.get_unverified_header(grant["proof"])["kid"]]
    claims = jwt.decode(grant["proof"], key, algorithms=["EdDSA"], audience="payments")
    assert claims["action_digest"] == fingerprint("refund", CARD, "payments") != approval["fingerprint"]
    assert (claims["approvers"], claims["policy_version"]) == (["ana@example.com"], 1)
    assert (claims["workspace"], claims["operation_id"]) == (world.workspace.slug, grant["operation_id"])


def test_a_redacted_value_is_never_stored_yet_still_binds_the_claim(world):
    secret = CARD["card"]
    approval = world.approved(arguments=CARD, summary=f"Use {secret}", before={"paid_with": secret})
    world.publish({**POLICY, "tools": {}})

    assert world.replay(approval, arguments=CARD)["id"] == approval["id"]
    world.claim(approval, arguments={**CARD, "card": "tok-other"}, expect="fingerprint_mismatch")
    world.claim(approval, expect="fingerprint_mismatch")
    world.claim(approval, arguments=CARD, before={"paid_with": secret})
    done = world.report(approval, result={"charged": secret}, reference=f"receipt for {secret}")

    assert done["effect"]["result"] == {"charged": secret}
    assert secret not in str(world.read(approval, who="omar"))
    assert secret not in str(list(Approval.objects.values()))


def test_an_approval_lapses_and_can_be_reopened(world, clock):
    approval = world.approved()
    world.act(approval, "reopen", expect="not_reopenable")
    clock(hours=25)

    world.claim(approval, expect="lapsed")
    reopened = world.act(approval, "reopen")
    assert (reopened["status"], reopened["revision"], reopened["stages"][0]["given"]) == ("pending", 2, 0)
    assert [one.outcome for one in world.audit(approval) if one.action == "approval.reopened"] == ["pending"]
    world.decide(approval, by="dana", expect="stale_revision")
    world.claim(world.decide(reopened))


@pytest.mark.parametrize("now", [{"before": {"status": "returned"}}, {}])
def test_a_claim_needs_the_state_that_the_reviewer_saw(world, now):
    approval = world.approved(before={"status": "delivered"})

    world.claim(approval, expect="stale_state", **now)
    reopened = world.act(approval, "reopen", before={"status": "returned"})
    assert reopened["before"] == {"status": "returned"}
    assert [one.before for one in Approval.objects.get().history()] == [{"status": "delivered"}, {"status": "returned"}]
    world.claim(world.decide(reopened), before={"status": "returned"})


@pytest.mark.parametrize("how", ["group", "role", "removed", "removed and back"])
def test_an_approver_must_still_be_entitled(world, how):
    approval = world.approved()
    if how.startswith("removed"):
        accounts.remove_person(world.system, world.people["ana"])
    if how != "removed":
        world.save_person("ana", [] if how == "role" else ["reviewer"], [] if how == "group" else ["support-leads"])

    world.claim(approval, expect="authority_revoked")
    world.claim(world.decide(world.act(approval, "reopen"), by="dana"))


def test_an_expired_request_is_not_reopened_once_its_call_has_moved_on(world, clock):
    approval = world.propose()
    clock(days=2)
    world.replay(approval, arguments={"order": "W2", "amount": 1}, expect=201)

    world.act(approval, "reopen", expect="not_reopenable")


def test_a_stricter_policy_sends_it_back_for_the_approvals_that_it_lacks(world):
    approval = world.approved()
    world.publish({**POLICY, "default": {"then": "review", "stages": TWO_STAGES}})

    waiting = world.claim(approval, expect="not_approved")["approval"]
    assert (waiting["status"], waiting["owner"], waiting["policy"]["version"]) == ("pending", "finance", 2)
    world.decide(waiting, by="bo")
    world.claim(world.decide(waiting, by="cy"))


def test_a_policy_that_now_denies_it_does_so_and_an_unrelated_change_does_not(world):
    first, second = world.approved(), world.approved("close", run="other")
    world.publish({**POLICY, "rules": [{"name": "no closing", "tools": ["close"], "then": "deny"}]})

    world.claim(first)
    assert world.claim(second, expect="not_approved")["approval"]["reason_code"] == "rule"


def test_an_unsafe_effect_whose_lease_ends_is_reconciled_before_any_retry(world, clock):
    """Promise 7."""
    approval = world.approved()
    world.claim(approval, lease="1m")
    clock(minutes=2)

    for claim_id in ("claim-1", "other"):
        world.claim(approval, claim_id, expect="effect_unknown")
    world.act(approval, "reconcile", happened=False, expect=400)
    world.act(approval, "reconcile", happened=False, evidence="No such refund.", who="ana", expect=403)
    assert world.act(approval, "reconcile", happened=False, evidence="No such refund.")["effect"]["state"] == "none"
    world.claim(approval, "other")


def test_a_retry_under_a_new_call_id_is_still_a_retry(world, clock):
    """Promise 7, with no sweep having marked the first as unknown."""
    first, retry = world.approved(), world.approved(arguments={"order": "W1", "amount": 81})
    world.claim(first, lease=30)
    clock(minutes=1)

    assert world.claim(retry, expect="effect_unknown")["blocked_by"] == first["id"]
    world.claim(world.approved("close"))
    world.claim(world.approved(run="another"))
    world.act(first, "reconcile", happened=True, evidence="Refund 7 exists.", who="omar")
    world.claim(retry)


def test_reconciling_as_happened_records_the_result_and_tells_the_runtime(world):
    world.add_runtime()
    approval = unknown(world)

    world.act(approval, "reconcile", happened=True, evidence={"id": 7}, result={"refund": 7}, who="omar")
    assert world.claim(approval, "other", expect="already_done")["effect"]["result"] == {"refund": 7}
    assert world.resumes(approval)[-1]["type"] == "effect.settled"
    world.act(approval, "reconcile", happened=False, evidence="Changed my mind.", expect="not_unknown")


def test_an_idempotent_effect_is_retaken_under_one_operation_id_until_use_by(world, clock):
    approval = world.propose("tag_order")
    first = world.claim(approval)
    clock(minutes=6)

    assert world.claim(approval, "second")["operation_id"] == first["operation_id"]
    clock(days=1)
    world.claim(approval, "third", expect="effect_unknown")


def test_the_effect_class_is_pinned_at_the_claim(world, clock):
    approval = world.approved()
    world.claim(approval)
    world.publish({**POLICY, "tools": {"refund": {"effect": "idempotent"}}})
    clock(minutes=6)

    world.claim(approval, "second", expect="effect_unknown")


def test_a_lease_is_renewed_only_by_its_holder(world, clock):
    approval = world.approved()
    world.claim(approval, lease=60)
    world.report(approval, "attempted", "stranger", expect="not_the_holder")
    world.report(approval, "verified", "stranger", expect="not_the_holder")

    for _ in range(3):
        clock(seconds=45)
        tasks.sweep_timers()
        assert world.report(approval, "attempted")["effect"]["state"] == "attempted"
    world.report(approval, "unknown")
    world.report(approval, "attempted", expect="not_the_holder")
    assert world.report(approval)["effect"]["state"] == "verified"


def test_a_rejection_is_final_unless_retryable(world):
    approval = world.approved()
    world.claim(approval)

    for _ in range(2):
        assert world.report(approval, "rejected", retryable=True)["effect"]["state"] == "none"
    world.claim(approval, "second")
    world.report(approval, "rejected", "second", result="No funds.")
    assert world.claim(approval, "third", expect="already_done")["effect"]["state"] == "rejected"


def test_a_late_report_from_a_former_holder_is_taken_and_raises_the_alert(world):
    approval = unknown(world)
    world.act(approval, "reconcile", happened=False, evidence="Not found yet.")
    world.claim(approval, "second")

    world.report(approval, "rejected", expect="not_the_holder")
    late = world.report(approval, result="first")["effect"]
    assert (late["state"], late["duplicate"]) == ("verified", True)
    assert world.report(approval, claim_id="second", result="second")["effect"]["result"] == "first"
    assert [entry.action for entry in world.audit(approval)].count("approval.duplicate_effect") == 1


def test_a_verified_undo_compensates_the_original(world):
    original = world.approved()
    world.claim(original)
    world.report(original)
    undo = world.approved("charge", run="later", undoes=original["id"])

    world.claim(undo)
    assert world.read(original)["effect"]["state"] == "verified"
    world.report(undo)
    assert world.claim(original, expect="already_done")["effect"]["state"] == "compensated"


def test_a_claim_can_travel_with_its_proposal(world):
    read = world.propose("get_order", claim={"claim_id": "claim-1"})
    write = world.propose(claim={"claim_id": "claim-1"})

    assert (read["effect"]["state"], read["claim"]["operation_id"]) == ("attempted", read["effect"]["operation_id"])
    assert write["claim_error"]["code"] == "not_approved"
    assert [entry.action for entry in world.audit(write)] == ["approval.proposed"]
    world.report(read, result=[1])
    assert world.replay(read, claim={"claim_id": "again"})["claim_error"]["effect"]["result"] == [1]


def test_cancelling_is_for_the_agent_the_requester_and_operators_until_the_claim(world):
    for who in ("support", "max", "omar"):
        assert world.act(world.propose(requested_by="max@example.com"), "cancel", who=who)["status"] == "cancelled"
    approval = world.approved()
    world.act(approval, "cancel", who="ana", expect=403)
    world.claim(approval)
    world.act(approval, "cancel", expect="already_claimed")


def test_people_neither_claim_nor_report(world):
    approval = world.approved()

    world.act(approval, "claim", who="omar", claim_id="x", action=approval["action"], expect=403)
    world.act(approval, "effect", who="omar", claim_id="x", state="verified", expect=403)


def test_pausing_an_agent_stops_proposals_and_claims_at_once(world):
    approval = world.approved()
    accounts.pause_agent(world.system, world.agent)

    assert world.propose("get_order")["reason_code"] == "agent_paused"
    world.claim(approval, expect="agent_paused")
    accounts.pause_agent(world.system, world.agent, paused=False)
    world.claim(approval)


def test_after_a_restore_unsettled_writes_are_unknown_and_claims_are_held(world):
    pending, approved, read = world.propose(run="a"), world.approved(run="b"), world.propose("get_order")

    assert services.hold_after_restore(world.workspace) == 2
    fresh = world.approved(run="c")
    world.claim(read)
    for held in (approved, fresh):
        world.claim(held, expect="restore_hold")

    assert services.release(world.actor("omar"))
    world.claim(fresh)
    world.claim(approved, expect="effect_unknown")
    world.claim(world.decide(pending), expect="effect_unknown")


@pytest.mark.parametrize("decided", ["before the backup", "again after the restore"])
def test_after_a_restore_a_plans_steps_may_have_run_too(world, decided):
    plan = world.propose(plan=[{"tool": tool, "arguments": {}} for tool in ("close", "get_order")])
    if decided == "before the backup":
        world.decide(plan)
    services.hold_after_restore(world.workspace)
    services.release(world.actor("omar"))
    world.decide(plan)

    step = world.propose("close", {}, plan_id=plan["id"], step=0)
    world.claim(step, expect="effect_unknown")
    world.claim(world.propose("get_order", {}, plan_id=plan["id"], step=1))
    world.act(step, "reconcile", happened=False, evidence="It is still open.")
    world.claim(step)


def test_a_new_resume_token_is_a_new_delivery_while_unclaimed(world):
    world.add_runtime()
    approval = world.propose(resume={"token": "first"})
    world.replay(approval, resume={"token": "second"})
    world.decide(approval)

    world.replay(approval, resume={"token": "second"})
    world.replay(approval, resume={"token": "third"})
    world.claim(approval)
    world.replay(approval, resume={"token": "fourth"})
    assert [one["data"]["resume_token"] for one in world.resumes(approval)] == ["second", "third"]
    assert "fourth" not in str(list(Approval.objects.values()))


def test_only_an_operator_redelivers_and_only_a_resolved_request(world):
    world.add_runtime()
    approval = world.propose()
    world.act(approval, "redeliver", who="omar", expect="nothing_to_deliver")
    world.decide(approval)

    world.act(approval, "redeliver", expect=403)
    assert world.act(approval, "redeliver", who="omar")["delivery"]["state"] == "pending"


def test_a_repeated_reconciliation_cannot_clear_a_later_attempt(world):
    approval = unknown(world)
    nothing = {"happened": False, "evidence": "No such refund.", "claim_id": approval["effect"]["claim_id"]}
    world.act(approval, "reconcile", **nothing)
    world.claim(approval, "second")
    world.report(approval, "unknown", "second")

    world.act(approval, "reconcile", expect="not_unknown", **nothing)


@pytest.mark.parametrize("stricter", [{}, {"owner_may_approve": True, "step_up": True}])
def test_a_stricter_policy_drops_a_vote_that_it_would_have_refused(world, stricter):
    world.add_agent("support", owner="ana")
    world.publish({"default": {**POLICY["default"], "owner_may_approve": True}})
    approval = world.approved()
    world.publish({"default": {**POLICY["default"], **stricter}})

    world.claim(approval, expect="authority_revoked")
    world.decide(world.act(approval, "reopen"), expect=403)


def test_a_read_undoes_nothing(world):
    original = world.approved()
    world.claim(original)
    world.report(original)

    world.report(world.propose("get_order", undoes=original["id"], claim={"claim_id": "claim-1"}))
    assert world.read(original)["effect"]["state"] == "verified"


def test_a_redacted_value_stays_hidden_in_what_arrives_later(world, clock):
    single, plan = world.propose(arguments=CARD), world.propose(plan=[{"tool": "refund", "arguments": CARD}])
    clock(days=2)

    for approval in (single, plan):
        reopened = world.act(approval, "reopen", before={"card": "other", "link": f"/cards/{CARD['card']}?full"})
        assert "other" not in str(reopened["before"])
        assert CARD["card"] not in str(reopened)


def test_a_redacted_number_is_hidden_in_the_rest_of_the_proposal(world):
    approval = world.propose(arguments={**CARD, "card": 185000.55}, summary="Pay 185000.55", after={"due": 185000.55})

    assert "185000.55" not in str(approval)


def test_a_lease_from_a_clock_that_was_ahead_ends_in_its_own_time(world, clock):
    ahead, renewed = world.approved(), world.approved(run="other")
    clock(minutes=10)
    world.claim(ahead, lease=60)
    clock(minutes=-10)
    world.claim(renewed, lease=60)
    world.report(renewed, "attempted", lease="1h")

    tasks.shorten_overlong_leases()
    clock(seconds=61)
    assert [world.read(one)["effect"]["state"] for one in (ahead, renewed)] == ["unknown", "attempted"]


@pytest.mark.parametrize("retryable", [False, True])
def test_a_retrys_rejection_says_nothing_of_the_attempt_before_it(world, clock, retryable):
    approval = world.propose("tag_order")
    world.claim(approval)
    clock(minutes=6)

    for retry in ("second", "third"):
        world.claim(approval, retry)
        assert world.report(approval, "rejected", retry, retryable=retryable)["effect"]["state"] == "unknown"
    world.act(approval, "cancel", expect="already_claimed")
    assert world.get(f"/runs/{approval['run_id']}")["verdict"] == "uncertain_effect"

    world.act(approval, "reconcile", happened=False, evidence="The order has no such tag.")
    world.claim(approval, "fourth")
    assert world.report(approval, "rejected", "fourth")["effect"]["state"] == "rejected"


def test_a_read_that_is_tried_again_can_be_rejected(world, clock):
    approval = world.propose("get_order")
    world.claim(approval)
    clock(minutes=6)
    world.claim(approval, "second")

    assert world.report(approval, "rejected", "second")["effect"]["state"] == "rejected"
