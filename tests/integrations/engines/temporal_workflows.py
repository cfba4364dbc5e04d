"""Workflows for the Temporal tests."""

import asyncio
import contextlib
from datetime import timedelta

from temporalio import activity, workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

from secondkey_client.temporal import Gate, GateError

BRIEF = {"start_to_close_timeout": timedelta(seconds=60)}


@workflow.defn
class Scripted:
    """Each step is `[method, *arguments]`. Returns what each gave."""

    def __init__(self):
        self.gate, self.go = Gate(), False

    @workflow.run
    async def run(self, steps: list) -> list:
        self.rest = list(steps)
        results = []
        while self.rest:
            name, *arguments = self.rest.pop(0)
            results.append(await getattr(self, name)(*arguments))
        return results

    @workflow.signal
    def proceed(self):
        self.go = True

    async def hold(self):
        await workflow.wait_condition(lambda: self.go)
        self.go = False

    async def refund(self, order, call_id=None):
        try:
            return await self.gate.call("refund", {"order": order, "amount": 20}, call_id=call_id)
        except GateError as error:
            return error.code

    async def both(self, *orders):
        return await asyncio.gather(*map(self.refund, orders))

    async def ask_and_go_on(self, order, call_id):
        self.asking = asyncio.create_task(self.refund(order, call_id))
        await self.hold()

    async def continue_as_new(self):
        workflow.continue_as_new(self.rest)

    async def work(self):
        await workflow.execute_activity(think, summary="Thinking it over", **BRIEF)
        await workflow.execute_local_activity(look_up, "W1", **BRIEF)
        await workflow.sleep(0.01)
        await workflow.execute_child_workflow(Scripted.run, [], id=f"{workflow.info().workflow_id}-child")
        with contextlib.suppress(ActivityError):
            await workflow.execute_activity(flaky, 9, retry_policy=RetryPolicy(maximum_attempts=1), **BRIEF)
        await workflow.execute_activity(flaky, 3, retry_policy=RetryPolicy(timedelta(milliseconds=10)), **BRIEF)

    async def look_up_often(self, times):
        await asyncio.gather(*(workflow.execute_activity(look_up, f"W{n}", **BRIEF) for n in range(times)))

    async def struggle(self):
        await workflow.execute_activity(flaky, 9, retry_policy=RetryPolicy(timedelta(seconds=60)), **BRIEF)


@workflow.defn
class Ungated:
    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: False)


@workflow.defn
class Hasty:
    """Closes while its update handler is still at work."""

    updated = False

    @workflow.run
    async def run(self) -> None:
        await workflow.wait_condition(lambda: self.updated)

    @workflow.update(name="secondkey.resume", unfinished_policy=workflow.HandlerUnfinishedPolicy.ABANDON)
    async def resume(self, notice: dict) -> None:
        self.updated = True
        await workflow.wait_condition(lambda: False)


@activity.defn
async def think() -> dict:
    usage = {"input_tokens": 1000, "cache_creation_input_tokens": 100_000, "output_tokens": 0}
    return {"model": "claude-haiku-4-5", "usage": usage, "reasoning": "private"}


@activity.defn
async def look_up(order: str) -> dict:
    return {"order": order}


@activity.defn
async def flaky(tries: int) -> str:
    activity.heartbeat("halfway")
    if activity.info().attempt < tries:
        raise ApplicationError(f"try {activity.info().attempt} failed", type="Flaky")
    return "at last"
