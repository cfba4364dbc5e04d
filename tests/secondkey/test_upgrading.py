"""A released version, taken from git's history, makes a database and a backup. Today's code carries on with both."""

import io
import json
import subprocess
import sys
import tarfile

import pytest

from secondkey.crashtest.rig.processes import Process, eventually
from tests.secondkey.backups.tools import secondkey
from tests.support.fixtures import needs_program
from tests.support.servers import ROOT, SETUP, accepted

RELEASES = ["13f22fb"]

AGENT = """
import sys
from secondkey_client import Secondkey

keys = Secondkey()

@keys.gate()
def get_order(order):
    return {"total": 62.5}

@keys.gate(destination="payments")
def refund(order, amount):
    print("the refund ran")
    return "receipt-1"

with keys.run(sys.argv[1]):
    print("got", refund("Zoë's", get_order("Zoë's")["total"]))
"""


def checked_out(commit, folder):
    archive = subprocess.run([needs_program("git"), "archive", commit], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {commit}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.mark.parametrize("commit", RELEASES)
def test_its_database_backup_and_python_client_work_today(commit, start_server, tmp_path, request):
    old = checked_out(commit, tmp_path / "release")
    key = {"SECONDKEY_SECRET_KEY": "the-same-secret-key-before-and-after"}
    server = start_server(migrated=False, start=False, env=key)
    old_env = {**server.env, "PYTHONPATH": f"{old}:{old / 'clients' / 'python'}"}

    def old_command(*arguments):
        return subprocess.check_output([sys.executable, "-m", "secondkey", *arguments], env=old_env, cwd=old, text=True)

    def old_program(*arguments, **env):
        process = Process([sys.executable, *arguments], tmp_path / f"{arguments[-1]}.log", old_env | env, cwd=old)
        request.addfinalizer(process.kill)
        process.start()
        return process

    def old_agent(run, url=server.url):
        return old_program("-c", AGENT, run, SECONDKEY_URL=url, SECONDKEY_TOKEN=token)

    def pending(run):
        return eventually(lambda: accepted(reviewer.get(f"/approvals?status=pending&run={run}"))["results"])[0]

    def approve(run):
        approval = pending(run)
        seen = {"revision": approval["revision"], "fingerprint": approval["fingerprint"]}
        accepted(reviewer.post(f"/approvals/{approval['id']}/decisions", json={"decision": "approve", **seen}))

    def runs_with(words, where):
        agent = where.client(token)

        def complete():
            reply = agent.get(f"/runs?q={words}")
            return "Secondkey-Warning" not in reply.headers and accepted(reply)

        return sorted(run["key"] for run in eventually(complete)["results"])

    def refunds_by(agent):
        assert agent.wait() == 0 and "got receipt-1" in agent.log(), agent.log()
        return agent.log().count("the refund ran")

    (tmp_path / "setup.json").write_text(json.dumps({"workspace": "acme", **SETUP}))
    old_command("apply", tmp_path / "setup.json")
    token = old_command("token", "--workspace", "acme", "--agent", "support").strip()
    reviewer = server.client(old_command("token", "--workspace", "acme", "--person", "ana@example.com").strip())
    released = old_program("-m", "secondkey", "serve", "--port", server.ports[0], REDIS_URL="")
    released.wait_until(lambda: "is serving" in released.log())
    paid, waiting = old_agent("paid"), old_agent("waiting")
    approve("paid")
    assert refunds_by(paid) == 1
    pending("waiting")
    waiting.kill()
    (tmp_path / "talk.jsonl").write_text('{"id": "talk", "messages": [{"role": "user", "content": "It is dented"}]}')
    old_command("import", "--workspace", "acme", "--agent", "support", tmp_path / "talk.jsonl")
    old_command("backup", tmp_path / "backup.zip")
    released.stop()

    server.start()
    again, waiting, new = old_agent("paid"), old_agent("waiting"), old_agent("new")
    approve("waiting")
    approve("new")
    assert [refunds_by(agent) for agent in (again, waiting, new)] == [0, 1, 1]
    assert runs_with("zoe+receipt", server) == ["new", "paid", "waiting"]
    assert runs_with("dented", server) == ["talk"]
    server.kill()

    restored = start_server(migrated=False, start=False, env=key)
    assert "broken" not in secondkey(restored.env, "restore", tmp_path / "backup.zip")
    restored.start("web")
    assert refunds_by(old_agent("paid", restored.url)) == 0
    assert [runs_with(word, restored) for word in ("receipt", "dented")] == [["paid"], ["talk"]]
