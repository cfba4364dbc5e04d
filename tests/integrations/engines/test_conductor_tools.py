"""What the servers make of an approved call: reshaped, given secrets, and retried."""

from datetime import timedelta

import pytest
from django.utils import timezone

from approvals.models import Approval
from foundation.core.encryption import decrypt
from foundation.deliveries.errors import SendError
from foundation.deliveries.services import check_runtime
from integrations.engines.models import Execution
from runs.models import Event, Run
from tests.integrations.engines.conductor_standin import error
from tests.integrations.engines.engines import deliver
from tests.integrations.engines.test_conductor import conductor, follow, refund, run_of, standin, waiting

__all__ = ["conductor", "standin"]

SHAPES = [
    (flavour, kind) for flavour in ("oss", "standalone") for kind in ("worker", "post", "get", "mcp", "agent", "media")
] + [("discovery", "worker")]


def approve(conductor, world, *calls):
    workflow = conductor.run(list(calls))
    [approval] = waiting(world)
    deliver(world.decide(approval)["id"])
    return workflow, approval


def effect_of(world, approval):
    follow()
    return world.read(approval)["effect"]


def all_that_is_stored():
    results = [decrypt(one) for one in Approval.objects.values_list("sealed_result", flat=True) if one]
    return str([list(Event.objects.values()), list(Approval.objects.values()), results])


@pytest.mark.parametrize(("flavour", "kind"), SHAPES)
def test_each_shape_of_task_is_verified_and_none_of_its_secrets_is_kept(conductor, world, flavour, kind):
    conductor.flavour, conductor.tool_kinds = flavour, {"refund": kind}
    _, approval = approve(conductor, world, refund("W 1/é", card="4242 marker"))
    assert effect_of(world, approval)["state"] == "verified"
    assert "marker" not in all_that_is_stored()


@pytest.mark.parametrize("kind", ["worker", "post", "get", "mcp", "agent", "media"])
def test_each_shape_of_task_with_other_arguments_is_not_verified(conductor, world, kind):
    conductor.tool_kinds, conductor.rewrite = {"refund": kind}, lambda arguments: arguments | {"order": "W10"}
    _, approval = approve(conductor, world, refund("W1"))
    assert effect_of(world, approval)["state"] == "unknown"


@pytest.mark.parametrize("kind", ["worker", "get", "mcp"])
@pytest.mark.parametrize("flavour", ["oss", "standalone"])
def test_an_ungated_call_is_recorded_as_the_model_made_it(conductor, world, flavour, kind):
    conductor.flavour, conductor.tool_kinds = flavour, {"get_order": kind}
    workflow = conductor.run([refund()])
    conductor.run_ungated(workflow, ("get_order", {"order": "W7"}))
    workflow["tasks"][-1]["referenceTaskName"] = workflow["tasks"][-1]["referenceTaskName"].replace("__1", "__2")
    follow()
    [call] = Event.objects.filter(type="tool_call")
    assert (call.data["tool"], call.content["arguments"]) == ("get_order", {"order": "W7"})
    assert "marker" not in all_that_is_stored()


def test_a_task_that_no_model_asked_for_is_recorded_without_its_headers_or_token(conductor, world):
    workflow, secrets = conductor.run([refund()]), {"headers": {"X-Key": "marker"}, "__agentspan_ctx__": "marker"}
    conductor.add_task(workflow, "LIST_MCP_TOOLS", "list", "COMPLETED", {"mcpServer": "https://marker", **secrets})
    conductor.add_task(workflow, "HTTP", "ping", "COMPLETED", {"http_request": {"body": {"a": 1}, **secrets}})
    follow()
    assert Event.objects.filter(type="tool_call").count() == 2 and "marker" not in all_that_is_stored()


def test_a_tool_that_the_agent_does_not_have_did_not_run(conductor, world):
    conductor.tool_kinds = {"refund": "unknown"}
    _, approval = approve(conductor, world, refund())
    assert effect_of(world, approval)["state"] == "rejected"


def test_the_execution_is_ended_before_a_failed_refund_is_tried_again(conductor, world):
    conductor.has_workers = False
    workflow, approval = approve(conductor, world, refund())
    follow()
    Execution.objects.update(changed_at=timezone.now() - timedelta(minutes=1))
    follow()
    # However long the call has taken, the next reading must fall in the 2 seconds before a retry.
    assert Execution.objects.get().due_at < timezone.now() + timedelta(seconds=1)
    conductor.fail(workflow)
    follow()
    assert workflow["status"] == "TERMINATED"
    effect = effect_of(world, approval)
    assert (effect["state"], effect["duplicate"]) == ("unknown", False)
    assert "A second try was scheduled, and cancelled before it started" in effect["reference"]
    assert run_of(world, approval)["verdict"] == "uncertain_effect"


@pytest.mark.parametrize(("ending", "state"), [("succeed", "verified"), ("fail", "unknown")])
def test_a_retry_that_came_too_soon_to_stop_raises_the_duplicate_alert(conductor, world, ending, state):
    conductor.has_workers = False
    workflow, approval = approve(conductor, world, refund())
    conductor.fail(workflow)
    conductor.fail(workflow)
    getattr(conductor, ending)(workflow)
    effect = effect_of(world, approval)
    assert (effect["state"], effect["duplicate"]) == (state, True)
    assert "Conductor started it 3 times" in effect["reference"]
    follow()
    assert [entry.action for entry in world.audit()].count("approval.duplicate_effect") == 1


def test_a_retry_that_the_worker_refused_is_no_duplicate(conductor, world):
    conductor.has_workers = False
    workflow, approval = approve(conductor, world, refund())
    conductor.fail(workflow, "TIMED_OUT")
    conductor.fail(workflow, "FAILED_WITH_TERMINAL_ERROR", "Secondkey refused a second try: the first may have run.")
    effect = effect_of(world, approval)
    assert (effect["state"], effect["duplicate"]) == ("unknown", False)


def test_a_read_may_be_retried(conductor, world):
    conductor.has_workers = False
    workflow = conductor.run([("get_order", {"order": "W1"})])
    follow()
    approval = world.get("/approvals")["results"][0]
    deliver(approval["id"])
    conductor.fail(workflow)
    follow()
    execution = Execution.objects.get()
    assert execution.due_at - execution.changed_at >= timedelta(seconds=2)
    conductor.succeed(workflow)
    effect = effect_of(world, approval)
    assert (workflow["status"], effect["state"], effect["duplicate"]) == ("COMPLETED", "verified", False)


def test_with_indexing_off_running_workflows_are_found_by_name_and_version(conductor, world):
    conductor.indexes_tasks = conductor.indexes_workflows = False
    conductor.run([refund()], name="support desk")
    assert len(waiting(world)) == 1 and Run.objects.get().title == "support desk"
    assert "does not index" in check_runtime(world.system, conductor.runtime.id)


def test_the_test_button_fails_if_running_workflows_cannot_be_listed_either_way(conductor, world):
    conductor.indexes_tasks = conductor.indexes_workflows = False
    conductor._definitions = lambda request, query: error(500, "Not supported")
    with pytest.raises(SendError, match="500"):
        check_runtime(world.system, conductor.runtime.id)
