"""No Docker engine is needed: the compose file's own commands run here as plain processes."""

import subprocess
import sys

import pytest
import yaml

from tests.packaging.job import do_the_main_job
from tests.support.servers import ROOT

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


@pytest.mark.postgres
def test_the_compose_files_commands_start_together_on_an_empty_database_and_do_the_main_job(start_server, receiver):
    server = start_server(migrated=False, start=False)
    port = str(server.ports[0])
    for name, process in server.processes.items():
        command = [{"8000": port, "0.0.0.0": "127.0.0.1"}.get(word, word) for word in SERVICES[name]["command"]]
        process.arguments = [sys.executable, "-m", "secondkey", *command]
        # Containers share no folder.
        process.env["SECONDKEY_DATA_DIR"] = str(server.folder / name)
    server.start()
    do_the_main_job(server.workspace(receiver=receiver), receiver, server.url)

    _, _, flag, probe = SERVICES["web"]["healthcheck"]["test"]
    subprocess.run([sys.executable, flag, probe.replace("8000", port)], check=True)
    assert server.stop() == [0, 0, 0]
