"""Against a stand-in: see conductor_standin.py."""

import secrets

import httpx
import pytest

from approvals.models import Approval
from approvals.services.resumes import resume_token
from foundation.deliveries.errors import SendError
from foundation.deliveries.models import Delivery
from foundation.deliveries.services import check_runtime
from integrations.engines.conductor import server as conductor_server
from runs.models import Event, Run
from secondkey.crashtest.rig.processes import eventually
from tests.integrations.engines import engines
from tests.integrations.engines.conductor_standin import LOST, Conductor
from tests.integrations.engines.engines import deliver
from tests.support.outbox import deliver_due
from tests.support.servers import Workspace


def refund(order="W1", amount=80, **more):
    return "refund", {"order": order, "amount": amount, **more}


@pytest.fixture
def standin():
    with Conductor() as running:
        yield running


@pytest.fixture
def conductor(standin, world, settings):
    standin.runtime = engines.connect(
        world, settings, kind="conductor", url=standin.url, requester_field="context.user"
    )
    return standin


def follow():
    assert engines.follow() == []


def waiting(world):
    follow()
    found = world.get("/approvals?status=pending")["results"]
    return sorted(found, key=lambda approval: approval["title"])


def run_of(world, approval):
    follow()
    return world.get(f"/runs/{approval['run_id']}")


def respond(conductor, workflow):
    return httpx.post(
        f"{conductor.url}/api/agent/{workflow['workflowId']}/respond", json={"approved": True}, trust_env=False
    )


def test_a_waiting_task_is_found_reviewed_claimed_answered_and_reported(conductor, world):
    workflow = conductor.run([refund(card="4242 marker")], context={"user": " Dana@Example.com"})
    [approval] = waiting(world)
    assert waiting(world) == [approval]
    assert set(approval["action"]["arguments"]) == {"order", "amount", "card"}
    world.decide(approval, by="dana", expect="duty_conflict")
    assert world.send("POST", f"/approvals/{approval['id']}/decisions", edit(approval), who="ana").status_code >= 400
    world.decide(approval, "send_back", reason="Ask first.", expect="send_back_off")
    world.decide(approval, reason="Fine by me, says Ana.")

    resume = deliver(approval["id"])
    assert resume.state == "delivered" and world.read(approval)["effect"]["state"] == "attempted"
    assert conductor.gates(workflow)[0]["workerId"] == resume.id
    assert (conductor.ran, conductor.prompts, conductor.interpreted) == ([("refund", "W1")], [], [])

    run = run_of(world, approval)
    assert world.read(approval)["effect"]["state"] == "verified"
    assert run["verdict"] == "unverified_complete"
    totals = [run["totals"][name] for name in ("model_calls", "tool_calls", "input_tokens", "output_tokens")]
    assert totals == [2, 1, 200, 40] and run["totals"]["cost"]
    assert "marker" not in str(list(Event.objects.values()))


def edit(approval):
    changes = [{"op": "replace", "path": "/amount", "value": 1}]
    return {"decision": "edit", "revision": 1, "fingerprint": approval["fingerprint"], "changes": changes}


def test_a_resume_sent_again_does_not_approve_the_next_turn(conductor, world):
    conductor.run([refund("W1")], [refund("W2")])
    [first] = waiting(world)
    deliver(world.decide(first)["id"])
    world.act(first, "redeliver", who="omar")
    assert deliver(first["id"]).state == "delivered"
    [second] = waiting(world)
    assert second["action"]["arguments"]["order"] == "W2" and conductor.ran == [("refund", "W1")]
    assert len(conductor.updates()) == 1


def test_a_turn_of_several_calls_is_one_plan_and_each_call_is_claimed(conductor, world):
    conductor.run([refund("W1"), ("get_order", {"order": "W2"}), refund("W3")])
    [plan] = waiting(world)
    assert [step["tool"] for step in plan["plan"]] == ["refund", "get_order", "refund"]
    assert deliver(world.decide(plan)["id"]).state == "delivered"
    follow()
    steps = [one for one in world.get("/approvals")["results"] if one["plan_id"] == plan["id"]]
    assert [step["effect"]["state"] for step in steps] == ["verified"] * 3 and len(conductor.ran) == 3
    assert world.read(plan)["status"] == "approved"


@pytest.mark.parametrize(
    ("turn", "ran"),
    [([("get_order", {"order": "W1"})], 1), ([("wire_money", {})], 0), ([refund(), ("wire_money", {})], 0)],
)
def test_what_policy_settles_at_once_is_answered_too(conductor, world, turn, ran):
    workflow = conductor.run(turn)
    assert waiting(world) == waiting(world) == []
    deliver_due()
    assert (workflow["status"], len(conductor.ran), len(conductor.updates())) == ("COMPLETED", ran, 1)


@pytest.mark.parametrize("ending", ["denied", "expired"])
def test_a_rejection_ends_the_execution_as_completed_and_the_run_as_cancelled(conductor, world, clock, ending):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    world.decide(approval, "deny") if ending == "denied" else clock(hours=25)
    assert world.read(approval)["status"] == ending
    assert deliver(approval["id"]).state == "delivered"
    assert (workflow["status"], workflow["variables"]["finishReason"]) == ("COMPLETED", "rejected")
    assert (conductor.ran, conductor.interpreted) == ([], [])
    assert run_of(world, approval)["verdict"] == "cancelled"
    assert not Delivery.objects.filter(type="run.cancelled").exists()


def test_the_answer_goes_to_the_child_that_asked(conductor, world):
    """Field report 8."""
    parent = conductor.run(context={"user": "dana@example.com"})
    forged = {"context": {"user": "nobody@example.com"}}
    children = [conductor.run([refund(order)], name="clerk", parent=parent, **forged) for order in ("W1", "W2")]
    assert respond(conductor, parent).status_code == 500
    first, second = waiting(world)
    assert first["requested_by"] == "dana@example.com"
    assert Run.objects.get(pk=first["run_id"]).parent.key == parent["workflowId"]

    deliver(world.decide(first)["id"])
    assert [update["workflowInstanceId"] for update in conductor.updates()] == [children[0]["workflowId"]]
    assert [one["id"] for one in waiting(world)] == [second["id"]]

    del conductor.workflows[children[1]["workflowId"]]
    assert deliver(world.decide(second)["id"]).state == "failed"
    assert len(conductor.updates()) == 1


def test_a_write_whose_reply_is_lost_is_confirmed_and_not_repeated(conductor, world):
    conductor.run([refund("W1")], [refund("W2")])
    [approval] = waiting(world)
    conductor.around_update = lambda update: update() and LOST
    assert deliver(world.decide(approval)["id"]).state == "pending"
    assert deliver(approval["id"]).state == "delivered"
    assert len(conductor.updates()) == 1 and conductor.ran == [("refund", "W1")]


def test_a_200_that_changed_nothing_is_tried_again_under_the_same_claim(conductor, world):
    conductor.run([refund()])
    [approval] = waiting(world)
    conductor.around_update = lambda update: 200
    assert "does not hold the answer" in deliver(world.decide(approval)["id"]).last_error
    conductor.around_update = lambda update: update()
    assert deliver(approval["id"]).state == "delivered" and len(conductor.ran) == 1


def test_a_task_cancelled_under_the_answer_is_not_a_delivery(conductor, world):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    conductor.around_update = lambda update: conductor.terminate(workflow) or update()
    assert deliver(world.decide(approval)["id"]).state == "failed"
    assert run_of(world, approval)["verdict"] == "cancelled"
    assert world.read(approval)["effect"]["state"] == "rejected"


@pytest.mark.parametrize("decided", [False, True])
def test_a_task_answered_elsewhere_is_flagged_once(conductor, world, decided):
    workflow = conductor.run([refund("W1")], [refund("W2")])
    [approval] = waiting(world)
    respond(conductor, workflow)
    if decided:
        deliver(world.decide(approval)["id"])
    follow()
    follow()
    resume = deliver(approval["id"])
    assert (resume.state, resume.last_error) == ("failed", "Approved in Conductor, not through Secondkey.")
    assert world.read(approval)["status"] == "cancelled" and conductor.updates() == []
    assert [entry.action for entry in world.audit()].count("run.answered_elsewhere") == 1


@pytest.mark.parametrize("change", ["rerun", "rerun with other input", "restart", "input alone"])
def test_an_approval_does_not_carry_over_to_a_task_that_has_changed(conductor, world, change):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    gate = conductor.gates(workflow)[0]
    if change == "restart":
        conductor.restart(workflow)
    elif change == "input alone":
        gate["inputData"]["tool_calls"][0]["inputParameters"]["amount"] = 400
    else:
        conductor.rerun(workflow, gate, **({} if change == "rerun" else {"amount": 400}))
    assert deliver(world.decide(approval)["id"]).state == "failed"
    [again] = waiting(world)
    assert again["id"] != approval["id"] and conductor.updates() == []
    assert world.read(approval)["status"] in ("cancelled", "superseded")


def test_a_rerun_of_a_finished_execution_asks_again(conductor, world, clock):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    deliver(world.decide(approval)["id"])
    assert run_of(world, approval)["verdict"] == "unverified_complete"
    conductor.rerun(workflow, conductor.gates(workflow)[0])
    [again] = waiting(world)
    assert again["run_id"] == approval["run_id"] and len(conductor.ran) == 1
    assert deliver(world.decide(again)["id"]).state == "delivered" and len(conductor.ran) == 2


@pytest.mark.parametrize("turn", [[refund()], [refund("W1"), refund("W2")]], ids=["action", "plan"])
def test_an_approval_that_lapsed_in_an_outage_is_asked_again(conductor, world, clock, turn):
    conductor.run(turn)
    [approval] = waiting(world)
    conductor.stop()
    assert "Could not connect" in deliver(world.decide(approval)["id"]).last_error
    clock(hours=25)
    conductor.start()
    deliver(approval["id"])
    [again] = waiting(world)
    assert (again["id"], again["revision"], conductor.ran) == (approval["id"], 2, [])
    world.decide(again)
    deliver_due()
    assert len(conductor.ran) == len(turn)


@pytest.fixture
def checked(conductor, shop, settings):
    settings.OUTBOUND_ALLOW = ["127.0.0.1"]
    shop.records["/orders/W3"] = {"paid": 100, "customer": "Noa Berg", "parcels": []}
    return conductor


@pytest.mark.parametrize("turn", [[refund()], [refund("W3"), refund()]], ids=["action", "plan"])
def test_a_task_goes_on_waiting_while_a_fact_cannot_be_fetched_again(checked, shop, world, turn):
    checked.run(turn)
    [approval] = waiting(world)
    shop.records["/orders/W1"] = lambda: 500
    assert "cannot be claimed yet" in deliver(world.decide(approval)["id"]).last_error and checked.ran == []
    shop.records["/orders/W1"] = shop.order
    assert deliver(approval["id"]).state == "delivered" and len(checked.ran) == len(turn)


def test_a_task_whose_record_has_changed_is_asked_again(checked, shop, world):
    checked.run([refund()])
    [approval] = waiting(world)
    shop.order["paid"] = 90
    deliver(world.decide(approval)["id"])
    [again] = waiting(world)
    assert (again["id"], again["revision"], checked.ran) == (approval["id"], 2, [])
    assert deliver(world.decide(again)["id"]).state == "delivered" and checked.ran == [("refund", "W1")]


def test_a_turn_in_which_one_record_has_changed_runs_none_of_its_calls(checked, shop, world):
    workflow = checked.run([refund("W3"), refund()])
    [plan] = waiting(world)
    shop.order["paid"] = 90
    deliver(world.decide(plan)["id"])
    follow()
    assert workflow["variables"]["finishReason"] == "rejected" and checked.ran == []
    steps = [one for one in world.get("/approvals")["results"] if one["plan_id"] == plan["id"]]
    assert {step["effect"]["state"] for step in steps} <= {"none", "rejected"}


def test_a_policy_that_has_since_said_no_rejects_the_task(conductor, world):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    world.decide(approval)
    world.publish({"default": {"then": "deny"}})
    deliver_due()
    assert workflow["variables"]["finishReason"] == "rejected" and conductor.ran == []


def test_a_call_that_ran_with_other_arguments_is_not_verified(conductor, world):
    conductor.rewrite = lambda arguments: arguments | {"amount": 8000}
    conductor.run([refund()])
    [approval] = waiting(world)
    deliver(world.decide(approval)["id"])
    assert run_of(world, approval)["verdict"] == "uncertain_effect"


def test_another_agents_request_cannot_answer_the_task(conductor, world):
    conductor.run([refund()])
    [approval] = waiting(world)
    token = resume_token(Approval.objects.get(pk=approval["id"]))
    world.add_agent("other")
    copy = world.propose(
        who="other", run=approval["run"], call_id=approval["call_id"], resume={"runtime": "engine", "token": token}
    )
    assert deliver(world.decide(copy, "deny")["id"]).state == "failed" and conductor.updates() == []


def test_other_human_tasks_are_left_alone(conductor, world):
    conductor.add_task(conductor.run(), "HUMAN", "guardrail_human", "IN_PROGRESS", {"llm_output": "x"})
    assert waiting(world) == [] and not Run.objects.exists()


@pytest.mark.parametrize("fault", ["external", "nul", "nameless"])
def test_a_task_that_cannot_be_shown_is_never_approved_and_its_run_is_stuck(conductor, world, fault):
    workflow = conductor.run(
        [("get_order" if fault != "nameless" else None, {"order": "W\0" if fault == "nul" else "W"})]
    )
    if fault == "external":
        conductor.gates(workflow)[0] |= {"inputData": {}, "externalInputPayloadStoragePath": "task/input/1.json"}
    follow()
    deliver_due()
    assert conductor.updates() == [] and world.get("/approvals")["results"] == []
    assert run_of(world, {"run_id": Run.objects.get().id})["verdict"] == "stuck"


def test_without_a_task_index_running_workflows_are_walked_page_by_page(conductor, world, monkeypatch):
    monkeypatch.setattr(conductor_server, "PAGE", 2)
    conductor.indexes_tasks = False
    for number in range(5):
        conductor.run([refund(f"W{number}")])
    assert len(waiting(world)) == 5


def test_with_several_agents_an_execution_belongs_to_the_one_of_its_name(conductor, world):
    world.add_agent("billing", runtime="engine")
    for name in ("support", "billing", "stranger"):
        conductor.run([refund()], name=name)
    follow()
    assert sorted(Run.objects.values_list("agent__name", "title")) == [("billing", "billing"), ("support", "support")]


def test_a_tool_that_no_worker_polls_for_makes_the_run_unreachable(conductor, world, clock):
    conductor.has_workers = False
    conductor.run([refund()])
    [approval] = waiting(world)
    deliver(world.decide(approval)["id"])
    assert run_of(world, approval)["verdict"] == "working"
    clock(seconds=20)
    assert run_of(world, approval)["verdict"] == "unreachable"
    conductor.has_workers = True
    assert run_of(world, approval)["verdict"] == "working"


def test_cancelling_a_run_terminates_its_execution(conductor, world):
    parent = conductor.run()
    child = conductor.run([refund()], parent=parent)
    [approval] = waiting(world)
    world.post(f"/runs/{Run.objects.get(key=parent['workflowId']).id}/cancel", {}, who="omar")
    deliver_due()
    assert child["status"] == "TERMINATED" and parent["status"] != "RUNNING" and conductor.updates() == []
    assert set(Delivery.objects.filter(kind="event").values_list("state", flat=True)) == {"delivered"}
    assert run_of(world, approval)["verdict"] == "cancelled"


def test_an_execution_terminated_in_conductor_takes_its_request_out_of_the_inbox(conductor, world):
    workflow = conductor.run([refund()])
    [approval] = waiting(world)
    conductor.terminate(workflow)
    assert waiting(world) == [] and deliver(approval["id"]).state == "delivered"


@pytest.mark.parametrize(
    ("options", "required"),
    [
        ({}, ("authorization", "Bearer s3cret")),
        ({"auth_header": "X-API-Key"}, ("x-api-key", "s3cret")),
        ({"key_id": "k"}, ("x-authorization", "old")),
    ],
)
def test_each_way_to_authenticate(standin, world, settings, options, required):
    standin.keys, standin.required_header = {"k": "s3cret"}, required
    runtime = engines.connect(world, settings, kind="conductor", url=f"{standin.url}/api/", secret="wrong", **options)
    with pytest.raises(SendError, match="Check this runtime's API key"):
        check_runtime(world.system, runtime.id)
    engines.connect(world, settings, kind="conductor", url=f"{standin.url}/api/", secret="s3cret", **options)
    for _ in range(2):
        assert "no requester field" in check_runtime(world.system, runtime.id)
        standin.required_header = required  # An Orkes session has run out.


@pytest.mark.parametrize(("answer", "words"), [(404, "not the root"), ((200, b"<html>"), "not what Conductor sends")])
def test_the_test_button_knows_another_kind_of_server(conductor, world, answer, words):
    conductor.answer = lambda request: answer
    with pytest.raises(SendError, match=words):
        check_runtime(world.system, conductor.runtime.id)
    assert words in engines.follow()[0]


@pytest.mark.once
def test_the_example_works_through_celery(server, standin):
    slug = f"w{secrets.token_hex(4)}"
    example = (engines.EXAMPLES / "conductor.yaml").read_text()
    server.apply(example.replace("acme", slug).replace("http://127.0.0.1:8080", standin.url))
    workspace, workflow = (
        Workspace(server, {"workspace": slug}),
        standin.run([refund()], [("get_order", {"order": "W2"})]),
    )
    approval = workspace.decide(engines.request_for(workspace, "W1"))
    eventually(lambda: workflow["status"] == "COMPLETED")
    engines.verdict(workspace, approval, "unverified_complete")
    assert standin.ran == [("refund", "W1"), ("get_order", "W2")]
    # The server is shared, and should not go on searching a stand-in that has stopped.
    server.apply({"workspace": slug, "runtimes": [{"name": "agentspan", "kind": "poll"}]})
