"""`secondkey serve` as a process: starting, stopping, and long polls across processes."""

import json
import re
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import psycopg
import pytest

from secondkey.crashtest.rig.deployment import clean_environment
from secondkey.crashtest.rig.processes import eventually
from tests.support.servers import accepted, child_environment

pytestmark = pytest.mark.slow


def start_poll(server, workspace, approval, port=None):
    """A long poll on a bare socket, which has reached the server when this returns."""
    connection = socket.create_connection(("127.0.0.1", port or server.ports[0]), timeout=50)
    lines = [f"GET /api/v1/approvals/{approval['id']}?wait=60 HTTP/1.1", "Host: x", "Connection: close"]
    connection.sendall("\r\n".join([*lines, f"Authorization: Bearer {workspace.token()}", "", ""]).encode())
    return connection


def answer_to(connection):
    with connection, connection.makefile("rb") as stream:
        head, _, body = stream.read().partition(b"\r\n\r\n")
    return int(head[9:12]), json.loads(body)["status"]


def reads_of(server, approval):
    return server.log().count(f"GET /api/v1/approvals/{approval['id']}")


def test_a_first_start_migrates_once_and_offers_the_first_admin_link(start_server):
    server = start_server(migrated=False, webs=2)
    link = eventually(lambda: re.search(r"http://\S+/join/\S+", server.log()))[0]
    assert httpx.get(link, timeout=60).status_code == 200
    assert server.log().count(link.split("/join/")[1]) == 1
    assert "Traceback" not in server.log()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_answers_the_waiters_and_exits_cleanly(start_server, number):
    server = start_server()
    workspace = server.workspace()
    approval = workspace.propose()
    poll = start_poll(server, workspace, approval)
    eventually(lambda: reads_of(server, approval))
    assert {process.stop(number) for process in server.processes.values()} == {0}
    assert answer_to(poll) == (200, "pending")
    assert "Traceback" not in server.log()
    assert "did not stop" not in server.log()


def test_hundreds_of_waiters_hold_no_thread_or_connection_and_hear_of_a_decision(start_server):
    server = start_server(webs=2)
    workspace = server.workspace()
    approval = workspace.propose()
    polls = [start_poll(server, workspace, approval, server.ports[-1]) for _ in range(200)]
    eventually(lambda: reads_of(server, approval) >= 200)
    webs = [process for name, process in server.processes.items() if name.startswith("web")]
    assert psutil.Process(webs[-1].pid).num_threads() < 40
    if server.database_url:
        with psycopg.connect(server.database_url) as database:
            query = "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database()"
            assert database.execute(query).fetchone()[0] < 60
    workspace.decide(approval)
    assert {answer_to(poll) for poll in polls} == {(200, "approved")}


def test_a_waiter_hears_of_a_change_made_by_a_command(server):
    workspace = server.workspace()
    approval = workspace.propose()
    poll = start_poll(server, workspace, approval)
    eventually(lambda: reads_of(server, approval))
    server.call(f"{__name__}:cancel", workspace.slug, approval["id"])
    assert answer_to(poll) == (200, "cancelled")


def cancel(slug, approval_id):
    from approvals import services
    from foundation.accounts.actors import Actor
    from foundation.accounts.selectors import workspace_named

    services.cancel(Actor.system(workspace_named(slug)), approval_id, "No longer needed.")


def test_a_runs_correlation_id_reaches_the_log_and_no_secret_does(server, receiver):
    workspace = server.workspace(receiver=receiver)
    accepted(workspace.agent().post("/runs", json={"key": "logged", "correlation_id": f"case-{workspace.slug}"}))
    approval = workspace.propose(run="logged", arguments={"note": "private words"}, resume={"token": "resume here"})
    workspace.decide(approval)
    receiver.wait_for(1)
    link = workspace.invite("bo")
    httpx.get(link, timeout=60)
    log = server.log()
    lines = [json.loads(line) for line in log.splitlines() if f"case-{workspace.slug}" in line]
    assert "POST /api/v1/approvals" in [line["message"] for line in lines]
    for secret in (workspace.token(), receiver.secret, "private words", "resume here", link.split("/")[-2]):
        assert secret not in log


def test_an_oversized_body_is_refused_and_the_connection_goes_on(server):
    agent = server.workspace().agent()
    refused = agent.post("/approvals", content=bytes(3 * 2**20))
    assert (refused.status_code, refused.json()["code"]) == (413, "too_large")
    assert agent.get("/approvals").status_code == 200


@pytest.mark.once
def test_a_flooding_agent_is_told_to_come_back_while_another_is_served(start_server):
    server = start_server(env={"SECONDKEY_MAX_QUEUED": "8"})
    workspace = server.workspace(agents=[{"name": "support"}, {"name": "flood"}])
    flood, _ = workspace.agent("flood"), workspace.agent()

    def burst(number):
        proposals = [
            {"run": f"r{number}", "call_id": str(n), "action": {"tool": "a", "arguments": {}}} for n in range(50)
        ]
        return flood.post("/approvals/batch", json={"proposals": proposals})

    with ThreadPoolExecutor(30) as pool:
        responses = pool.map(burst, range(60))
        assert [workspace.propose()["status"] for _ in range(5)] == ["pending"] * 5
    assert {(one.status_code, "Retry-After" in one.headers) for one in responses} == {(200, False), (429, True)}


@pytest.mark.once
@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        (["--only", "web"], {}, "--only needs DATABASE_URL and REDIS_URL"),
        (["--only", "beat", "--demo"], {}, "cannot be combined"),
        (["--port", "70000"], {}, "is not a port"),
        (["--port", "TAKEN"], {}, "Address already in use"),
        ([], {"SECONDKEY_WEB_THREADS": "many"}, "SECONDKEY_WEB_THREADS must be a whole number"),
        ([], {"SECONDKEY_LOG_FORMAT": "xml"}, "SECONDKEY_LOG_FORMAT must be one of"),
    ],
)
def test_a_start_that_cannot_work_says_why(tmp_path, arguments, env, message):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        arguments = [word.replace("TAKEN", str(taken.getsockname()[1])) for word in arguments]
        env = {**clean_environment(), **child_environment(), "SECONDKEY_DATA_DIR": str(tmp_path), **env}
        command = [sys.executable, "-m", "secondkey", "serve", *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, check=False, timeout=120)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
