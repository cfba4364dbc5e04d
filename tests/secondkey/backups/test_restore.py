"""Backups of real servers, restored by the real command."""

import json
import shutil
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from secondkey.crashtest.rig.processes import eventually
from tests.foundation.audit.tools import save
from tests.secondkey.backups.tools import another_machine, secondkey
from tests.support.servers import Workspace, accepted
from tests.support.shop import Shop, shop_policy

pytestmark = pytest.mark.slow

AWKWARD = {"id": 9007199254740993, "ratio": 1.0, "huge": 1e21, "text": 'é😀\n"\\', "nothing": None}


def claim(workspace, approval, claim_id="claim-1"):
    body = {"claim_id": claim_id, "action": approval["action"]}
    return workspace.agent().post(f"/approvals/{approval['id']}/claim", json=body)


def pay(workspace, approval):
    accepted(claim(workspace, approval))
    report = {"claim_id": "claim-1", "state": "verified", "result": {"paid": True}}
    return accepted(workspace.agent().post(f"/approvals/{approval['id']}/effect", json=report))


def as_restored(workspace, server):
    """The same workspace and tokens, on another server."""
    moved = Workspace(server, workspace.setup)
    moved._tokens = workspace._tokens
    return moved


def same_secret(server):
    return {name: value for name, value in server.env.items() if name == "SECONDKEY_SECRET_KEY"}


@pytest.fixture
def records():
    with Shop() as endpoint:
        endpoint.order["odd"] = AWKWARD
        yield endpoint


def approved_on_facts(server, records):
    policy = shop_policy(effect="idempotent")  # a restore leaves such a request as it is
    workspace = server.workspace(destinations=[{"name": "shop", "url": records.url}], policy=policy)
    return workspace, workspace.decide(workspace.propose("refund", {"order": "W1", "amount": 80}))


def assert_facts_hold(server, records, workspace, approval):
    """The claim fetches from the restored destination, and compares the record with the restored facts."""
    restored = as_restored(workspace, server)
    assert restored.approval(approval["id"])["checks"] == approval["checks"] != []
    records.order["paid"] = 90
    assert claim(restored, approval).json()["code"] == "stale_state"
    records.order["paid"] = 100
    accepted(claim(restored, approval))


def test_a_backup_under_load_restores_whole_and_nothing_is_paid_twice(start_server, records, tmp_path):
    source, backup, stop, paid = start_server(), tmp_path / "backup", threading.Event(), []
    before = source.workspace()
    late, private = before.decide(before.propose()), before.propose("get_order", {"who": "zelda"})
    checked = approved_on_facts(source, records)
    key = save(tmp_path / "key", source.command("audit", "key", "--workspace", before.slug))

    def load():
        while not stop.is_set():
            paid.append(pay(before, before.decide(before.propose(arguments=AWKWARD))))

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(load) for _ in range(3)]
        try:
            eventually(lambda: len(paid) > 5)
            acknowledged = list(paid)
            source.command("backup", backup)
        finally:
            stop.set()
    assert all(worker.result() is None for worker in workers)
    pay(before, late)
    lost = pay(before, before.decide(before.propose()))
    source.command("erase", "--workspace", before.slug, "--subject", "zelda")
    later_export = save(tmp_path / "export", source.command("audit", "export", "--workspace", before.slug))
    source.kill()

    target = start_server(migrated=False, start=False, env=same_secret(source))
    assert "Runs erased again: 1" in secondkey(target.env, "restore", backup, "--erasures", later_export)
    target.start()
    after = as_restored(before, target)
    for approval in acknowledged:
        refusal = claim(after, approval, "claim-2").json()
        assert (refusal["code"], refusal["effect"]["result"]) == ("already_done", {"paid": True})
    assert after.approval(private["id"])["action"]["arguments"] is None

    new = after.decide(after.propose(run=lost["run"]))
    assert new["effect"]["operation_id"] == lost["effect"]["operation_id"], "so the destination can refuse the repeat"
    assert [claim(after, one).json()["code"] for one in (late, new)] == ["restore_hold", "restore_hold"]
    target.command("release", "--workspace", after.slug)
    assert claim(after, late).json()["code"] == "effect_unknown"
    pay(after, new)
    assert_facts_hold(target, records, *checked)

    # One snapshot: no request lacks its entry, and the pack would fail if an entry lacked its request.
    target.command("audit", "pack", "--workspace", after.slug, tmp_path / "pack.zip")
    requests = accepted(after.person("omar").get("/approvals", params={"limit": 200}))["results"]
    proposed = zipfile.Path(tmp_path / "pack.zip", "chain.jsonl").read_text()
    assert all(approval["id"] in proposed for approval in requests)
    assert "is whole" in target.command("audit", "verify", tmp_path / "pack.zip", "--key", key)


def test_restoring_in_place_needs_a_stopped_server_and_consent_and_erases_again(start_server, tmp_path):
    server, backup = start_server(), tmp_path / "backup"
    workspace = server.workspace()
    private = workspace.propose("get_order", {"who": "zelda"})
    server.command("backup", backup)
    lost = workspace.propose()
    server.command("erase", "--workspace", workspace.slug, "--run", private["run"])
    assert "Stop every Secondkey process" in secondkey(server.env, "restore", backup, "--replace", expect=1)
    server.close()
    assert "--replace" in secondkey(server.env, "restore", backup, expect=1)

    (server.data_dir / "erasures.jsonl").unlink()
    assert "Runs erased again: 1" in secondkey(server.env, "restore", backup, "--replace")
    requests = secondkey(server.env, "audit", "export", "--workspace", workspace.slug, "--format", "requests-csv")
    assert private["id"] in requests and lost["id"] not in requests and "zelda" not in requests


@pytest.mark.postgres
def test_sqlite_moves_to_postgresql_row_for_row_under_a_new_secret_key(start_server, receiver, records, tmp_path):
    source, target = start_server(embedded=True), start_server(migrated=False, start=False)
    before = source.workspace(receiver=receiver)
    approval = pay(before, before.decide(before.propose(arguments=AWKWARD)))
    eventually(lambda: before.approval(approval["id"])["delivery"]["state"] == "delivered")
    checked = approved_on_facts(source, records)
    source.stop()
    source.command("backup", tmp_path / "backup")
    secondkey(target.env, "restore", tmp_path / "backup")

    there, here = (one.call("tests.secondkey.backups.tools:table_digests") for one in (source, target))
    changed_by_a_restore = {"accounts_workspace", "audit_entry", "core_key", "django_session"}
    assert {table for table in there if there[table] != here[table]} <= changed_by_a_restore
    target.start()
    after = as_restored(before, target)
    assert json.dumps(after.approval(approval["id"])["action"]["arguments"]) == json.dumps(AWKWARD)
    after.decide(after.propose())
    eventually(lambda: len(receiver.events()) == 2, what="a resume signed with the restored secret")
    assert_facts_hold(target, records, *checked)


@pytest.fixture(scope="module")
def small_backup(server_factory, tmp_path_factory):
    path = tmp_path_factory.mktemp("backup") / "backup"
    with server_factory(start=False, embedded=True) as server:
        server.workspace()
        server.command("backup", path)
    return path


def rewritten(source, target, name, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for member in old.namelist():
            if (content := change(old.read(member)) if member == name else old.read(member)) is not None:
                new.writestr(member, content)


@pytest.mark.once
@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("", None, "not a whole Secondkey backup"),
        ("secret-key", lambda _: None, "Set SECONDKEY_SECRET_KEY"),
        ("manifest.json", lambda text: text.replace(b'"format": 1', b'"format": 2'), "from a later release"),
        ("manifest.json", lambda text: text.replace(b"0001_initial", b"0099_future"), "from a later release"),
        ("tables/audit_entry.jsonl", lambda text: text.partition(b"\n")[2], "its table audit_entry should have"),
    ],
)
def test_a_backup_that_cannot_be_restored_says_why_and_leaves_nothing(small_backup, tmp_path, name, change, message):
    broken, folder = tmp_path / "broken", tmp_path / "data"
    rewritten(small_backup, broken, name, change) if name else broken.write_bytes(small_backup.read_bytes()[:-200])
    assert message in secondkey(another_machine(folder), "restore", broken, expect=1)
    assert not list(folder.glob("*"))


@pytest.mark.once
def test_a_ruined_database_is_replaced_and_the_data_folders_journal_erases_again(start_server, tmp_path):
    server = start_server()
    workspace = server.workspace()
    workspace.propose("get_order", {"who": "zelda"})
    server.command("backup", tmp_path / "backup")
    assert (tmp_path / "backup").stat().st_mode & 0o077 == 0
    server.command("erase", "--workspace", workspace.slug, "--subject", "zelda")
    assert not [file.name for file in server.data_dir.iterdir() if b"zelda" in file.read_bytes()]
    server.close()
    for file in server.data_dir.glob("*.sqlite3*"):
        shutil.copy(__file__, file)
    assert "Runs erased again: 1" in secondkey(server.env, "restore", tmp_path / "backup", "--replace")
    assert b"zelda" not in (server.data_dir / "secondkey.sqlite3").read_bytes()
