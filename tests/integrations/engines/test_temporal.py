"""A real Temporal server. The first half has a real Secondkey server too; the second steps the outbox by hand."""

import subprocess
import sys
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from types import SimpleNamespace
from uuid import uuid4

import pytest

pytest.importorskip("temporalio")

from temporalio.api.common.v1 import WorkflowExecution
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest
from temporalio.client import WorkflowFailureError, WorkflowUpdateFailedError
from temporalio.exceptions import CancelledError

from foundation.deliveries.errors import SendError
from foundation.deliveries.services import check_runtime
from integrations.engines.temporal import reading, sending
from runs.models import Event
from secondkey.crashtest.rig.processes import Process, eventually
from secondkey_client import Secondkey
from secondkey_client.temporal import gated_activities
from tests.integrations.engines import engines
from tests.integrations.engines.engines import deliver, request_for
from tests.integrations.engines.temporal_rig import Temporal, token_of
from tests.manual.blocks import commands
from tests.support.servers import ROOT, accepted, child_environment

pytestmark = [pytest.mark.slow, pytest.mark.once]


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    rig = Temporal(tmp_path_factory.mktemp("temporal"))
    try:
        rig.start()
        yield rig
    finally:
        rig.close()


@contextmanager
def refunding(temporal, workspace, queue, paid):
    with Secondkey(workspace.url, workspace.token()) as keys:

        @keys.gate(destination="payments")
        def refund(order: str, amount: int) -> str:
            paid.append(order)
            if order == "broken":
                raise TimeoutError
            return f"paid {amount}"

        with temporal.worker(queue, *gated_activities(keys, refund)):
            yield


@pytest.fixture
def shop(request, server, temporal):
    options = getattr(request, "param", {})
    workspace = engines.workspace_on(server, {"kind": "temporal", "url": temporal.address, **options})
    queue, paid = str(uuid4()), []
    with refunding(temporal, workspace, queue, paid):
        yield SimpleNamespace(workspace=workspace, paid=paid, begin=partial(temporal.begin, queue))


def count(temporal, handle, kind):
    return sum(one.HasField(f"workflow_execution_{kind}_event_attributes") for one in temporal.history(handle))


def redeliver(shop, approval):
    accepted(shop.workspace.person("omar").post(f"/approvals/{approval['id']}/redeliver"))
    engines.delivery(shop.workspace, approval)


def test_the_example_survives_a_dead_worker(server, temporal, tmp_path, request, examples):
    workspace = engines.workspace_on(server, {"kind": "temporal", "url": temporal.address})
    serve, work, begin = commands(*examples, {"127.0.0.1:7233": temporal.address})
    assert serve[1:] == temporal.process.arguments[1 : len(serve)]
    worker = Process(work, tmp_path / "worker.log", workspace.agent_env())
    starter = Process(begin, tmp_path / "starter.log", workspace.agent_env())
    for process in (worker, starter):
        request.addfinalizer(process.kill)
        process.start()
    approval, handle = request_for(workspace, "W1"), temporal.client.get_workflow_handle("ticket-1")
    eventually(lambda: temporal.history(handle)[-1].HasField("timer_started_event_attributes"))
    worker.kill()

    engines.edit_amount(workspace, approval, 600)
    assert "No worker took the update" in engines.delivery(workspace, approval, "failing")["last_error"]
    engines.verdict(workspace, approval, "unreachable")
    worker.start()
    assert starter.wait(120) == 0 and "Refunded 600" in starter.log()
    engines.delivery(workspace, approval)
    engines.verdict(workspace, approval, "unverified_complete")
    assert engines.payments(worker, "W1") == ["600"]


@pytest.mark.parametrize(
    ("shop", "kind"), [({}, "update_accepted"), ({"deliver_by": "signal"}, "signaled")], indirect=["shop"]
)
def test_parallel_calls_get_their_own_answers_and_a_repeat_arrives_once(shop, temporal, kind):
    handle = shop.begin(["both", "W1", "W2"])
    first, second = request_for(shop.workspace, "W1"), request_for(shop.workspace, "W2")
    engines.delivery(shop.workspace, shop.workspace.decide(first))
    redeliver(shop, first)
    assert count(temporal, handle, kind) == 1
    eventually(lambda: shop.paid)
    shop.workspace.decide(second, "deny")
    assert temporal.wait(handle.result()) == [["paid 20", "denied"]]
    redeliver(shop, first)
    assert shop.paid == ["W1"]


@pytest.mark.parametrize("shop", [{}, {"deliver_by": "signal"}], indirect=True)
def test_a_wait_outlives_continue_as_new_and_the_next_call_asks_again(shop, temporal):
    steps = (["ask_and_go_on", "W1", "mine"], ["continue_as_new"], ["refund", "W1", "mine"], ["refund", "W2"])
    handle = shop.begin(*steps, ["continue_as_new"], ["refund", "W2"])
    first = request_for(shop.workspace, "W1")
    temporal.wait(handle.signal("proceed"))
    eventually(lambda: temporal.wait(handle.describe()).run_id != handle.result_run_id)
    shop.workspace.decide(first)
    second = shop.workspace.decide(request_for(shop.workspace, "W2"))
    third = request_for(shop.workspace, "W2")
    assert third["id"] != second["id"] and third["run_id"] == first["run_id"]
    redeliver(shop, second)
    assert shop.paid == ["W1", "W2"]
    shop.workspace.decide(third)
    assert temporal.wait(handle.result()) == ["paid 20"]
    assert engines.verdict(shop.workspace, first, "unverified_complete")["totals"]["tool_calls"] == 3


@pytest.mark.parametrize("closed", [False, True])
def test_a_reset_replays_the_approval_and_pays_nothing_more(shop, temporal, closed):
    handle = shop.begin(["refund", "W1"], *([] if closed else [["refund", "W2"]]))
    approval = shop.workspace.decide(request_for(shop.workspace, "W1"))
    engines.verdict(shop.workspace, approval, "unverified_complete") if closed else request_for(shop.workspace, "W2")
    point = next(
        one.event_id for one in temporal.history(handle) if one.HasField("workflow_task_completed_event_attributes")
    )
    reset = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution=WorkflowExecution(workflow_id=handle.id, run_id=handle.result_run_id),
        workflow_task_finish_event_id=point,
        request_id=str(uuid4()),
    )
    run_id = temporal.wait(temporal.client.workflow_service.reset_workflow_execution(reset)).run_id
    again = temporal.client.get_workflow_handle(handle.id, run_id=run_id)
    if not closed:
        shop.workspace.decide(request_for(shop.workspace, "W2"))
    assert temporal.wait(again.result())[0] == "paid 20"
    assert shop.paid == ["W1"] + ([] if closed else ["W2"])
    assert engines.verdict(shop.workspace, approval, "unverified_complete")["epoch"] == 1 + closed


def test_a_forged_update_runs_nothing_and_a_wrong_one_is_refused(shop, temporal):
    handle = shop.begin(["refund", "W1"])
    approval = request_for(shop.workspace, "W1")
    eventually(lambda: temporal.history(handle)[-1].HasField("timer_started_event_attributes"))
    notice = {"approval_id": approval["id"], "status": "approved"}
    notice |= {name: approval[name] for name in ("call_id", "revision", "fingerprint")}
    for wrong in ({"approval_id": "apr_other"}, {"fingerprint": "sha256:0"}, {"call_id": "other"}):
        with pytest.raises(WorkflowUpdateFailedError):
            temporal.wait(handle.execute_update("secondkey.resume", notice | wrong))
    temporal.wait(handle.execute_update("secondkey.resume", notice))
    temporal.wait(handle.signal("secondkey.resume", "not a notice"))
    shop.workspace.decide(approval, "deny")
    assert temporal.wait(handle.result()) == ["denied"] and shop.paid == []


def test_temporals_own_retry_does_not_repeat_an_unknown_effect(shop, temporal):
    handle = shop.begin(["refund", "broken"])
    approval = shop.workspace.decide(request_for(shop.workspace, "broken"))
    assert temporal.wait(handle.result()) == ["effect_unknown"] and shop.paid == ["broken"]
    engines.verdict(shop.workspace, approval, "uncertain_effect")


def test_an_update_that_applies_after_the_approval_has_lapsed_runs_nothing(server, temporal):
    policy = {"default": {"then": "review", "stages": [{"group": "support-leads"}], "use_within": "1s"}}
    workspace = engines.workspace_on(server, {"kind": "temporal", "url": temporal.address}, policy=policy)
    queue, paid = str(uuid4()), []
    temporal.begin(queue, ["refund", "W1"])
    with refunding(temporal, workspace, queue, paid):
        approval = request_for(workspace, "W1")
    use_by = datetime.fromisoformat(workspace.decide(approval)["use_by"])
    eventually(lambda: datetime.now(UTC) > use_by)
    with refunding(temporal, workspace, queue, paid):
        assert request_for(workspace, "W1")["revision"] == 2
    assert paid == []


def test_with_no_update_at_all_the_workflow_learns_of_the_expiry_by_itself(server, temporal, receiver, monkeypatch):
    monkeypatch.setattr("secondkey_client.temporal._AFTER_DEADLINE", timedelta(seconds=1))
    policy = {"default": {"then": "review", "deadline": "2s"}}
    workspace, queue = (
        engines.workspace_on(server, {"kind": "temporal", "url": receiver.url}, policy=policy),
        str(uuid4()),
    )
    with refunding(temporal, workspace, queue, []):
        assert temporal.wait(temporal.begin(queue, ["refund", "W1"]).result()) == ["expired"]


def test_cancelling_goes_both_ways(shop, temporal):
    ours, theirs = shop.begin(["refund", "W1"]), shop.begin(["refund", "W2"])
    first, second = request_for(shop.workspace, "W1"), request_for(shop.workspace, "W2")
    engines.cancel_run(shop.workspace, first)
    with pytest.raises(WorkflowFailureError) as ended:
        temporal.wait(ours.result())
    assert isinstance(ended.value.cause, CancelledError)
    temporal.wait(theirs.terminate())
    engines.verdict(shop.workspace, second, "failed")
    engines.delivery(shop.workspace, second)
    engines.verdict(shop.workspace, first, "cancelled")
    assert shop.workspace.pending() == [] and shop.paid == []


@pytest.fixture
def runtime(world, settings, temporal):
    return engines.connect(world, settings, kind="temporal", url=temporal.address)


@pytest.fixture
def queue(temporal):
    with temporal.worker(name := str(uuid4())):
        yield name


def approve_for(world, handle, **token):
    return world.approved(resume={"token": token_of(handle, **token)})


def attach(world, handle):
    return world.post("/executions", {"run": handle.id, "token": token_of(handle)})["run_id"]


def read(world, run_id):
    assert engines.follow() == []
    return world.get(f"/runs/{run_id}")


@pytest.mark.parametrize("deliver_by", ["update", "signal"])
def test_a_closed_workflow_or_a_stranger_with_its_id_gets_nothing(world, settings, temporal, queue, deliver_by):
    engines.connect(world, settings, kind="temporal", url=temporal.address, deliver_by=deliver_by)
    closed = temporal.begin(queue)
    temporal.wait(closed.result())
    resume = deliver(approve_for(world, closed)["id"])
    assert (resume.state, resume.last_error) == ("failed", "The workflow has closed as completed.")

    stranger = temporal.begin(queue, ["hold"], workflow_id=closed.id)
    approval = approve_for(world, closed)
    assert "another has taken its id" in deliver(approval["id"]).last_error
    world.post(f"/runs/{approval['run_id']}/cancel", {})
    assert deliver(approval["run_id"]).state == "delivered"
    assert count(temporal, stranger, "signaled") == count(temporal, stranger, "cancel_requested") == 0


def test_a_signal_is_said_to_be_sent_and_no_more(world, settings, temporal):
    engines.connect(world, settings, kind="temporal", url=temporal.address, deliver_by="signal")
    resume = deliver(approve_for(world, temporal.begin("nobody"))["id"])
    assert resume.history.get().detail.startswith("The signal was sent. Temporal does not say")


def test_a_refused_update_is_not_a_delivery(world, runtime, temporal, queue):
    for workflow, steps, words in (("Ungated", [], "Does it create a Gate?"), ("Scripted", [["hold"]], "not waiting")):
        resume = deliver(approve_for(world, temporal.begin(queue, *steps, workflow=workflow))["id"])
        assert resume.state == "pending" and words in resume.last_error


def test_an_update_that_the_workflow_closed_on_is_not_a_delivery(world, runtime, temporal, queue):
    resume = deliver(approve_for(world, temporal.begin(queue, workflow="Hasty"))["id"])
    assert (resume.state, resume.last_error) == ("failed", "The workflow closed before it had handled the update.")


def test_wrong_names_are_told_apart(world, settings, runtime, temporal):
    handle = temporal.begin("nobody")
    assert "is gone" in deliver(approve_for(world, handle, workflow_id="unknown")["id"]).last_error
    assert deliver(approve_for(world, handle, first_execution_run_id="malformed")["id"]).state == "failed"
    assert "JSON object with workflow_id" in deliver(world.approved()["id"]).last_error
    assert "namespace 'default'" in check_runtime(world.system, runtime.id)
    engines.connect(world, settings, kind="temporal", url=temporal.address, namespace="nowhere")
    resume = deliver(approve_for(world, handle)["id"])
    assert resume.state == "pending" and "nowhere is not found" in resume.last_error
    with pytest.raises(SendError, match="nowhere is not found"):
        check_runtime(world.system, runtime.id)


def test_the_guard_and_a_wrong_port_are_explained(world, settings, runtime, receiver):
    engines.connect(world, settings, kind="temporal", url=receiver.url)
    for _ in ("speaks HTTP/1", "is down"):
        with pytest.raises(SendError, match=r"Could not connect to Temporal|Temporal answered|in time"):
            check_runtime(world.system, runtime.id)
        receiver.stop()
    settings.OUTBOUND_ALLOW = []
    with pytest.raises(SendError, match="SECONDKEY_OUTBOUND_ALLOW"):
        check_runtime(world.system, runtime.id)


def test_only_an_agent_with_a_temporal_runtime_attaches_a_workflow(world, settings, temporal):
    body = {"run": "run-1", "token": token_of(temporal.begin("nobody"))}
    world.post("/executions", body, expect="not_a_temporal_runtime")
    engines.connect(world, settings, kind="temporal", url=temporal.address)
    world.post("/executions", body, who="omar", expect="agents_only")
    world.post("/executions", {**body, "token": "{}"}, expect=400)


def test_history_becomes_the_runs_steps_once(world, runtime, temporal, queue):
    handle = temporal.begin(queue, ["work"], ["hold"], ["continue_as_new"], ["look_up_often", 90])
    run_id = attach(world, handle)
    eventually(
        lambda: read(world, run_id)["totals"]["tool_calls"] >= 4 and "at last" in str(list(Event.objects.values())),
        every=0.3,
    )
    seen = read(world, run_id)["totals"]["tool_calls"]
    temporal.wait(handle.signal("proceed"))
    temporal.wait(handle.result())
    run = eventually(lambda: (found := read(world, run_id))["verdict"] == "unverified_complete" and found)
    assert [run["totals"][name] for name in ("model_calls", "input_tokens", "cost")] == [1, 101_000, "0.126"]
    assert run["totals"]["tool_calls"] == seen + 90
    stored = str(list(Event.objects.values("data", "content")))
    expected = ("Thinking it over", "child workflow Scripted", "Timer 1 fired", "Signal proceed", "Continued as new")
    assert [text for text in (*expected, "Flaky: try 1 failed", "Flaky: try 2 failed") if text not in stored] == []
    assert "private" not in stored


def test_a_pending_activitys_failure_and_heartbeat_are_kept(world, runtime, temporal, queue):
    run_id = attach(world, temporal.begin(queue, ["struggle"]))
    eventually(lambda: read(world, run_id)["totals"]["tool_calls"], every=0.3)
    assert read(world, run_id)["totals"]["tool_calls"] == 1
    assert "flaky: halfway" in str(list(Event.objects.values()))


def test_no_poller_means_unreachable_until_one_comes(world, runtime, temporal, monkeypatch):
    queue = str(uuid4())
    handle = temporal.begin(queue, ["hold"])
    run_id = attach(world, handle)
    assert read(world, run_id)["verdict"] == "unreachable"
    with temporal.worker(queue):
        eventually(lambda: read(world, run_id)["verdict"] == "working", every=0.3)
        # A worker that has died stays listed, so it is the time of its last poll that counts.
        monkeypatch.setattr(reading, "POLLER_SILENCE", timedelta())
        assert read(world, run_id)["verdict"] == "unreachable"


def test_a_forked_worker_can_still_connect(temporal, tmp_path):
    script = f"""
import os, django
django.setup()
from django.conf import settings
from foundation.deliveries.models import Runtime
from integrations.engines.temporal import check
settings.OUTBOUND_ALLOW = ["127.0.0.1"]
runtime = Runtime(url="http://{temporal.address}")
check(runtime)
if os.fork() == 0:
    print(check(runtime), flush=True)
    os._exit(0)
os.wait()
"""
    env = {**child_environment(), "DJANGO_SETTINGS_MODULE": "tests.settings"}
    done = subprocess.run(
        [sys.executable, "-c", script], env=env, cwd=ROOT, capture_output=True, text=True, timeout=180, check=True
    )
    assert "Temporal answered" in done.stdout, done.stderr


def test_an_update_lost_in_a_server_restart_is_sent_again_under_its_id(world, runtime, temporal, monkeypatch):
    queue = str(uuid4())
    handle = temporal.begin(queue, ["refund", "W1", "mine"])
    approval = world.approved(call_id="mine", resume={"token": token_of(handle)})
    with monkeypatch.context() as patch:
        patch.setattr(sending, "UPDATE_TIMEOUT", timedelta(seconds=1))
        assert "It may still apply" in deliver(approval["id"]).last_error
    temporal.process.kill()
    assert "Temporal" in deliver(approval["id"]).last_error
    temporal.start()
    with temporal.worker(queue):
        resume = eventually(lambda: (found := deliver(approval["id"])).state == "delivered" and found, 120, every=0.5)
    updates = [
        one.workflow_execution_update_accepted_event_attributes.protocol_instance_id for one in temporal.history(handle)
    ]
    assert list(filter(None, updates)) == [resume.id]
