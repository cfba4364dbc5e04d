"""What the server does, and says, while one of its parts is away."""

import signal
import sys
import threading
from contextlib import closing

import httpx
import pytest

from secondkey.crashtest.rig.endpoints import Receiver
from secondkey.crashtest.rig.processes import Process, eventually
from secondkey.crashtest.rig.services import Postgres
from tests.support.fixtures import needs_program
from tests.support.servers import Server


def readiness(server):
    response = httpx.get(f"{server.url}/readyz", timeout=60)
    return response.status_code, {name for name, state in response.json()["checks"].items() if state != "ok"}


def test_a_receiver_that_hangs_delays_no_other(server, receiver):
    over = threading.Event()
    with Receiver() as hung:
        hung.answer = lambda request: over.wait(120) and 200
        unlucky, lucky = server.workspace(receiver=hung), server.workspace(receiver=receiver)
        # More than the worker has threads.
        stuck = [unlucky.decide(unlucky.propose()) for _ in range(40)]
        lucky.decide(lucky.propose())
        receiver.wait_for(1)
        assert len(hung.received) < len(stuck)
        over.set()
        eventually(lambda: len({request.headers["webhook-id"] for request in hung.received}) == len(stuck))


@pytest.mark.postgres
def test_with_redis_down_decisions_commit_and_resumes_still_leave(start_server, receiver):
    server = start_server()
    workspace = server.workspace(receiver=receiver)
    assert readiness(server) == (200, set())
    server.redis.kill()
    workspace.decide(workspace.propose())
    receiver.wait_for(1)
    assert readiness(server) == (200, {"broker"})

    server.redis.start()
    server.stop("beat")
    assert readiness(server) == (200, {"workers"})
    # With no beat there is no sweep, so only a worker that has found Redis again can send these.
    eventually(lambda: workspace.decide(workspace.propose()) and len(receiver.received) > 1, every=1)


@pytest.mark.postgres
@pytest.mark.slow
def test_with_the_database_down_or_frozen_everything_answers_503_and_can_recover_or_stop(tmp_path):
    needs_program("initdb")
    with closing(Postgres(fsync="off")) as postgres:
        postgres.start()
        with closing(Server(tmp_path, database_url=postgres.url)) as server:
            workspace = server.workspace()
            server.start()
            approval = workspace.propose()
            postgres.crash()
            api, page = workspace.agent().get("/approvals"), httpx.get(f"{server.url}/join/x/", timeout=60)
            assert [(one.status_code, one.headers["Retry-After"]) for one in (api, page)] == [(503, "2")] * 2
            assert api.json()["code"] == "unavailable"
            assert readiness(server) == (503, {"database"})
            assert httpx.get(f"{server.url}/healthz", timeout=60).status_code == 200
            eventually(lambda: server.log().count("The heartbeat was not written") >= 3)

            postgres.start()
            eventually(lambda: readiness(server)[0] == 200)
            assert workspace.decide(approval)["status"] == "approved"
            assert all(process.running for process in server.processes.values())

            with postgres.process.frozen():
                assert workspace.agent().get("/approvals").status_code == 503
                assert readiness(server) == (503, {"database"})
                for process in server.processes.values():
                    process.send_signal(signal.SIGTERM)
                assert [process.wait(30) for process in server.processes.values()] == [0, 0, 0]


FREEZE_HOLDING_THE_AUDIT_LOCK = """
import django, os, signal, sys
django.setup()
from django.db import transaction
from foundation.accounts.actors import Actor
from foundation.accounts.selectors import workspace_named
from foundation.audit.services import record_alone

workspace = workspace_named(sys.argv[1])
with transaction.atomic():
    record_alone(Actor.system(workspace), "backup.taken", workspace.id)
    print("locked", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)
"""


@pytest.mark.postgres
def test_a_process_frozen_with_the_audit_lock_holds_up_only_its_workspace_and_not_for_long(server, tmp_path, request):
    held, other = server.workspace(), server.workspace()
    proposal = {"run": "r", "call_id": "c", "action": {"tool": "refund", "arguments": {}}}
    agent, _ = held.agent(), other.agent()
    frozen = Process([sys.executable, "-c", FREEZE_HOLDING_THE_AUDIT_LOCK, held.slug], tmp_path / "log", server.env)
    request.addfinalizer(frozen.kill)
    frozen.start()
    frozen.wait_until(lambda: "locked" in frozen.log())

    assert agent.post("/approvals", json=proposal).status_code == 503
    assert other.propose()["status"] == "pending"
    assert readiness(server)[0] == 200
    eventually(lambda: agent.post("/approvals", json=proposal).status_code == 201)
    frozen.send_signal(signal.SIGCONT)
    assert frozen.wait() == 1
    assert "django.db.utils.OperationalError" in frozen.log()
