"""A queue delivers one message twice, and each worker makes up a run key of its own."""

import subprocess
from pathlib import Path

import pytest

pytestmark = pytest.mark.once

PROGRAMS = Path(__file__).with_name("programs")
POLICY = {"tools": {"tag": {"effect": "idempotent"}}, "default": {"then": "allow"}}


@pytest.fixture(params=["typescript", "dotnet"])
def command(request):
    if request.param == "dotnet":
        return request.getfixturevalue("dotnet_projects").command("Second", (PROGRAMS / "SecondWorker.cs").read_text())
    return request.getfixturevalue("node_project").command("second.js", (PROGRAMS / "second_worker.js").read_text())


def test_the_second_worker_gets_the_firsts_results_and_its_doubts(server, command):
    workspace = server.workspace(policy=POLICY)

    def work(key):
        env = workspace.agent_env()
        done = subprocess.run([*command, key], env=env, capture_output=True, text=True, timeout=120, check=False)
        assert done.returncode == 0, done.stderr
        return done.stdout.splitlines()

    # The outer tool's replay skips its inner note, and the next note must not be taken for that one.
    assert work("first") == ["note 1 by first", "note 2 by first", "timed out"]
    assert work("second") == ["note 1 by first", "note 2 by first", "unknown"]
