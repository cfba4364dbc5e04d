"""The Python client, as `gate` or as the httpx transport: `driver.py gate|transport SETTINGS`."""

import json
import sys
from typing import Any

import httpx

from secondkey_client import NotRun, Rejected, Secondkey
from secondkey_client.transport import GatedTransport

settings = json.loads(sys.argv[2])
keys = Secondkey(retry_for=settings["retry_for"], lease=settings["lease"])


def result_of(response: httpx.Response) -> Any:
    if response.is_client_error:
        raise Rejected("The destination refused.")
    return response.json()


@keys.gate(destination="payments")
def pay(**arguments: Any) -> Any:
    headers = {"Idempotency-Key": keys.current().operation_id, "Secondkey-Proof": keys.current().proof}
    return result_of(httpx.post(f"{settings['destination']}/pay", json=arguments, headers=headers, timeout=None))  # noqa: S113


def pay_by_transport(**arguments: Any) -> Any:
    with httpx.Client(transport=GatedTransport(keys, settings["destination"], destination="payments")) as client:
        return result_of(client.post(f"{settings['destination']}/pay", json=arguments, timeout=None))


try:
    with keys.run(settings["run"], timeout=settings["timeout"]):
        said = {
            "outcome": "done",
            "result": {"gate": pay, "transport": pay_by_transport}[sys.argv[1]](**settings["arguments"]),
        }
except NotRun as error:
    said = {"outcome": error.code}
except Rejected:
    said = {"outcome": "rejected"}
sys.stdout.write(json.dumps(said))
