"""A DBOS workflow whose refund waits for a person. Kill it at any time and run the same command again.

python examples/dbos_refund.py 9000 ticket-1 W1 620
"""

import sys
import threading
from wsgiref.simple_server import make_server

from dbos import DBOS, SetWorkflowID

from secondkey_client import Cancelled, Denied, EffectUnknown, Expired, Resume, Secondkey, StillPending
from secondkey_client.resumes import WSGIReceiver

DBOS(config={"name": "refunds", "system_database_url": "sqlite:///refunds.sqlite3"})
keys = Secondkey()


@keys.gate(destination="payments", timeout=0)
def refund(order: str, amount: float) -> float:
    print(f"PAID {amount:g} on {order} under {keys.current().operation_id}", flush=True)
    return amount


@DBOS.step(retries_allowed=True, max_attempts=10)
def try_refund(ticket: str, order: str, amount: float) -> str | None:
    """DBOS repeats a step that a crash cut off. The gate then finds the same request, and does not pay twice."""
    # Assigning would start a cancelled run again.
    with keys.run(ticket, requested_by="dana@example.com", resume_token=ticket, assign=False) as run:
        try:
            return f"Refunded {refund(order, amount):g}"
        except StillPending as pending:
            if pending.code == "in_progress":
                raise  # No resume will come. DBOS tries again until the earlier attempt has an outcome.
            return None
        except (Denied, Expired, Cancelled, EffectUnknown) as error:
            run.finish("cancelled")
            return f"Not refunded: {error.code}"


@DBOS.workflow()
def handle_ticket(ticket: str, order: str, amount: float) -> str:
    while (outcome := try_refund(ticket, order, amount)) is None:
        print("Waiting for the decision.", flush=True)
        DBOS.recv("secondkey", timeout_seconds=600)
    return outcome


def wake(resume: Resume) -> None:
    DBOS.send(str(resume.token), resume.id, "secondkey", idempotency_key=resume.id)


def main(port: str, ticket: str, order: str, amount: str) -> None:
    DBOS.launch()
    receiver = make_server("127.0.0.1", int(port), WSGIReceiver(wake))
    threading.Thread(target=receiver.serve_forever, daemon=True).start()
    with SetWorkflowID(ticket):
        workflow = DBOS.start_workflow(handle_ticket, ticket, order, float(amount))
    print(workflow.get_result(), flush=True)
    receiver.shutdown()
    DBOS.destroy()


if __name__ == "__main__":
    main(*sys.argv[1:])
