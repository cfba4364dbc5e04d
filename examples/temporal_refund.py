"""A Temporal workflow whose refund waits for a person.

python examples/temporal_refund.py 127.0.0.1:7233                    # the worker
python examples/temporal_refund.py 127.0.0.1:7233 ticket-1 W1 620    # start a workflow and print its result
"""

import asyncio
import sys

from temporalio import workflow
from temporalio.client import Client
from temporalio.worker import Worker

with workflow.unsafe.imports_passed_through():
    from secondkey_client import Secondkey
    from secondkey_client.temporal import Gate, GateError, gated_activities

QUEUE = "refunds"


@workflow.defn
class Refund:
    def __init__(self) -> None:
        self.gate = Gate()

    @workflow.run
    async def run(self, order: str, amount: float) -> str:
        try:
            paid = await self.gate.call("refund", {"order": order, "amount": amount}, requested_by="dana@example.com")
        except GateError as error:
            return f"Not refunded: {error.code}"
        return f"Refunded {paid['amount']:g}"


async def work(client: Client) -> None:
    keys = Secondkey()

    @keys.gate(destination="payments")
    def refund(order: str, amount: float) -> dict[str, float]:
        print(f"PAID {amount:g} on {order} under {keys.current().operation_id}", flush=True)
        return {"amount": amount}

    await Worker(client, task_queue=QUEUE, workflows=[Refund], activities=gated_activities(keys, refund)).run()


async def main(address: str, ticket: str = "", order: str = "", amount: str = "") -> None:
    client = await Client.connect(address)
    if ticket:
        print(await client.execute_workflow(Refund.run, args=[order, float(amount)], id=ticket, task_queue=QUEUE))
    else:
        await work(client)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
