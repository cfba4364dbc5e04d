"""One suite, kept as data, against every client. The tool runs once or not at all."""

import sys

import pytest
from ruamel.yaml import YAML

from secondkey_client.proofs import ProofVerifier
from tests.clients.packages import CLIENTS
from tests.clients.stage import Stage

pytestmark = pytest.mark.once

FOLDER = CLIENTS / "conformance"
SUITE = YAML(typ="safe").load(FOLDER / "cases.yaml")


@pytest.fixture(scope="module", params=["python", "httpx", "typescript", "openai-agents-js", "dotnet"])
def driver(request):
    if request.param in ("python", "httpx"):
        command = [
            sys.executable,
            FOLDER / "python" / "driver.py",
            "gate" if request.param == "python" else "transport",
        ]
    elif request.param == "dotnet":
        command = request.getfixturevalue("dotnet_projects").command(
            "Driver", (FOLDER / "dotnet" / "Program.cs").read_text()
        )
    else:
        command = request.getfixturevalue("node_project").command(
            "gate.js" if request.param == "typescript" else "agents.js"
        )
    return request.param, command


@pytest.mark.parametrize("name", SUITE["cases"])
def test_case(server, driver, name, tmp_path):
    (client, command), case = driver, SUITE["cases"][name]
    review = {"then": "review", "stages": [{"group": "support-leads"}], "deadline": case.get("deadline", "1h")}
    workspace = server.workspace(
        policy={"tools": {"pay": {"http": {"method": "POST", "path": "/pay"}}}, "default": review}
    )

    with Stage(workspace, command, SUITE["arguments"], tmp_path, within="/body" if client == "httpx" else "") as stage:
        for step in case["steps"]:
            stage.play(step)

    requests = stage.requests()
    assert [write.json for write in stage.writes] == case["writes"]
    assert (len(requests), stage.to_lose) == (case.get("requests", 1), [])
    verifier = ProofVerifier(server.url, workspace=workspace.slug, destination="payments", leeway=600)
    for write in stage.writes:
        arguments = {"body": write.json} if client == "httpx" else write.json
        proof = verifier.verify(write.headers["secondkey-proof"], "pay", arguments)
        assert proof.operation_id == write.headers["idempotency-key"] == requests[0]["effect"]["operation_id"]
    if client == "openai-agents-js" and name == "edit":
        assert stage.said["told"].startswith("A reviewer changed this call")
