"""Promise 5: no stays no. And requests end with their run."""

import pytest

LARGE = {"order": "W1", "amount": 620}


def child_of(world, key="child", parent="run-1"):
    world.post("/runs", {"key": key, "parent": parent}, expect=201)
    return key


def test_a_denied_action_is_not_asked_again_anywhere_in_the_run_tree(world):
    denied = world.decide(world.propose(), "deny", reason="The parcel arrived.")

    for run in ("run-1", child_of(world)):
        again = world.propose(run=run)
        assert (again["status"], again["reason_code"]) == ("denied", "denied_before")
        assert "The parcel arrived." in again["reason"]
    assert world.replay(denied)["reason_code"] == "reviewer"
    assert world.propose(run="unrelated")["status"] == "pending"


def test_the_denial_covers_every_revision(world):
    world.decide(world.edit(world.propose(), amount=70), "deny")

    for amount in (70, 80):
        assert world.propose(arguments={"order": "W1", "amount": amount})["reason_code"] == "denied_before"


def test_the_same_action_waiting_or_approved_under_another_call_is_denied_too(world):
    approved, waiting = world.approved(), world.propose()
    world.decide(world.propose(), "deny")

    assert [world.read(one)["reason_code"] for one in (approved, waiting)] == ["denied_before"] * 2
    world.claim(approved, expect="not_approved")


def test_reusing_the_call_id_never_undoes_a_denial(world):
    denied = world.decide(world.propose(), "deny")
    world.replay(denied, arguments={"order": "W1", "amount": 79}, expect=201)

    assert world.replay(denied)["status"] == "denied"


def test_no_other_tool_is_reached_unseen_after_a_denial(world):
    allowed_before = world.propose("send_note", {"text": "one"})
    world.decide(world.propose(arguments=LARGE), "deny")

    after = world.propose("send_note", {"text": "two"})
    assert [stage["group"] for stage in after["stages"]] == ["support-leads", "finance"]
    assert world.claim(allowed_before, expect="not_approved")["approval"]["status"] == "pending"
    assert world.propose("get_order")["status"] == "approved"


def test_a_rules_denial_holds_too_but_not_a_schemas(world):
    world.propose(arguments={"order": "W1"})
    assert world.propose("send_note")["status"] == "approved"

    world.propose("wire_out")
    assert world.propose("tag_order")["owner"] == "support-leads"


def test_what_a_person_approved_still_runs_after_a_sibling_is_denied(world):
    approved = world.approved()
    world.decide(world.propose(arguments=LARGE), "deny")

    world.claim(approved)


def test_stopping_the_run_denies_all_that_is_unclaimed(world):
    claimed, approved = world.approved("close"), world.approved("open")
    world.claim(claimed)
    waiting = world.propose("rename", run=child_of(world))

    world.decide(world.propose(), "deny", stop_run=True)
    assert [world.read(one)["reason_code"] for one in (approved, waiting)] == ["run_ended"] * 2
    assert world.report(claimed)["effect"]["state"] == "verified"
    assert world.propose("get_order")["reason_code"] == "run_ended"


@pytest.mark.parametrize("end", ["cancel", "completed", "failed"])
def test_requests_do_not_outlive_their_run(world, end):
    """Field report 9."""
    world.add_runtime()
    first = world.propose()
    second = world.propose(run=child_of(world))
    if end == "cancel":
        world.post(f"/runs/{first['run_id']}/cancel", {"reason": "Customer left."})
    else:
        world.post(f"/runs/{first['run_id']}/events", {"events": [{"id": "end", "type": "finished", "status": end}]})

    assert world.get("/approvals?status=pending", who="ana")["results"] == []
    for approval in (first, second):
        world.decide(approval, expect="not_pending")
        assert [one["data"]["approval"]["status"] for one in world.resumes(approval)] == ["cancelled"]
    assert ("Customer left." if end == "cancel" else end) in world.read(first)["reason"]


def test_an_ended_run_takes_proposals_once_assigned_again(world):
    run_id = world.propose()["run_id"]
    world.post(f"/runs/{run_id}/cancel", {"reason": "Stop."})
    assert world.propose()["reason_code"] == "run_ended"

    epoch = world.post(f"/runs/{run_id}/assign", {"worker": "again"})["epoch"]
    assert world.propose(epoch=epoch)["status"] == "pending"


def test_a_denial_sent_again_with_stop_run_is_not_taken_for_a_repeat(world):
    approval = world.propose()
    world.decide(approval, "deny")

    world.decide(approval, "deny", stop_run=True, expect="not_pending")


def test_only_an_operator_lifts_a_reviewers_stop(world):
    cut_off, finished = child_of(world, "cut-off"), child_of(world, "finished")
    ids = {run["key"]: run["id"] for run in world.get("/runs")["results"]}
    world.post(f"/runs/{ids[finished]}/events", {"events": [{"id": "end", "type": "finished", "status": "completed"}]})
    world.decide(world.propose(), "deny", stop_run=True)

    for key in ("run-1", cut_off, finished):
        world.post(f"/runs/{ids[key]}/assign", {"worker": "again"}, expect="run_stopped")
        assert world.audit({"id": ids[key]})[-1].facts["code"] == "run_stopped"
        assert world.propose("get_order", run=child_of(world, f"below-{key}", key))["reason_code"] == "run_ended"

    world.post(f"/runs/{ids['run-1']}/assign", {"worker": "anyone"}, who="omar")
    epoch = world.post(f"/runs/{ids['run-1']}/assign", {"worker": "again"})["epoch"]
    assert world.propose("get_order", epoch=epoch)["status"] == "approved"
