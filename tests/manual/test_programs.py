"""The manual's programs and shell lines that need a real server, run as printed."""

import json
import re
import subprocess
import sys

import httpx
import pytest

from secondkey.crashtest.rig.processes import eventually, free_port
from tests.manual.blocks import commands, localised, shell
from tests.secondkey.backups.tools import secondkey
from tests.support.fixtures import needs_program
from tests.support.servers import accepted

pytestmark = pytest.mark.once

PAYMENT_SERVICE = """
import threading, time, httpx, uvicorn
from secondkey_client import Secondkey

async def app(scope, receive, send):
    await send({{"type": "http.response.start", "status": 200}})
    await send({{"type": "http.response.body", "body": b'"%s"' % scope["secondkey.proof"].approvers[0].encode()}})

{demanding}
service = uvicorn.Server(uvicorn.Config(app, host="127.0.0.1", port={port}, lifespan="off", log_level="error"))
threading.Thread(target=service.run, daemon=True).start()
while not service.started:
    time.sleep(0.05)
keys, PAYMENTS = Secondkey(), "http://127.0.0.1:{port}"
{sending}
with keys.run("ticket"):
    print(refund("W1", 620), httpx.post(PAYMENTS + "/refunds", json={{}}).json()["code"])
"""


def approved_output(workspace, command, **env):
    with subprocess.Popen(command, env=workspace.agent_env() | env, stdout=subprocess.PIPE, text=True) as program:
        try:
            workspace.decide(eventually(workspace.pending, 120, what="a pending request")[0])
            return program.communicate(timeout=120)[0]
        finally:
            program.kill()


def test_the_readme_example(server, examples):
    command = [sys.executable, "-c", *examples]

    assert approved_output(server.workspace(), command) == "Refunded 620 on W1\n"


def test_the_quick_starts_agent(server, examples):
    command = [sys.executable, "-c", *examples, "ticket-1"]

    assert approved_output(server.workspace(), command) == "The refund is running.\nRefunded 620 on W1\n"


def test_one_action_by_hand(server, examples):
    needs_program("curl")

    printed = approved_output(server.workspace(), ["bash", "-e", "-c", *examples])
    assert re.fullmatch(r"op_\w+\nverified\n", printed)


def test_the_httpx_example(server, destination, examples):
    tools = {"refund": {"http": {"method": "POST", "path": "/orders/{id}/refunds"}}}
    workspace = server.workspace(
        policy={"tools": tools, "default": {"then": "review", "stages": [{"group": "support-leads"}]}}
    )

    command = [sys.executable, "-c", *examples]
    assert approved_output(workspace, command, SHOP_URL=destination.url) == "200\n"
    assert destination.writes == {"orders/W1/refunds": 1}


def test_a_proof_is_sent_and_demanded(server, examples):
    (sending, demanding), workspace = examples, server.workspace()
    demanding = localised(demanding, {"https://secondkey.example.com": server.url, "acme": workspace.slug})

    program = PAYMENT_SERVICE.format(sending=sending, demanding=demanding, port=free_port())
    assert approved_output(workspace, [sys.executable, "-c", program]) == "ana@example.com missing_proof\n"


def test_the_lines_that_set_the_client_up(server, examples):
    workspace = server.workspace()
    local = {"pip install": ":", "http://127.0.0.1:8000": server.url, "acme": workspace.slug}
    for lines in set(examples):
        url, token = shell(f"{lines}printenv SECONDKEY_URL SECONDKEY_TOKEN", server.env, local).split()
        assert (url, accepted(server.client(token).get("/me"))["name"]) == (server.url, "support")


def test_searching_the_chain(server, examples):
    needs_program("curl")
    workspace = server.workspace(policy={"default": {"then": "review", "stages": [{"group": "finance"}]}})
    approval = workspace.decide(workspace.propose(), by="bo")

    found = json.loads(shell(*examples, workspace.agent_env() | {"TOKEN": workspace.token(person="ida")}))["results"]
    assert {entry["subject"] for entry in found} == {approval["id"]}


def test_the_health_reply_and_the_log_line(server, examples):
    (health, line), workspace = map(json.loads, examples), server.workspace()
    ready = httpx.get(f"{server.url}/readyz", trust_env=False, timeout=60).json()
    assert (ready.keys(), ready["checks"].keys()) == (health.keys(), health["checks"].keys())

    run_id = workspace.propose()["run_id"]
    logged = json.loads(eventually(lambda: re.search(rf".*POST /api/v1/approvals.*{run_id}.*", server.log()))[0])
    assert (logged.keys(), logged["logger"], logged["status"]) == (line.keys(), line["logger"], line["status"])


def test_backing_up_and_restoring(start_server, examples, tmp_path):
    lost = start_server(start=False)
    workspace = lost.workspace()
    local = {"/backups": tmp_path, "latest-export": tmp_path / "latest-export", "acme": workspace.slug}
    (backup,), (restore, serve, release) = (commands(text, local) for text in examples)
    lost.command(*backup[1:])
    (tmp_path / "latest-export.jsonl").write_text(lost.command("audit", "export", "--workspace", workspace.slug))

    server = start_server(start=False, migrated=False)
    assert " ".join(release) in secondkey(server.env, *restore[1:])
    assert serve == ["secondkey", "serve"]
    server.start()
    assert "released" in server.command(*release[1:]).lower()
