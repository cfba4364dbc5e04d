"""A queue delivers one message twice, and the worker makes up a new run key each time."""

import subprocess

import pytest

pytestmark = pytest.mark.once

TYPESCRIPT = """
import { Secondkey } from "secondkey-client";

const keys = new Secondkey();
const note = keys.gate("note", {}, () => `written under ${process.argv[2]}`);
await keys.run(process.argv[2], { trigger: { kind: "queue", id: "m1" } }, async () => {
  console.log(await note({ id: 1 }));
});
"""
DOTNET = """
using Secondkey;

using var keys = new SecondkeyClient();
var note = keys.Gate<Note, string>("note", new(), (_, _, _) => Task.FromResult($"written under {args[0]}"));
await keys.RunAsync(args[0], new() { Trigger = new("queue", "m1") }, async _ => Console.WriteLine(await note(new(1))));

record Note(int Id);
"""


@pytest.fixture(params=["typescript", "dotnet"])
def command(request):
    if request.param == "dotnet":
        return request.getfixturevalue("dotnet_projects").command("Trigger", DOTNET)
    return request.getfixturevalue("node_project").command("Trigger.js", TYPESCRIPT)


def test_the_second_worker_joins_the_first_run_and_replays_its_result(server, command):
    workspace = server.workspace(policy={"default": {"then": "allow"}})
    for key in ("first", "second"):
        done = subprocess.run(
            [*command, key], env=workspace.agent_env(), capture_output=True, text=True, timeout=120, check=False
        )
        assert done.stdout == "written under first\n", done.stderr
