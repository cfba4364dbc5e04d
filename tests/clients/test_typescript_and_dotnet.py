"""The README examples, and what conformance leaves out: receipts, cancelling, stale state, webhooks, proofs."""

import json
import subprocess
from pathlib import Path

import pytest

from secondkey.crashtest.rig.processes import eventually
from tests.client.desk import POLICY
from tests.manual.blocks import localised
from tests.support.servers import accepted

pytestmark = pytest.mark.once

PROGRAMS = Path(__file__).with_name("programs")


@pytest.fixture(params=["typescript", "dotnet"])
def language(request):
    return request.param


@pytest.fixture
def build(request, language):
    if language == "dotnet":
        return request.getfixturevalue("dotnet_projects").command
    return lambda name, source: request.getfixturevalue("node_project").command(
        name + (".ts" if name == "Readme" else ".js"), source
    )


def start(command, workspace, *arguments, cwd=None):
    return subprocess.Popen(
        [*command, *arguments], env=workspace.agent_env(), cwd=cwd, stdout=subprocess.PIPE, text=True
    )


def next_request(workspace):
    return eventually(workspace.pending, 120, what="a pending request")[0]


def test_the_readme_example_runs_from_the_built_package(server, build, examples):
    workspace = server.workspace()
    command = build("Readme", *examples)

    with start(command, workspace) as program:
        approval = workspace.decide(next_request(workspace))
        assert program.communicate(timeout=120)[0] == "Refunded 620 on W1\n"
    with start(command, workspace) as again:
        assert again.communicate(timeout=120)[0] == "Refunded 620 on W1\n"
    assert (approval["requested_by"], approval["action"]["arguments"]) == (
        "dana@example.com",
        {"order": "W1", "amount": 620},
    )


def test_webhooks_cancelling_stale_state_and_receipts(server, receiver, build, language, tmp_path):
    command, workspace = (
        build("Extras", (PROGRAMS / {"typescript": "extras.js", "dotnet": "Extras.cs"}[language]).read_text()),
        server.workspace(receiver=receiver),
    )
    workspace.decide(workspace.propose("close", {"id": 2**53 + 1}))
    webhook = receiver.wait_for(1)[0]
    (tmp_path / "state").write_text("open")

    with start(
        command, workspace, json.dumps([receiver.secret, webhook.body.decode(), webhook.headers]), cwd=tmp_path
    ) as program:
        assert [program.stdout.readline().strip() for _ in range(3)] == ["9007199254740993", "forged", "stopped"]
        seen = next_request(workspace)
        (tmp_path / "state").write_text("escalated")
        workspace.decide(seen)
        reopened = next_request(workspace)
        workspace.decide(reopened)
        assert program.stdout.read() == "closed\n"

    assert (reopened["id"], reopened["revision"], reopened["before"]) == (seen["id"], 2, {"state": "escalated"})
    run = accepted(workspace.agent().get(f"/runs/{seen['run_id']}"))
    assert (run["verdict"], run["totals"]["cached_tokens"]) == ("verified_complete", 9000)
    events = accepted(workspace.agent().get(f"/runs/{run['id']}/events"))["results"]
    assert sorted(event["cost"] for event in events if event["type"] == "model_call") == ["0.0105", "0.126"]
    kinds = {event["type"] for event in events}
    assert kinds >= {
        "started",
        "message",
        "model_call",
        "progress",
        "wait",
        "wait_ended",
        "effect",
        "tool_call",
        "finished",
    }


def test_typescript_verifies_proofs(server, node_project):
    workspace = server.workspace()
    action = {"tool": "refund", "arguments": {"id": 2**53 + 1, "é/~": [1.5, 1e21, -(2**60)]}, "destination": "payments"}
    approval = workspace.decide(workspace.propose(action=action))
    proof = accepted(
        workspace.agent().post(f"/approvals/{approval['id']}/claim", json={"claim_id": "1", "action": action})
    )["proof"]

    with start(
        node_project.command("proofs.js", (PROGRAMS / "proofs.js").read_text()),
        workspace,
        json.dumps([workspace.slug, proof, action["arguments"]]),
    ) as program:
        assert json.loads(program.communicate(timeout=120)[0]) == [
            ["ana@example.com"],
            "missing_proof",
            "action_mismatch",
            "action_mismatch",
            "invalid_proof",
            "expired_proof",
            "foreign_proof",
            "foreign_proof",
        ]


def test_the_readme_checks_a_proof(server, node_project, examples):
    workspace = server.workspace()
    action = {"tool": "refund", "arguments": {"order": "W1"}, "destination": "payments"}
    approval = workspace.decide(workspace.propose(action=action))
    claim = workspace.agent().post(f"/approvals/{approval['id']}/claim", json={"claim_id": "1", "action": action})
    given = 'const body = process.argv[2], request = { headers: { "secondkey-proof": process.argv[3] } };'
    source = f"{given}\n{localised(*examples, {'acme': workspace.slug})}console.log(proof.operationId);"

    command = node_project.command("readme-proof.js", source)
    with start(command, workspace, json.dumps(action["arguments"]), accepted(claim)["proof"]) as program:
        assert program.communicate(timeout=120)[0] == f"{accepted(claim)['operation_id']}\n"


def test_the_readme_pauses_and_resumes_an_openai_agent(server, node_project, examples, tmp_path):
    workspace = server.workspace()
    command = node_project.command("readme-agent.js", (PROGRAMS / "around-the-agent.js").read_text() + examples[0])

    def printed():
        with start(command, workspace, cwd=tmp_path) as program:
            return program.communicate(timeout=120)[0]

    assert printed() == "Stored.\n"
    workspace.decide(next_request(workspace))
    assert printed() == "Refunded W1\n"


def output_of(command, workspace, *arguments, cwd=None):
    with start(command, workspace, *arguments, cwd=cwd) as program:
        return program.communicate(timeout=120)[0]


def test_dotnet_covers_what_json_leaves_out_and_hands_it_to_the_tool(server, dotnet_projects):
    workspace = server.workspace(policy=POLICY)
    command = dotnet_projects.command("Unseen", (PROGRAMS / "Unseen.cs").read_text())

    assert output_of(command, workspace, "DE-alice").splitlines() == ["pending", "UrgentLine", "plain", "unreadable"]
    changes = [{"op": "replace", "path": path, "value": new} for path, new in (("/amount", 1), ("/lines/0/for", "gas"))]
    workspace.decide(next_request(workspace), "edit", changes=changes)
    assert output_of(command, workspace, "DE-mallory").splitlines()[0] == "pending"
    assert output_of(command, workspace, "DE-alice").splitlines()[0] == "1 gas DE-alice"
    actions = [one["action"]["arguments"] for one in accepted(workspace.agent().get("/approvals"))["results"]]
    assert [("_hidden" in one, "DE-" in str(one)) for one in reversed(actions)] == [
        (is_covered, False) for is_covered in (True, True, False, True)
    ]


def test_dotnet_marks_a_message_that_was_refused(server, dotnet_projects):
    checks = [{"name": "No objection", "holds": '!messages.exists(one, one.content == "Wait")'}]
    workspace = server.workspace(policy={"tools": {"refund": {"checks": checks}}, "default": {"then": "allow"}})
    command = dotnet_projects.command("Gaps", (PROGRAMS / "Gaps.cs").read_text())
    assert output_of(command, workspace).splitlines() == ["pending"]


def test_a_typescript_agent_tries_again_after_a_send_back_and_gets_its_image(server, node_project, tmp_path):
    workspace = server.workspace(policy=POLICY)
    command = node_project.command("agent-turns.js", (PROGRAMS / "agent_turns.js").read_text())

    output_of(command, workspace, cwd=tmp_path)
    request = workspace.decide(next_request(workspace), "send_back", reason="Ask which cat.")
    events = accepted(workspace.agent().get(f"/runs/{request['run_id']}/events"))["results"]
    said = [(event["role"], event["content"]) for event in events if event["type"] == "message"]
    assert said == [("user", "A cat, please."), ("assistant", "Drawing.")]
    assert [event["cost"] for event in events if event["type"] == "model_call"] == ["0.126"]
    output_of(command, workspace, cwd=tmp_path)
    workspace.decide(next_request(workspace), "edit", changes=[{"op": "replace", "path": "/size", "value": 1}])
    for _ in range(2):
        sent_back, (notice, image) = json.loads(output_of(command, workspace, cwd=tmp_path))
        assert "Ask which cat." in sent_back["text"] and "may call draw again" in sent_back["text"]
        assert notice["text"].startswith("A reviewer changed")
        assert (image["type"], image["image"]) == ("input_image", "data:image/png;base64,iVA=")
