"""The load under which faults strike: agents, a reviewer, and a runtime that is careless on purpose.

The runtime starts two workers for each resume, lets them claim even after a denial, and sometimes changes the amount
or drops dead after its write. Only Secondkey's answers stand between it and a wrong write.
"""

import random
import secrets
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import httpx
from standardwebhooks import WebhookVerificationError

from secondkey.crashtest.rig.endpoints import Answer, Destination, Received
from secondkey.crashtest.stage import OPERATOR, Stage
from secondkey.crashtest.standing import StandingOutcome, use_and_revoke

_LEASE_SECONDS = 5
_THREADS = 6
_JOBS_PER_STANDING_APPROVAL = 25
_JOBS_PER_FACT = 4


@dataclass
class Job:
    """One refund, and all that Secondkey has acknowledged of it."""

    order: str
    tool: str
    amount: int
    decision: str
    tampers: bool
    dies_after_write: bool
    tries_standing: bool
    approval_id: str = ""
    decided: bool = False
    resume_ids: set[str] = field(default_factory=set)
    settled: bool = False
    workers: int = 0

    def action(self, extra: int = 0) -> dict[str, Any]:
        return {"tool": self.tool, "arguments": {"order": self.order, "amount": self.amount + extra}}


def plan_jobs(count: int, seed: int) -> dict[str, Job]:
    chance = random.Random(seed)  # noqa: S311 - it must repeat

    def draw(number: int) -> Job:
        decision = "deny" if chance.random() < 0.1 else "approve"
        amount, tampers, dies = chance.randint(1, 900), chance.random() < 0.1, chance.random() < 0.05
        tool = "refund_without_facts" if number % _JOBS_PER_FACT else "refund"
        return Job(f"order-{number}", tool, amount, decision, tampers, dies, number % _JOBS_PER_STANDING_APPROVAL == 0)

    return {job.order: job for job in map(draw, range(count))}


class Load:
    def __init__(self, stage: Stage, jobs: dict[str, Job], stack: ExitStack) -> None:
        self.jobs, self._stage = jobs, stage
        self.errors: list[str] = []
        self.standing: list[StandingOutcome] = []
        self.decided = self.reconciled = 0
        self.destination = stack.enter_context(Destination())
        self._shop = stack.enter_context(httpx.Client(base_url=self.destination.url, timeout=60, trust_env=False))
        self._agents, self._runtime = ThreadPoolExecutor(_THREADS), ThreadPoolExecutor(_THREADS)
        for pool in (self._agents, self._runtime):
            stack.callback(pool.shutdown, wait=False, cancel_futures=True)
        self._waiting, self.admitted = list(jobs.values()), 0
        self._lock = threading.Lock()
        stage.receiver.answer = self.take_resume

    def admit(self, up_to: int) -> None:
        for job in self._waiting[self.admitted : up_to]:
            self._submit(self._agents, self._propose_and_decide, job)
        self.admitted = max(self.admitted, min(up_to, len(self._waiting)))

    def unfinished(self) -> list[Job]:
        return [job for job in self._waiting[: self.admitted] if job.workers or not (job.settled and job.decided)]

    def recover(self) -> None:
        """Start a worker for each resumed job whose workers have all ended. Until then, one might still write."""
        for job in self.unfinished():
            if job.resume_ids and not job.settled and not job.workers:
                self._submit(self._runtime, partial(self._work, alone=True), job)

    def take_resume(self, request: Received) -> Answer:
        try:
            event = self._stage.receiver.verified(request)
        except WebhookVerificationError:
            return 401
        if event["type"] == "approval.resolved":
            job = self.jobs[event["data"]["resume_token"]]
            job.resume_ids.add(request.headers["webhook-id"])
            for _ in range(2):
                self._submit(self._runtime, partial(self._work, alone=False), job)
        return 200

    def _submit(self, pool: ThreadPoolExecutor, step: Callable[[Job], None], job: Job) -> None:
        def done(future: Future[None]) -> None:
            if not future.cancelled() and (error := future.exception()):
                self.errors.append(f"{job.order}: {error}")
                job.settled = job.decided = True
            with self._lock:
                job.workers -= 1

        with self._lock:
            job.workers += 1
        pool.submit(step, job).add_done_callback(done)

    def _propose_and_decide(self, job: Job) -> None:
        try:
            proposal = {"run": job.order, "call_id": "refund", "action": job.action(), "resume": {"token": job.order}}
            approval = self._stage.agent.post("/approvals", **proposal, requested_by=OPERATOR).ok()
            job.approval_id = approval["id"]
            self._stage.reviewer.decide(approval, job.decision).ok()
            job.decided = True
            if job.tries_standing:
                self.standing.append(use_and_revoke(self._stage, f"credits-{job.order}"))
        finally:
            with self._lock:
                self.decided += 1

    def _work(self, job: Job, *, alone: bool) -> None:
        with self._lock:
            extra, job.tampers = 1000 * job.tampers, False
        action, claim_id = job.action(extra), secrets.token_hex(8)
        claim = self._post(job, "claim", claim_id=claim_id, action=action, lease=_LEASE_SECONDS)
        match claim.refusal:
            case "":
                self._write(job, action, claim_id)
            case "already_done" | "not_approved":
                job.settled = True
            case "effect_unknown" if alone:
                self._reconcile(job)
            case "effect_unknown" | "in_progress" | "fingerprint_mismatch":
                pass
            case _:
                claim.ok()

    def _write(self, job: Job, action: dict[str, Any], claim_id: str) -> None:
        self._shop.post(f"/{job.order}", json=action).raise_for_status()
        if job.dies_after_write:
            job.dies_after_write = False
            return
        self._post(job, "effect", claim_id=claim_id, state="verified").ok()
        job.settled = True

    def _reconcile(self, job: Job) -> None:
        happened = self._shop.get(f"/{job.order}").json()["writes"] > 0
        # A resume sent again may have started a worker meanwhile, but while the effect is unknown none can write.
        answer = self._post(job, "reconcile", happened=happened, evidence="Asked the destination.")
        if answer.refusal != "not_unknown":
            answer.ok()
        with self._lock:
            self.reconciled += 1

    def _post(self, job: Job, step: str, **body: Any) -> Any:
        return self._stage.agent.post(f"/approvals/{job.approval_id}/{step}", **body)
