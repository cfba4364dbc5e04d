"""The README examples, and what the conformance cases leave out: receipts, cancelling, stale state, webhooks, proofs."""

import json
import subprocess

import pytest

from secondkey.rig.processes import eventually
from tests.clients.packages import readme_example
from tests.support.servers import accepted

pytestmark = pytest.mark.once

EXTRAS = {
    "typescript": """
import { readFileSync } from "node:fs";
import { InvalidWebhook, Secondkey, verifyWebhook } from "secondkey-client";

const keys = new Secondkey();
const [secret, body, headers] = JSON.parse(process.argv[2]);
console.log(verifyWebhook(secret, body, headers).data.approval.action.arguments.id.toString());
try { verifyWebhook(secret, `${body} `, headers); } catch (error) { console.log(error instanceof InvalidWebhook ? "forged" : error); }

const close = keys.gate("close", { before: () => ({ state: readFileSync("state", "utf8") }) }, () => "closed");
await keys.run("extras", { contract: { deliverables: ["ticket"], heartbeatEveryMs: 600000 } }, async (run) => {
  await close({ id: 1 }, { signal: AbortSignal.timeout(1500) }).catch((error) => console.log(error.name === "TimeoutError" ? "stopped" : error));
  run.message("user", "Close it.");
  run.modelCall("gpt-4.1", { inputTokens: 10000, cachedTokens: 9000, outputTokens: 500 });
  run.event("no such type");
  run.progress("looked");
  run.wait("stock", { owner: "warehouse", deadline: new Date(Date.now() + 600000), resumeToken: "t" });
  run.waitEnded("stock");
  run.effect("op-1", "verified");
  console.log(await close({ id: 1 }));
  run.deliverable("ticket", true);
});
""",
    "dotnet": """
using System.Text;
using System.Text.Json.Nodes;
using Secondkey;

using var keys = new SecondkeyClient();
var given = JsonNode.Parse(args[0])!;
ResumeEvent Verify(string body) => Webhooks.Verify((string)given[0]!, Encoding.UTF8.GetBytes(body), name => (string?)given[2]![name]);
Console.WriteLine(Verify((string)given[1]!).Approval!.Action.Arguments["id"]);
try { Verify(given[1] + " "); } catch (InvalidWebhookException) { Console.WriteLine("forged"); }

var close = keys.Gate<Ticket, string>(
    "close", new() { Before = async (_, stop) => new { state = await File.ReadAllTextAsync("state", stop) } }, (_, _, _) => Task.FromResult("closed"));
await keys.RunAsync("extras", new() { Contract = new() { Deliverables = ["ticket"], HeartbeatEvery = TimeSpan.FromMinutes(10) } }, async run =>
{
    try { await close(new(1), new CancellationTokenSource(1500).Token); } catch (OperationCanceledException) { Console.WriteLine("stopped"); }
    run.Message("user", "Close it.");
    run.ModelCall("gpt-4.1", inputTokens: 10000, outputTokens: 500, cachedTokens: 9000);
    run.Record("no such type");
    run.Progress("looked");
    run.Wait("stock", "warehouse", DateTimeOffset.UtcNow.AddMinutes(10), "t");
    run.WaitEnded("stock");
    run.Effect("op-1", "verified");
    Console.WriteLine(await close(new(1)));
    run.Deliverable("ticket", true);
});

record Ticket(System.Numerics.BigInteger Id);
""",
}

PROOFS = """
import { parseJson } from "secondkey-client";
import { ProofVerifier } from "secondkey-client/proofs";

const [workspace, proof, args] = parseJson(process.argv[2]);
const right = { url: process.env.SECONDKEY_URL, workspace, destination: "payments" };
const check = (options, ...given) => new ProofVerifier({ ...right, ...options }).verify(...given).then((ok) => ok.approvers, (error) => error.code);
console.log(JSON.stringify(await Promise.all([
  check({}, proof, "refund", args),
  check({}, undefined, "refund", args),
  check({}, proof, "refund", { ...args, id: args.id - 1n }),
  check({}, proof, "charge", args),
  check({}, `${proof.slice(0, -6)}AAAAAA`, "refund", args),
  check({}, proof, "refund", args, new Date(Date.now() + 3600000)),
  check({ destination: "mail" }, proof, "refund", args),
  check({ workspace: "other" }, proof, "refund", args),
])));
"""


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


def test_the_readme_example_runs_from_the_built_package(server, build, language):
    workspace = server.workspace()
    command = build("Readme", readme_example(language, {"typescript": "ts", "dotnet": "csharp"}[language]))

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
    command, workspace = build("Extras", EXTRAS[language]), server.workspace(receiver=receiver)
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
    assert (run["verdict"], run["totals"]["cached_tokens"], float(run["totals"]["cost"])) == (
        "verified_complete",
        9000,
        0.0105,
    )
    kinds = {event["type"] for event in accepted(workspace.agent().get(f"/runs/{run['id']}/events"))["results"]}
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
        node_project.command("proofs.js", PROOFS), workspace, json.dumps([workspace.slug, proof, action["arguments"]])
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
