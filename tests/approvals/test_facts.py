import json
import threading
from datetime import UTC, datetime

import pytest
from django.db import connection

from approvals.models import Approval
from approvals.selectors.grounds import changes_for, grounds_for
from runs.services import fetching
from tests.support.shop import REFUND, REVIEW, shop_policy
from tests.support.world import TWO_STAGES, World

ALLOW = REVIEW | {"then": "allow"}
BOTH = ["/orders/W1", "/parcels/P1"]
CLAIM = {"claim_id": "claim-1"}


def results(approval):
    return [check["result"] for check in approval["checks"]]


def stored(approval):
    return Approval.objects.get(pk=approval["id"])


def seen(world, approval, who="ana"):
    return grounds_for(world.actor(who), stored(approval))[0]


def changes(world, approval, who="ana"):
    return [tuple(change.values()) for change in changes_for(world.actor(who), stored(approval))]


def refund(order="W1", amount=80):
    return {"tool": "refund", "arguments": {"order": order, "amount": amount}, "destination": None}


def test_a_proposal_is_judged_on_records_that_secondkey_fetches(world, shop):
    fine = world.propose()
    assert (fine["status"], fine["reason"]) == ("pending", None)
    assert fine["checks"] == [{"name": "Paid for", "result": "passed"}, {"name": "Arrived", "result": "passed"}]
    assert shop.received[0].headers["authorization"] == "Bearer shop-token"
    assert shop.asked() == BOTH
    assert [one["value"] for one in seen(world, fine).shown] == [100, "Zofia Quill"]

    waiting = world.propose(**refund("W2"))
    assert (waiting["status"], waiting["reason"]) == ("pending", "One is on its way.")
    wrong = world.propose(**refund("W2", 901))
    assert (wrong["reason_code"], wrong["reason"]) == ("sent_back", "Ask for less. One is on its way.")


def test_nothing_is_fetched_for_a_replay_or_for_a_claim_that_is_refused_anyway(world, shop):
    approval = world.propose()
    shop.asked()
    world.replay(approval)
    world.replay(approval, claim=CLAIM)
    world.claim(approval, expect="not_approved")
    world.decide(approval)
    world.claim(approval, arguments={"order": "W2"}, expect="fingerprint_mismatch")
    assert shop.asked() == []
    assert world.replay(approval, claim=CLAIM)["claim"]
    assert shop.asked() == BOTH
    world.claim(approval)
    assert shop.asked() == []


def test_an_action_that_is_allowed_and_claimed_in_one_call_fetches_once(world, shop):
    world.publish(shop_policy(ALLOW))
    assert world.propose(claim=CLAIM)["claim"]
    assert shop.asked() == BOTH


def test_no_transaction_is_open_while_a_fact_is_fetched(world, shop, monkeypatch):
    depths, outside, finish = [], len(connection.atomic_blocks), fetching.Fetcher.finish
    monkeypatch.setattr(
        fetching.Fetcher, "finish", lambda self: (depths.append(len(connection.atomic_blocks)), finish(self))
    )
    world.claim(world.decide(world.edit(world.propose(), amount=70), by="dana"))
    assert shop.asked() == BOTH * 3
    assert set(depths) == {outside}


def test_the_facts_of_a_batch_are_fetched_side_by_side(world, shop):
    together = threading.Barrier(4, timeout=4)
    for number in range(4):
        shop.records[f"/orders/B{number}"] = lambda: (together.wait(), (200, b'{"paid": 99, "parcels": []}'))[1]
    proposals = [{"run": f"run-{n % 2}", "call_id": f"c{n}", "action": refund(f"B{n}")} for n in range(4)]
    answers = world.post("/approvals/batch", {"proposals": proposals})["results"]
    assert [results(one) for one in answers] == [["passed", "passed"]] * 4


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (500, "shop answered with status 500"),
        ((302, b"", {"Location": "/orders/W2"}), "shop answered with status 302"),
        ((200, b"<html>"), "is not JSON"),
        ((200, b'"' + b"x" * 300_000 + b'"'), "larger than 256 KiB"),
        (b"no http", "could not be read"),
        (None, "did not answer within"),
    ],
    ids=["error", "redirect", "html", "huge", "garbage", "hangs"],
)
def test_a_destination_that_fails_asks_a_person_who_alone_is_told_why(world, shop, monkeypatch, answer, cause):
    world.publish(shop_policy(ALLOW))
    if answer is None:
        monkeypatch.setattr(fetching, "MOST_FETCH_SECONDS", 1)
    shop.records["/orders/W1"] = lambda: answer or threading.Event().wait(30) or 200
    approval = world.propose(claim=CLAIM)
    assert (approval["status"], results(approval)) == ("pending", ["unknown", "unknown"])
    assert cause in seen(world, approval).checks[0]["cause"]
    assert cause not in json.dumps(approval)
    world.claim(world.decide(approval))


def test_a_destination_is_not_blamed_for_a_record_that_there_was_no_time_to_ask_for(world, shop, monkeypatch):
    monkeypatch.setattr(fetching, "MOST_FETCH_SECONDS", 3)  # the order must arrive within it
    world.publish(shop_policy(facts=REFUND["facts"] | {"slow": {"from": "shop", "get": "/slow"}}))
    shop.records["/slow"] = lambda: threading.Event().wait(30) or 200
    unknown = seen(world, world.propose()).unknown
    assert "did not answer" in unknown["slow"]
    assert "before shop was asked" in unknown["parcels"]


def test_the_outbound_guard_stands_before_a_destination(world, shop, settings):
    settings.OUTBOUND_ALLOW, settings.LOOPBACK_ONLY = [], False
    assert "private address" in seen(world, world.propose()).unknown["order"]
    assert shop.asked() == []


def test_an_argument_cannot_change_the_path_and_a_missing_record_is_null(world, shop):
    approval = world.propose(**refund("../parcels/P1?x=#"))
    assert shop.asked() == ["/orders/..%2Fparcels%2FP1%3Fx%3D%23"]
    assert seen(world, approval).facts == {"order": None}


def test_a_nul_in_a_record_does_not_cut_its_text_short(world, shop):
    shop.records["/parcels/P1"]["state"] = "delivered\0 to the wrong door"
    assert results(world.propose()) == ["passed", "failed"]


def test_another_workspace_cannot_use_the_destination(world, shop):
    other = World()
    assert (
        "no destination called 'shop'"
        in other.post("/policies", {"policy": shop_policy(), "base_version": 1}, who="omar", expect=400)["detail"]
    )


def test_secrets_in_a_record_are_not_stored(world, shop):
    card = "tok-7f3a9c21"
    shop.order |= {"customer": f"Holder of {card}", "password": "hunter2hunter2"}
    approval = world.propose(arguments={"order": "W1", "amount": 80, "card": card})
    edited = world.edit(approval, amount=70)
    kept = json.dumps([revision.grounds for revision in stored(approval).history()])
    assert kept.count("Holder of [redacted:") == 4
    assert [secret for secret in (card, "hunter2", "zq@example.org") if secret in kept] == []
    world.claim(world.decide(edited, by="dana"), arguments={"order": "W1", "amount": 70, "card": card})


@pytest.mark.parametrize("then", ["review", "confirm"])
def test_facts_never_reach_the_agent_or_a_mere_requester(world, shop, then):
    world.add_runtime()
    world.save_person("rita", ["reviewer"])
    policy = shop_policy(rules=[{"name": "sum", "when": "totals.paid > 0", "then": then}] if then == "confirm" else [])
    if then == "review":
        policy["rules"] = [{"name": "odd", "when": "int(facts.order.customer) > 0", "then": "allow"}]
    world.publish(policy | {"totals": {"paid": {"tools": ["refund"], "sum": "facts.order.paid"}}})
    shop.order["paid"] = 73519
    approval = world.propose(requested_by="rita@example.com")
    rita, told = world.browser("rita"), [approval]
    pages = [f"/approvals/{approval['id']}", "/inbox", f"/runs/{approval['run_id']}"]
    told += [rita.get(page, follow=True).text for page in pages]
    world.decide(approval, by="rita" if then == "confirm" else "ana")
    shop.order["customer"] = "Zofia Renamed"
    told += [world.claim(approval, expect="stale_state"), world.act(approval, "reopen"), world.resumes(approval)]
    told += [world.read(approval, who="rita"), *(rita.get(page, follow=True).text for page in pages)]
    assert [word for word in ("Zofia", "73519", "73,519") if word in json.dumps(told)] == []
    assert seen(world, approval, "rita").withheld
    assert not seen(world, approval, "ida").withheld


def test_a_changed_value_makes_the_claim_stale_and_the_reopened_request_shows_it(world, shop):
    approval = world.approved()
    shop.order["paid"] = 90
    world.claim(approval, expect="stale_state")
    assert changes(world, approval) == [("show", "Paid", 100, 90)]
    reopened = world.act(approval, "reopen")
    assert (reopened["status"], changes(world, approval)) == ("pending", [("show", "Paid", 100, 90)])
    assert [one.grounds[0]["facts"]["order"]["paid"] for one in stored(approval).history()] == [100, 90]
    world.claim(world.decide(reopened))


def test_a_check_that_has_got_worse_makes_the_claim_stale_and_one_that_was_accepted_does_not(world, shop):
    fine, accepted = world.approved(), world.approved(**refund("W2"))
    shop.records["/parcels/P1"]["state"] = "returning"
    shop.records["/orders/W2"]["note"] = "Nobody was shown this."
    world.claim(fine, expect="stale_state")
    assert changes(world, fine) == [("check", "Arrived", "passed", "failed")]
    world.claim(accepted)


@pytest.mark.parametrize("stricter", [{"then": "deny"}, {"then": "review", "stages": TWO_STAGES}])
def test_a_rule_that_has_become_stricter_makes_the_claim_stale(world, shop, stricter):
    world.publish(shop_policy(rules=[{"name": "disputed", "when": "has(facts.order.dispute)", **stricter}]))
    approval = world.approved()
    shop.order["dispute"] = True
    world.claim(approval, expect="stale_state")
    assert world.act(approval, "reopen")["policy"]["rule"] == "disputed"


def test_a_check_that_a_new_policy_brings_is_evaluated_at_the_claim(world, shop):
    world.publish({"default": REVIEW})
    fine, waiting = world.approved(), world.approved(**refund("W2"))
    world.publish(shop_policy())
    world.claim(fine)
    world.claim(waiting, expect="stale_state")


def test_a_value_that_only_moves_with_the_clock_is_no_change(world, shop, clock):
    world.publish(shop_policy(show={"Age": "now - timestamp(facts.order.placed)"}))
    shop.order["placed"] = datetime.now(UTC).isoformat()
    first, second = world.approved(), world.approved()
    clock(minutes=10)
    world.claim(first)
    shop.order["placed"] = "2020-01-01T00:00:00Z"
    world.claim(second, expect="stale_state")


@pytest.mark.parametrize("path", BOTH)
def test_a_claim_gets_a_503_while_a_known_fact_cannot_be_had(world, shop, path):
    approval, record = world.approved(), shop.records[path]
    shop.records[path] = lambda: 500
    world.claim(approval, expect=503)
    world.replay(approval, claim=CLAIM, expect=503)
    assert world.read(approval)["effect"]["state"] == "none"
    shop.records[path] = record
    world.claim(approval)


def test_a_record_that_has_gone_makes_the_claim_stale(world, shop):
    approval = world.approved()
    del shop.records["/orders/W1"]
    world.claim(approval, expect="stale_state")


def test_a_retry_is_not_stopped_by_what_its_first_attempt_changed(world, shop):
    world.publish(shop_policy(effect="idempotent"))
    approval = world.approved()
    world.claim(approval)
    shop.order["paid"] = 20
    world.report(approval, "unknown")
    world.claim(approval, "claim-2")


def test_an_edit_is_fetched_for_and_checked_again(world, shop):
    world.publish(shop_policy(REVIEW | {"edits": "direct"}))
    approval = world.propose()
    assert "Ask for less." in world.edit(approval, amount=101, expect="edit_refused")["detail"]
    edited = world.edit(approval, order="W2")
    # Its editor has not seen the failed check, so the edit is no approval.
    assert (edited["status"], results(edited)) == ("pending", ["passed", "failed"])
    assert seen(world, edited).facts["order"]["paid"] == 900
    assert world.edit(edited, order="W1")["status"] == "approved"


def test_a_plan_takes_its_strictest_step_and_names_every_failed_check(world, shop):
    world.publish(shop_policy(ALLOW))
    plan = world.propose(plan=[refund(), refund("W2"), refund("W1", 500)])
    assert (plan["reason_code"], plan["reason"]) == ("sent_back", "Step 3: Ask for less. Step 2: One is on its way.")
    assert [check["step"] for check in plan["checks"] if check["result"] == "failed"] == [1, 2]


def test_what_an_earlier_step_changed_is_no_surprise_but_its_checks_still_hold(world, shop):
    actions = [refund("W1", 10), refund("W1", 20), refund("W1", 75), refund("W2")]
    plan = world.approved(plan=actions)

    def step(number):
        return world.propose(**actions[number], plan_id=plan["id"], step=number, claim=CLAIM)

    world.report(step(0))
    shop.order["paid"] = 70
    shop.records["/orders/W2"]["paid"] = 800
    assert step(1)["claim"]
    assert [step(number)["claim_error"]["code"] for number in (2, 3)] == ["stale_state"] * 2


def test_a_request_that_is_judged_again_after_a_pause_has_its_facts(world, shop):
    world.agent.paused = True
    world.agent.save()
    denied = world.propose()
    assert shop.asked() == []
    world.agent.paused = False
    world.agent.save()
    assert results(world.replay(denied, expect=201)) == ["passed", "passed"]


def test_a_check_reads_before_and_a_reopening_brings_the_new_one(world, shop):
    world.publish(shop_policy(checks=[*REFUND["checks"], {"name": "Open", "holds": "before.open"}]))
    approval = world.approved(before={"open": True})
    assert results(approval)[-1] == "passed"
    assert results(world.act(approval, "reopen", before={"open": False}))[-1] == "failed"
