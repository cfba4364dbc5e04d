import pytest

from tests.runs.helpers import COMPLETED, read, runs_of, send, start, verdict
from tests.support.world import World


def test_a_known_key_has_only_its_unset_fields_filled(world):
    run = start(world, "ticket", title="First", contract={"outcome": "Refunded"})
    more = {"title": "Second", "correlation_id": "c-1", "contract": {"outcome": "Other", "heartbeat_every": "1h30m"}}
    again = world.post("/runs", {"key": "ticket", **more})
    assert (again["id"], again["title"], again["correlation_id"]) == (run["id"], "First", "c-1")
    assert again["contract"] == {"outcome": "Refunded", "heartbeat_every": "1h30m"}


def test_a_redelivered_trigger_finds_the_same_run(world):
    trigger = {"kind": "kafka", "id": "orders/3/1177"}
    run = start(world, "first", trigger=trigger, correlation_id="c-9")
    assert world.post("/runs", {"key": "second", "trigger": trigger})["id"] == run["id"]
    start(world, "third", trigger={"kind": "sqs", "id": "orders/3/1177"})
    for query in (
        "trigger_kind=kafka",
        "correlation_id=c-9",
        "key=first",
        "trigger_kind=kafka&trigger_id=orders/3/1177",
    ):
        assert [one["id"] for one in runs_of(world, query)] == [run["id"]]


def test_assigning_raises_the_epoch_unless_that_worker_holds_it(world):
    run = start(world)
    epochs = [world.post(f"/runs/{run['id']}/assign", {"worker": worker})["epoch"] for worker in "aab"]
    assert [run["epoch"], *epochs] == [1, 2, 2, 3]
    world.propose(run=run["key"], epoch=2, expect="stale_epoch")


def test_an_older_epochs_finish_ends_nothing(world):
    run = start(world)
    world.post(f"/runs/{run['id']}/assign", {"worker": "new"})
    request = world.propose(run=run["key"], epoch=2)
    send(world, run, {**COMPLETED, "epoch": 1})
    assert (world.read(request)["status"], verdict(world, run)) == ("pending", "waiting_for_approval")


@pytest.mark.parametrize("status", ["completed", "failed", "cancelled"])
def test_a_finish_cancels_the_requests_of_the_run_and_its_children(world, status):
    parent = start(world, "parent")
    child = start(world, "child", parent="parent")
    requests = [world.propose(run=key) for key in ("parent", "child")]
    send(world, parent, {"type": "finished", "status": status})
    assert [world.read(one)["status"] for one in requests] == ["cancelled", "cancelled"]
    assert verdict(world, child) == "cancelled"
    send(world, child, COMPLETED)
    assert verdict(world, child) == "unverified_complete"


def test_cancelling_a_child_spares_its_sibling_and_assigning_revives_a_tree(world):
    parent = start(world, "parent")
    one, other = (start(world, parent=parent["id"]) for _ in range(2))
    assert world.post(f"/runs/{one['id']}/cancel", {"reason": "No."}, who="omar")["verdict"] == "cancelled"
    assert verdict(world, other) == "dispatched"
    world.post(f"/runs/{parent['id']}/cancel")
    world.post(f"/runs/{parent['id']}/assign", {"worker": "w"})
    assert [verdict(world, run) for run in (parent, one, other)] == ["dispatched", "cancelled", "dispatched"]


def test_a_finished_run_is_not_cancelled(world):
    run = start(world)
    send(world, run, COMPLETED)
    assert world.post(f"/runs/{run['id']}/cancel")["verdict"] == "unverified_complete"


def test_a_run_with_requests_cannot_change_trees(world):
    world.propose(run="busy")
    world.post("/runs", {"key": "busy", "parent": "new"}, expect="parent_conflict")
    assert not runs_of(world, "key=new")
    start(world, "idle")
    assert world.post("/runs", {"key": "idle", "parent": "busy"})["parent"]
    world.post("/runs", {"key": "busy", "parent": "idle"}, expect="parent_conflict")


def test_a_key_may_look_like_an_id(world):
    key = "run_" + "0" * 32
    assert world.propose(run=key)["run_id"] == world.propose(run=key)["run_id"] != key


def test_an_id_names_its_run_although_another_run_has_it_as_its_key(world):
    first = start(world)["id"]
    assert world.post("/runs", {"key": first}, expect=201)["id"] != first
    assert world.propose(run=first)["run_id"] == first


def test_only_listed_agents_and_entitled_people_see_a_run(world):
    for name in ("helper", "checker", "stranger"):
        world.add_agent(name)
    run = start(world, agents=["helper"], contract={"verifiers": ["checker"]})
    path = f"/runs/{run['id']}"
    for who, status in {"helper": 200, "checker": 200, "stranger": 404, "ida": 200, "ana": 404}.items():
        world.get(path, who=who, expect=status)
    World().get(path, who="omar", expect=404)
    world.propose(run=run["id"], who="stranger", expect=404)
    world.propose(run=run["id"], who="checker", expect="verifier_only")
    send(world, run, COMPLETED, who="checker", expect="verifier_only")
    world.propose(run=run["id"], who="helper")
    assert "call_salt" in read(world, run) and "call_salt" not in world.get(path, who="ana")
    for who in ("ana", "ida"):
        world.post(f"{path}/cancel", who=who, expect=403)


def test_lists_page_without_gaps(world):
    made = [start(world)["id"] for _ in range(5)]
    first = world.get("/runs?limit=3")
    second = world.get(first["next"].partition("/api/v1")[2])
    assert sorted(run["id"] for run in first["results"] + second["results"]) == sorted(made)
    assert second["next"] is None
