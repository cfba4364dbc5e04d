"""A Restate workflow whose refund waits for a person. One port serves Restate and, at /resume, Secondkey.

python examples/restate_refund.py 9080 http://127.0.0.1:8080    # its own port, and Restate's ingress
"""

import sys
from typing import Any
from urllib.parse import quote

import httpx
import restate
import uvicorn

from secondkey_client import Cancelled, Denied, EffectUnknown, Expired, Resume, Secondkey, StillPending
from secondkey_client.resumes import ASGIReceiver

keys = Secondkey()
tickets = restate.Workflow("Ticket")


@keys.gate(destination="payments", timeout=0)
async def refund(order: str, amount: float) -> float:
    print(f"PAID {amount:g} on {order} under {keys.current().operation_id}", flush=True)
    return amount


async def try_refund(ticket: str, awakeable: str, order: str, amount: float) -> str:
    """Restate repeats a step that a crash cut off. The gate then finds the same request, and does not pay twice."""
    # Assigning would start a cancelled run again.
    async with keys.run(ticket, requested_by="dana@example.com", resume_token=awakeable, assign=False) as run:
        try:
            return f"Refunded {await refund(order, amount):g}"
        except StillPending as pending:
            if pending.code == "in_progress":
                raise  # No resume will come. Restate tries again until the earlier attempt has an outcome.
            return ""
        except (Denied, Expired, Cancelled, EffectUnknown) as error:
            run.finish("cancelled")
            return f"Not refunded: {error.code}"


@tickets.main()
async def run(ctx: restate.WorkflowContext, asked: dict[str, Any]) -> str:
    while True:
        awakeable, woken = ctx.awakeable(type_hint=str)
        step = {"ticket": ctx.key(), "awakeable": awakeable, "order": asked["order"], "amount": asked["amount"]}
        if outcome := await ctx.run_typed("refund", try_refund, **step):
            return outcome
        await woken


def main(port: str, ingress: str) -> None:
    def wake(resume: Resume) -> None:
        awakeable = f"{ingress}/restate/awakeables/{quote(str(resume.token), safe='')}"
        httpx.post(f"{awakeable}/resolve", json=resume.id).raise_for_status()

    receiver, services = ASGIReceiver(wake), restate.app([tickets], protocol="request_response")

    async def app(scope: Any, receive: Any, send: Any) -> None:
        await (receiver if scope["path"] == "/resume" else services)(scope, receive, send)

    uvicorn.run(app, host="127.0.0.1", port=int(port), lifespan="off")


if __name__ == "__main__":
    main(*sys.argv[1:])
