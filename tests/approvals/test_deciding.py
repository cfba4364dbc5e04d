"""Promises 3, 4 and 6: who decides, by when, and that a decision is never lost."""

import dataclasses
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import services, tasks
from approvals.models import Approval, Decision
from approvals.schemas import DecisionInput
from foundation.accounts import services as accounts
from foundation.deliveries.models import Delivery
from tests.support.world import POLICY, World

LARGE = {"order": "W1", "amount": 620}


def only(**rule):
    return {"default": {"then": "review", "stages": [{"group": "support-leads"}], **rule}}


def away(world, absent, stand_in, by=None):
    now = timezone.now()
    actor = world.actor(by) if by else world.system
    accounts.add_absence(
        actor, world.people[absent], world.people[stand_in], now - timedelta(seconds=1), now + timedelta(days=2)
    )


def test_stages_are_taken_in_order_and_each_needs_its_quorum(world):
    world.add_runtime()
    approval = world.propose(arguments=LARGE)

    world.decide(approval, by="bo", expect="not_a_reviewer")
    assert world.decide(approval, by="ana")["owner"] == "finance"
    assert world.decide(approval, by="bo")["status"] == "pending"
    assert world.resumes(approval) == []
    done = world.decide(approval, by="cy")

    assert (done["status"], done["delivery"]["state"]) == ("approved", "pending")
    assert [one["by"] for one in done["decisions"]] == ["ana@example.com", "bo@example.com", "cy@example.com"]
    assert [one["type"] for one in world.resumes(approval)] == ["approval.resolved"]


@pytest.mark.parametrize("decision", ["approve", "deny", "edit"])
@pytest.mark.parametrize("spelling", ["dana@example.com", " DANA@Example.com ", "Dana <dana@example.com>"])
def test_the_requester_cannot_decide_even_as_an_admin(world, decision, spelling):
    """Promise 3 and field report 12."""
    world.save_person("dana", ["reviewer", "admin", "operator"], ["support-leads"])
    approval = world.propose(requested_by=spelling)

    world.decide(approval, decision, by="dana", expect="duty_conflict")
    refusal = world.audit(approval)[-1]
    assert (refusal.action, refusal.facts["own_action"]) == ("approval.refused", True)
    assert world.decide(approval, by="ana")["status"] == "approved"


def test_agents_admins_and_outsiders_never_decide(world):
    approval = world.propose()

    world.decide(approval, by="support", expect="not_a_reviewer")
    world.decide(approval, by="omar", expect="not_a_reviewer")
    world.decide(approval, by="ida", expect="not_a_reviewer")
    world.decide(approval, by="bo", expect=404)
    assert not Decision.objects.exists()


def test_the_agents_owner_decides_only_where_the_rule_says_so(world):
    world.add_agent("support", owner="ana")
    approval = world.propose()
    world.decide(approval, expect="duty_conflict")
    world.add_agent("support", owner="omar")
    world.decide(approval, expect="duty_conflict")

    world.add_agent("support", owner="ana")
    world.publish(only(owner_may_approve=True))
    assert world.approved()["status"] == "approved"


def test_one_person_fills_one_place(world):
    world.save_person("ana", groups=["support-leads", "finance"])
    approval = world.propose(arguments=LARGE)
    first = world.decide(approval)

    assert world.decide(approval) == first
    world.decide(approval, stage=1, expect="duty_conflict")
    world.decide(approval, reason="And for finance.", expect="duty_conflict")
    world.decide(approval, by="bo")
    assert world.decide(approval, by="bo")["status"] == "pending"


def test_a_right_given_to_oneself_after_the_request_does_not_count(world):
    world.save_person("eve", ["admin"])
    earlier = world.propose()
    world.save_person("eve", ["admin", "reviewer"], ["support-leads"], by="eve")

    world.decide(earlier, by="eve", expect="duty_conflict")
    assert world.decide(world.propose(), by="eve")["status"] == "approved"


def test_a_stand_in_decides_for_the_absent_member_and_both_are_on_record(world):
    away(world, "ana", "max")

    decided = world.decide(world.propose(), by="max")
    assert (
        decided["decisions"][0] | {"by": "max@example.com", "on_behalf_of": "ana@example.com"}
        == decided["decisions"][0]
    )
    world.claim(decided)


def test_a_stand_in_is_no_way_round_segregation(world):
    away(world, "dana", "max")
    world.decide(world.propose(requested_by="dana@example.com"), by="max", expect="duty_conflict")
    world.decide(world.propose(requested_by="max@example.com"), by="max", expect="duty_conflict")


def test_a_member_and_their_stand_in_share_one_seat(world):
    away(world, "bo", "max")
    approval = world.approved(arguments=LARGE)

    world.decide(approval, by="max")
    world.decide(approval, by="bo", expect="duty_conflict")
    assert world.decide(approval, by="cy")["status"] == "approved"


def test_making_oneself_a_stand_in_after_the_request_does_not_count(world):
    world.save_person("eve", ["admin", "reviewer"])
    approval = world.propose()
    away(world, "ana", "eve", by="eve")

    world.decide(approval, by="eve", expect="duty_conflict")


def test_a_solo_workspace_lifts_the_bars_and_says_so(db):
    world = World(solo=True, people={"omar": (["admin", "reviewer"], ["support-leads"])})
    approval = world.edit(world.propose(requested_by="omar@example.com"), by="omar", amount=70)

    assert world.decide(approval, by="omar")["status"] == "approved"
    assert world.audit(approval)[-1].solo


def test_turning_solo_on_does_not_free_a_request_made_before(world):
    approval = world.propose(requested_by="dana@example.com")
    accounts.update_workspace(world.system, solo=True)

    world.decide(approval, by="dana", expect="duty_conflict")


def test_a_review_without_stages_goes_to_the_admins(world):
    world.save_person("eve", ["admin"])
    world.publish({"default": {"then": "review"}})

    assert world.decide(world.propose(), by="eve")["status"] == "approved"


def test_a_decision_names_the_revision_that_was_seen(world):
    approval = world.propose()

    world.decide({**approval, "fingerprint": "sha256:00"}, expect="stale_revision")
    world.decide({**approval, "revision": 2}, expect="stale_revision")
    world.decide(approval)
    world.decide(approval, "deny", by="dana", expect="not_pending")


@pytest.mark.parametrize(
    ("decision", "body", "pointer"),
    [
        ("deny", {"reason": "  "}, "/reason"),
        ("edit", {}, "/changes"),
        ("approve", {"changes": [{"op": "remove", "path": "/order"}]}, "/changes"),
        ("approve", {"stop_run": True}, "/stop_run"),
        ("approve", {"answer": {"a": 1}}, "/answer"),
    ],
)
def test_an_incomplete_decision_is_refused(world, decision, body, pointer):
    assert world.decide(world.propose(), decision, expect=400, **body)["errors"][0]["pointer"] == pointer


def test_a_rule_can_require_a_reason(world):
    world.publish(only(require_reason=True))
    approval = world.propose()

    world.decide(approval, expect=400)
    assert world.decide(approval, reason="Photo attached.")["status"] == "approved"


def test_step_up_refuses_tokens_and_takes_a_fresh_factor(world):
    world.publish(only(step_up=True))
    approval = world.propose()
    world.decide(approval, expect="step_up_required")

    ana = dataclasses.replace(world.actor("ana"), factor_at=timezone.now())
    given = DecisionInput(decision="approve", revision=1, fingerprint=approval["fingerprint"])
    assert services.decide(ana, approval["id"], given).status == "approved"


def test_a_late_decision_is_refused_with_no_timer_running(world, clock):
    """Promise 4 and field report 10."""
    world.add_runtime()
    approval = world.propose()
    clock(hours=24, seconds=1)

    world.decide(approval, expect="not_pending")
    assert Approval.objects.get().status == "expired"
    assert [one["data"]["approval"]["status"] for one in world.resumes(approval)] == ["expired"]


def test_expiry_resumes_the_run_once_and_is_credited_to_nobody(world, clock):
    """Field report 11."""
    world.add_runtime()
    approval = world.propose(deadline=(timezone.now() + timedelta(minutes=5)).isoformat())
    clock(minutes=6)

    tasks.sweep_timers()
    tasks.sweep_timers()
    world.decide(approval, expect="not_pending")

    (resume,) = world.resumes(approval)
    assert (resume["data"]["approval"]["status"], resume["data"]["approval"]["decisions"]) == ("expired", [])
    assert [entry.actor_kind for entry in world.audit(approval) if entry.action == "approval.expired"] == ["system"]


def test_reads_and_lists_are_right_with_no_timer_running(world, clock):
    first, _ = world.propose(), world.propose()
    clock(days=2)

    assert world.read(first)["status"] == "expired"
    assert world.get("/approvals?status=pending")["results"] == []


def test_a_proposal_can_only_shorten_the_deadline(world):
    assert world.propose(deadline="2999-01-01T00:00:00Z")["deadline"] < "2100"
    assert world.propose(deadline="2001-01-01T00:00:00Z")["status"] == "expired"


def test_a_condition_that_fails_never_lowers_the_bar(world):
    """Promise 4."""
    world.publish(
        {"rules": [{"name": "small", "when": "args.missing < 5", "then": "allow"}], "default": {"then": "allow"}}
    )
    approval = world.propose()

    assert approval["status"] == "pending"
    assert "small" in approval["policy"]["errors"][0]


@pytest.mark.parametrize(
    "broken", ["foundation.audit.services.recording.head_of", "approvals.services.resumes.enqueue_event"]
)
def test_a_decision_commits_with_its_audit_entry_and_resume_or_not_at_all(world, monkeypatch, broken):
    """Promise 6."""
    world.add_runtime()
    approval = world.propose()
    world.token("ana")

    with monkeypatch.context() as patch:
        patch.setattr(broken, lambda *_, **__: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            world.decide(approval)
    assert (world.read(approval), world.resumes(approval)) == (approval, [])

    world.decide(approval)
    assert [entry.action for entry in world.audit(approval)] == [
        "approval.proposed",
        "approval.decided",
        "approval.approved",
    ]
    assert len(world.resumes(approval)) == 1


def test_escalation_gives_its_recipients_the_right_to_decide_once_due(world, clock):
    approval = world.propose(arguments=LARGE)
    world.decide(approval, by="max", expect=404)
    clock(minutes=61)

    tasks.sweep_timers()
    tasks.sweep_timers()
    assert [entry.action for entry in world.audit(approval)].count("approval.escalated") == 1
    assert world.decide(approval, by="max")["owner"] == "finance"


def test_escalation_is_timed_from_the_start_of_its_stage(world, clock):
    world.publish(
        only(stages=[{"group": "support-leads"}, {"group": "finance", "escalate": [{"after": "1h", "to": "managers"}]}])
    )
    approval = world.propose()
    clock(minutes=50)
    world.decide(approval)

    clock(minutes=50)
    assert world.read(approval)["stages"][1]["open_to"] == ["finance"]
    clock(minutes=11)
    assert world.read(approval)["stages"][1]["open_to"] == ["finance", "managers"]


def test_a_request_that_too_few_can_approve_is_flagged_and_can_be_rerouted(world):
    world.save_person("eve", ["admin", "reviewer"], ["managers"])
    staffed, short = world.propose(arguments=LARGE), world.propose(arguments=LARGE, requested_by="bo@example.com")
    assert (staffed["short_handed"], short["short_handed"]) == (False, True)

    move = {"to": "managers", "reason": "Bo asked for it."}
    world.act(staffed, "reroute", who="omar", expect="not_short_handed", **move)
    world.act(short, "reroute", who="ana", expect=403, **move)
    assert not world.act(short, "reroute", who="eve", **move)["short_handed"]

    world.decide(short, by="ana")
    world.decide(short, by="cy")
    world.decide(short, by="eve", expect="duty_conflict")
    assert world.decide(short, by="max")["status"] == "approved"


def test_one_person_in_two_groups_cannot_staff_both_stages(world):
    world.save_person("dana", groups=[])
    world.save_person("cy", groups=[])
    world.save_person("ana", groups=["support-leads", "finance"])

    assert world.propose(arguments=LARGE)["short_handed"]


def test_the_flag_follows_changes_to_people(world):
    approval = world.propose(arguments=LARGE)
    world.save_person("cy", groups=[])

    tasks.flag_short_handed_in(world.workspace.id)
    assert world.read(approval)["short_handed"]


def test_removing_a_person_takes_their_vote_back(world):
    approval = world.approved(arguments=LARGE)
    accounts.remove_person(world.system, world.people["ana"])

    assert world.read(approval)["owner"] == "support-leads"


def test_comments_are_among_people(world):
    approval = world.propose(requested_by="max@example.com")
    world.act(approval, "comments", who="max", text="It arrived broken.", expect=201)
    for who in ("ida", "support"):
        world.act(approval, "comments", who=who, text="Hello", expect=403)

    path = f"/approvals/{approval['id']}/comments"
    assert [one["text"] for one in world.get(path, who="ana")["results"]] == ["It arrived broken."]
    assert world.get(path)["results"] == []


def test_each_sees_only_what_is_theirs_and_workspaces_never_see_each_other(world):
    """Promise 10."""
    other = World(policy=POLICY)
    world.add_agent("second")
    approval = world.propose(requested_by="max@example.com")

    def sees(place, who):
        listed = [one["id"] for one in place.get("/approvals", who=who)["results"]] == [approval["id"]]
        assert (place.send("GET", f"/approvals/{approval['id']}", who=who).status_code == 200) == listed
        return listed

    assert [who for who in [*world.people, *world.agents] if sees(world, who)] == [
        "ana",
        "dana",
        "max",
        "omar",
        "ida",
        "support",
    ]
    assert not any(sees(other, who) for who in [*other.people, *other.agents])
    other.decide(approval, expect=404)
    other.claim(approval, expect=404)


def test_an_agent_reads_its_waiting_request_in_one_query_after_its_token(world, django_assert_num_queries):
    approval = world.propose()
    with django_assert_num_queries(2):
        assert world.get(f"/approvals/{approval['id']}?wait=55") == approval


def test_a_request_whose_delivery_was_removed_is_still_read_and_redelivered(world):
    world.add_runtime()
    approval = world.approved()
    Delivery.objects.all().delete()
    assert world.read(approval)["delivery"]["state"] == "none"
    assert world.act(approval, "redeliver", who="omar")["delivery"]["state"] == "pending"
