"""Races, on PostgreSQL: SQLite's single writer would hide a missing lock."""

import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from django.db import connection

from approvals import services, tasks
from approvals.models import Approval
from approvals.schemas import Proposal
from foundation.accounts.services import pause_agent
from foundation.core.transactions import write
from foundation.deliveries import hooks
from foundation.deliveries import services as deliveries
from foundation.deliveries.models import Delivery
from oversight.compliance.erasure import erase_run
from runs.services import lock_root
from tests.approvals.test_limits import TOTALS
from tests.support.world import POLICY, World

pytestmark = [pytest.mark.postgres, pytest.mark.django_db(transaction=True)]


@pytest.fixture
def world():
    made = World()
    made.add_runtime()
    for who in [*made.people, *made.agents]:
        made.token(who)
    return made


def at_once(calls):
    barrier = threading.Barrier(len(calls))

    def run(call):
        barrier.wait()
        try:
            # Past the pool's size the server answers 503, and a client sends the same again.
            while (response := call()) is not None and response.status_code == 503:
                connection.close()
            return response
        finally:
            connection.close()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def until_a_rival_waits():
    """Returns once another connection is waiting for a lock that this one holds."""
    for _ in range(1000):
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1 FROM pg_locks WHERE NOT granted AND pg_backend_pid() = ANY(pg_blocking_pids(pid))")
            if cursor.fetchone():
                return
        time.sleep(0.01)
    pytest.fail("The rival never waited.")


def while_it_waits_for_its_run(run_id, call, change):
    """The reply to `call`, which was sent before `change` and gets its run's lock only after it."""
    locked = threading.Event()

    def hold():
        with write():
            lock_root(run_id)
            locked.set()
            until_a_rival_waits()
            change()

    return at_once([hold, lambda: locked.wait(30) and call()])[1].json()


def posting(world, path, body, who="support"):
    return partial(world.send, "POST", path, body, who=who)


def claiming(world, approval, claim_id):
    return posting(world, f"/approvals/{approval['id']}/claim", {"claim_id": claim_id, "action": approval["action"]})


def approving(world, approval, who):
    seen = {"decision": "approve", "revision": 1, "fingerprint": approval["fingerprint"]}
    return posting(world, f"/approvals/{approval['id']}/decisions", seen, who)


def proposing(world, run, call_id, tool="refund"):
    action = {"tool": tool, "arguments": {"order": "W1", "customer": "c1", "amount": 90}}
    return posting(world, "/approvals", {"run": run, "call_id": call_id, "action": action})


def test_32_claims_at_once_give_one_go_ahead(world):
    approval = world.approved()

    answers = at_once([claiming(world, approval, f"claim-{n}") for n in range(32)])
    assert Counter(answer.json().get("code", "go") for answer in answers) == {"go": 1, "in_progress": 31}


def test_two_approvers_at_once_complete_a_quorum_of_two(world):
    for _ in range(8):
        approval = world.approved(arguments={"order": "W1", "amount": 620})

        answers = at_once([approving(world, approval, who) for who in ("bo", "cy")])
        assert sorted(answer.json()["status"] for answer in answers) == ["approved", "pending"]
        assert len(world.resumes(approval)) == 1


def test_the_same_proposal_at_once_in_a_new_run_makes_one_request(world):
    """Field report 2."""
    answers = at_once([proposing(world, "new", "same")] * 16)

    assert Counter(answer.status_code for answer in answers) == {201: 1, 200: 15}
    assert Approval.objects.count() == 1


def test_a_claim_and_a_cancel_never_both_win(world):
    for _ in range(8):
        approval = world.approved()

        answers = at_once([claiming(world, approval, "c"), posting(world, f"/approvals/{approval['id']}/cancel", {})])
        assert sorted(answer.status_code for answer in answers) == [200, 409]


def test_expiry_racing_a_late_click_gives_one_outcome(world, clock):
    """Field report 11."""
    approval = world.propose()
    clock(days=2)

    at_once([tasks.sweep_timers, tasks.sweep_timers, approving(world, approval, "ana")])
    assert [one["data"]["approval"]["status"] for one in world.resumes(approval)] == ["expired"]


def test_a_total_holds_against_32_proposals_at_once(world):
    world.publish(TOTALS)

    answers = at_once([proposing(world, f"run-{n}", "1") for n in range(32)])
    assert Counter(answer.json()["status"] for answer in answers) == {"approved": 4, "pending": 28}


@pytest.mark.parametrize("per", [{"per": "run"}, {"per": "agent", "over": "1h"}, {"per": "workspace", "over": "1h"}])
def test_a_budget_holds_against_32_proposals_at_once(world, per):
    world.publish({**POLICY, "budgets": [{**per, "max_actions": 5}]})

    answers = at_once(
        [proposing(world, "one" if per["per"] == "run" else f"run-{n}", str(n), "get_order") for n in range(32)]
    )
    assert Counter(answer.json()["reason_code"] for answer in answers) == {None: 5, "budget_exceeded": 27}


@pytest.mark.parametrize("rival", ["redeliver", "erase"])
def test_recording_a_delivery_does_not_deadlock_with_a_change_to_its_request(world, monkeypatch, rival):
    """The rival starts once the delivery's row is locked, and the recording goes on once the rival waits for a lock."""
    approval, recording = world.approved(), threading.Event()
    (delivery,) = deliveries.collect(world.actor("support"), limit=1)

    def hold_until_the_rival_waits(_):
        recording.set()
        until_a_rival_waits()

    def acknowledge():
        deliveries.acknowledge(world.actor("support"), delivery.id)

    def change():
        assert recording.wait(30)
        if rival == "redeliver":
            world.act(approval, "redeliver", who="omar")
        else:
            erase_run(world.system, approval["run_id"])

    monkeypatch.setattr(hooks.attempted, "_listeners", [hold_until_the_rival_waits, *hooks.attempted._listeners])
    at_once([acknowledge, change])

    stored = Delivery.objects.get(pk=delivery.id)
    assert (stored.state, bool(stored.payload)) == (("pending", True) if rival == "redeliver" else ("delivered", False))


@pytest.mark.parametrize("travels", ["alone", "with its proposal"])
@pytest.mark.parametrize("change", ["deny rule", "pause", "restore"])
def test_a_claim_that_waited_for_its_lock_meets_what_changed_meanwhile(world, change, travels):
    approval = world.propose("send_note")
    body = {"run": "run-1", "call_id": "new", "action": approval["action"], "claim": {"claim_id": "c"}}
    call = claiming(world, approval, "c") if travels == "alone" else posting(world, "/approvals", body)
    changes = {
        "deny rule": partial(world.publish, {"default": {"then": "deny"}}),
        "pause": partial(pause_agent, world.system, world.agent),
        "restore": partial(services.hold_after_restore, world.workspace),
    }

    answer = while_it_waits_for_its_run(approval["run_id"], call, changes[change])
    assert answer.get("claim_error", answer).get("code") in ("not_approved", "agent_paused", "restore_hold")


def test_a_proposal_that_waited_for_its_lock_counts_in_a_total_published_meanwhile(world):
    run_id = world.propose("get_order")["run_id"]
    while_it_waits_for_its_run(run_id, proposing(world, "run-1", "1"), partial(world.publish, TOTALS))

    assert world.propose(arguments={"customer": "c1", "amount": 311})["status"] == "pending"


def test_a_total_is_not_published_past_a_proposal_that_has_yet_to_commit(world):
    proposed = threading.Event()

    def propose():
        with write():
            action = {"tool": "refund", "arguments": {"order": "W1", "customer": "c1", "amount": 90}}
            services.propose(world.actor("support"), Proposal(run="run-1", call_id="1", action=action))
            proposed.set()
            until_a_rival_waits()

    def publish():
        assert proposed.wait(30)
        world.publish(TOTALS)

    at_once([propose, publish])
    assert world.propose(arguments={"customer": "c1", "amount": 311})["status"] == "pending"


def test_a_withdrawal_and_a_claim_never_both_succeed(world):
    for number in range(12):
        approval = world.approved(run=f"run-{number}")
        withdrawing = posting(world, f"/approvals/{approval['id']}/withdraw", {}, "ana")
        withdrawn, claimed = at_once([withdrawing, claiming(world, approval, "claim-1")])

        after = world.read(approval)
        outcome = (withdrawn.json().get("code"), claimed.json().get("code"), after["status"], after["effect"]["state"])
        assert outcome in [
            (None, "not_approved", "pending", "none"),
            ("already_claimed", None, "approved", "attempted"),
        ]


def test_nothing_stays_claimable_under_a_standing_approval_that_is_being_revoked(world):
    world.publish({"rules": [POLICY["default"] | {"standing": {"by": "args.order", "for": "1h"}}]})
    for number in range(6):
        first = world.decide(world.propose(run=f"run-{number}"), standing=True)
        covered = world.propose(run=first["run"])
        revoking = posting(world, f"/approvals/{first['id']}/revoke-standing", {}, "ana")
        proposal = {"run": first["run"], "call_id": "late", "action": first["action"]}
        proposing = posting(world, "/approvals", proposal, "support")
        _, _, late = at_once([revoking, claiming(world, covered, "claim-1"), proposing])

        after = world.read(covered)
        assert (after["status"], after["effect"]["state"]) in [("pending", "none"), ("approved", "attempted")]
        assert world.read(late.json())["status"] == "pending"


def test_a_search_says_so_when_it_could_not_index_a_locked_request(world):
    approval = world.propose(arguments={"order": "W55", "amount": 80})
    search = partial(world.send, "GET", "/runs?q=W55")
    with write():
        Approval.objects.select_for_update().get(pk=approval["id"])
        (meanwhile,) = at_once([search])
    assert meanwhile.json()["results"] == [] and "still being indexed" in meanwhile["Secondkey-Warning"]
    after = search()
    assert len(after.json()["results"]) == 1 and "Secondkey-Warning" not in after
