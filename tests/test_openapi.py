"""The published schema is valid, and schemathesis finds no 500 and no reply that departs from it."""

import subprocess
import sys

import pytest
from django.test import Client
from drf_spectacular.drainage import GENERATOR_STATS
from drf_spectacular.validation import validate_schema

from tests.support.servers import accepted

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_the_schema_is_valid_and_describes_every_route_without_guessing(db):
    GENERATOR_STATS.reset()
    schema = Client().get("/api/v1/schema").json()

    validate_schema(schema)
    assert not GENERATOR_STATS
    assert {"/api/v1/approvals/{id}/claim", "/api/v1/runs", "/api/v1/policies", "/api/v1/audit"} <= set(schema["paths"])


@pytest.mark.once
@pytest.mark.parametrize("caller", [{"agent": "support"}, {"person": "eve"}], ids=["agent", "person"])
def test_schemathesis_finds_nothing(server, tmp_path, caller):
    everything = ["admin", "operator", "policy_author", "auditor", "reviewer"]
    people = [
        {"email": f"{name}@example.com", "roles": everything, "groups": ["support-leads"]} for name in ("eve", "omar")
    ]
    workspace = server.workspace(people=people)
    # Real ids, so that generated bodies reach the services instead of a 404.
    approval = workspace.propose("get_order" if "agent" in caller else "refund")
    accepted(workspace.agent().get(f"/runs/{approval['run_id']}"))
    overrides = {"approvals": approval["id"], "runs": approval["run_id"]}
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"query.wait" = 0\n'
        + "".join(
            f'[[operations]]\ninclude-path-regex = "^/api/v1/{name}/"\n'
            f'parameters = {{ "path.id" = "{id_}", "query.wait" = 0 }}\n'
            for name, id_ in overrides.items()
        )
    )

    options = ["--checks", CHECKS, "--phases", "examples,fuzzing", "--max-examples", "15", "--seed", "1"]
    options += ["--generation-database", "none", "--suppress-health-check", "all", "--no-shrink", "--no-color"]
    target = [f"{server.url}/api/v1/schema", "--header", f"Authorization: Bearer {workspace.token(**caller)}"]
    command = [
        sys.executable,
        "-c",
        "from schemathesis.cli import schemathesis; schemathesis()",
        "run",
        *target,
        *options,
    ]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr
