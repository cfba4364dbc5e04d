"""What each release wrote must open in every later one. `scripts/release_fixtures.py` adds a release."""

import json
import tomllib
from datetime import UTC, datetime
from pathlib import Path

import httpx
import pytest

from secondkey_client.proofs import ProofVerifier
from tests.foundation.audit.tools import command, save
from tests.secondkey.backups.tools import secondkey
from tests.support.servers import ROOT, accepted

RELEASES = sorted((Path(__file__).parent / "releases").iterdir())
each_release = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


def test_this_release_has_its_fixtures():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert version in [folder.name for folder in RELEASES]


@each_release
@pytest.mark.parametrize("name", ["chain.jsonl", "pack.zip"])
def test_its_evidence_verifies(release, name):
    trusted = ("--key", release / "key.pem", "--checkpoint", release / "checkpoint.json")
    assert "agrees with the checkpoints" in command("audit", "verify", release / name, *trusted)


@each_release
def test_its_backup_restores_and_a_replay_runs_nothing(release, start_server, tmp_path):
    facts = json.loads((release / "facts.json").read_text())
    server = start_server(migrated=False, start=False, env={"SECONDKEY_SECRET_KEY": facts["secret_key"]})
    secondkey(server.env, "restore", release / "backup.zip")
    server.start()
    agent = server.client(server.token("acme", agent="support"))

    replays = {run: accepted(agent.post("/approvals", json={"run": run, **facts["proposal"]})) for run in facts["ids"]}
    assert {run: replay["id"] for run, replay in replays.items()} == facts["ids"]
    assert replays["pending"]["effect"]["state"] == "unknown"
    assert replays["erased"]["action"]["arguments"] is None
    refusal = agent.post(
        f"/approvals/{facts['ids']['paid']}/claim", json={"claim_id": "new", "action": facts["ran"]}
    ).json()
    assert (refusal["code"], refusal["effect"]["result"]) == ("already_done", {"paid": True})

    keys = httpx.get(f"{server.url}/.well-known/jwks.json", trust_env=False, timeout=60).json()
    verifier = ProofVerifier(facts["url"], workspace="acme", destination="payments", keys=keys)
    proof = verifier.verify(facts["proof"], "refund", facts["ran"]["arguments"], at=datetime.fromtimestamp(0, UTC))
    assert proof.approvers == ("bo@example.com",)
    export = save(tmp_path / "export", server.command("audit", "export", "--workspace", "acme"))
    trusted = ("--key", release / "key.pem", "--checkpoint", release / "chain.jsonl")
    assert "agrees with the checkpoints" in command("audit", "verify", export, *trusted)
