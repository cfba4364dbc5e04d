"""A payment service that pays only on a proof of approval, and only once for each.

    python examples/payment_service.py --secondkey http://127.0.0.1:8000 --workspace acme --ledger ledger.sqlite3

`POST /refunds` takes `{"order": ..., "amount": ...}` and the proof in the `Secondkey-Proof` header.
`GET /refunds` lists what has been paid.
"""

import argparse
import json
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from wsgiref.simple_server import make_server

from secondkey_client.proof_middleware import PROOF_KEY, RequireProofWSGI
from secondkey_client.proofs import Proof, ProofVerifier


class Payments:
    def __init__(self, ledger: Path) -> None:
        self.ledger = ledger
        self.run("CREATE TABLE IF NOT EXISTS refunds (operation_id TEXT PRIMARY KEY, receipt TEXT NOT NULL)")

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if environ["REQUEST_METHOD"] == "GET":
            status, body = "200 OK", [json.loads(receipt) for (receipt,) in self.run("SELECT receipt FROM refunds")]
        else:
            status, body = self.refund(environ[PROOF_KEY])
        start_response(status, [("Content-Type", "application/json")])
        return [json.dumps(body).encode()]

    def refund(self, proof: Proof) -> tuple[str, Any]:
        """The operation id is the ledger's primary key, so paying and noting the proof are one write."""
        order, amount = proof.arguments.get("order"), proof.arguments.get("amount")
        receipt = {"operation_id": proof.operation_id, "order": order, "amount": amount, "approvers": proof.approvers}
        insert = "INSERT INTO refunds VALUES (?, ?) ON CONFLICT DO NOTHING RETURNING 1"
        paid_now = self.run(insert, proof.operation_id, json.dumps(receipt))
        return "201 Created" if paid_now else "200 OK", receipt

    def run(self, statement: str, *values: str) -> list[Any]:
        with closing(sqlite3.connect(self.ledger)) as database, database:
            return database.execute(statement, values).fetchall()


def main() -> None:
    parser = argparse.ArgumentParser(description="A payment service that demands Secondkey's proof.")
    parser.add_argument("--secondkey", required=True, metavar="URL", help="Secondkey's public address")
    parser.add_argument("--workspace", required=True)
    parser.add_argument("--ledger", type=Path, required=True, help="the SQLite file that records payments")
    parser.add_argument("--port", type=int, default=9100)
    options = parser.parse_args()

    verifier = ProofVerifier(options.secondkey, workspace=options.workspace, destination="payments")
    app = RequireProofWSGI(Payments(options.ledger), verifier, {"POST /refunds": "refund"}, public=["GET /refunds"])
    with make_server("127.0.0.1", options.port, app) as server, suppress(KeyboardInterrupt):
        print(f"http://127.0.0.1:{server.server_port}", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    main()
