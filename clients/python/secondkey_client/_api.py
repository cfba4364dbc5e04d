"""The HTTP API, one method a route."""

import functools
import math
from collections.abc import Callable, Coroutine, Sequence
from typing import Any, Concatenate, ParamSpec, TypeVar
from urllib.parse import parse_qsl, quote, urlsplit

from ._channel import SHORTEST_POLL, BlockingChannel, Channel, run_blocking
from ._durations import Countdown
from ._errors import ApiError
from ._json import present
from ._values import Action, Approval, Claim, Json, Resume

P = ParamSpec("P")
T = TypeVar("T")

BATCH_SIZE = 100


def _path(collection: str, item_id: str, verb: str = "") -> str:
    return f"{collection}/{quote(item_id, safe='')}/{verb}".rstrip("/")


class AsyncApi:
    """`keys.async_api`. Keyword arguments are the route's fields; a refusal is an `ApiError`."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel

    async def request(
        self,
        method: str,
        path: str,
        body: Json | None = None,
        *,
        query: Json | None = None,
        retry_for: float | None = None,
    ) -> Json:
        """Any route, by its path under `/api/v1`."""
        return await self._channel.request(method, path.strip("/"), body, query=query, retry_for=retry_for)

    async def _poll(self, path: str, query: Json, has_news: Callable[[Json], bool]) -> Json:
        """A server that is stopping, or a cache, answers at once. Without a pause, the caller's loop would spin."""
        pause = Countdown(min(float(query.get("wait", 0)), SHORTEST_POLL))
        reply = await self.request("GET", path, query=query)
        if pause.left and not has_news(reply):
            await self._channel.sleep(pause.left)
        return reply

    async def _change(self, approval_id: str, verb: str, body: Json) -> Approval:
        return Approval.from_json(await self.request("POST", _path("approvals", approval_id, verb), body))

    async def propose(self, proposal: Json) -> Approval:
        return Approval.from_json(await self.request("POST", "approvals", proposal))

    async def propose_many(self, proposals: Sequence[Json]) -> list[Approval | ApiError]:
        """An approval or a refusal for each proposal, in order."""
        results: list[Json] = []
        for start in range(0, len(proposals), BATCH_SIZE):
            batch = {"proposals": list(proposals[start : start + BATCH_SIZE])}
            results += (await self.request("POST", "approvals/batch", batch))["results"]
        return [Approval.from_json(item) if "call_id" in item else ApiError(item["status"], item) for item in results]

    async def approval(self, approval_id: str, *, wait: float | None = None, until: str | None = None) -> Approval:
        # Rounded up, or a caller that passes the time it has left would ask once more for the last half millisecond.
        query = present(wait=None if wait is None else math.ceil(wait * 1000) / 1000, until=until)

        def has_news(reply: Json) -> bool:
            return bool(reply["effect"]["state"] != "attempted" if until == "effect" else reply["status"] != "pending")

        return Approval.from_json(await self._poll(_path("approvals", approval_id), query, has_news))

    async def approvals(self, /, *, limit: int | None = None, **filters: Any) -> list[Approval]:
        """The requests that fit `status`, `run` and the route's other filters, across pages."""
        return [Approval.from_json(item) for item in await self.listing("approvals", limit=limit, **filters)]

    async def listing(self, path: str, /, *, limit: int | None = None, **filters: Any) -> list[Json]:
        """The items of any list route, across pages."""
        found: list[Json] = []
        query: Json | None = present(limit=limit and min(limit, BATCH_SIZE), **filters)
        while query is not None and (limit is None or len(found) < limit):
            page = await self.request("GET", path, query=query)
            found += page["results"]
            # Only the query of `next` is used, so the token never goes to another address.
            query = dict(parse_qsl(urlsplit(page["next"]).query)) if page["next"] else None
        return found[:limit]

    async def decide(self, /, approval: Approval, decision: str, **fields: Any) -> Approval:
        """Decide on the revision and the stage that `approval` shows; a later one is refused."""
        seen = {"decision": decision, "revision": approval.revision, "fingerprint": approval.fingerprint}
        stages = enumerate(approval.raw.get("stages") or ())
        stage = next((index for index, stage in stages if stage["given"] < stage["approvals"]), None)
        return await self._change(approval.id, "decisions", seen | present(**{"stage": stage, **fields}))

    async def withdraw(self, approval_id: str, reason: str | None = None) -> Approval:
        """Take your own approval back. It is refused once the action has been claimed."""
        return await self._change(approval_id, "withdraw", present(reason=reason))

    async def revoke_standing(self, approval_id: str) -> Approval:
        """End the standing approval that this request granted, or was approved under."""
        return await self._change(approval_id, "revoke-standing", {})

    async def claim(self, /, approval_id: str, claim_id: str, action: Action, **fields: Any) -> Claim:
        body = {"claim_id": claim_id, "action": action.to_json(), **fields}
        return Claim.from_json(await self.request("POST", _path("approvals", approval_id, "claim"), body))

    async def report(self, /, approval_id: str, claim_id: str, state: str, **fields: Any) -> Approval:
        return await self._change(approval_id, "effect", present(claim_id=claim_id, state=state, **fields))

    async def reconcile(
        self, approval_id: str, *, happened: bool, evidence: str, result: Any = None, claim_id: str | None = None
    ) -> Approval:
        """Give the effect's `claim_id`, so that a repeat of this call cannot settle a later attempt."""
        body = present(happened=happened, evidence=evidence, result=result, claim_id=claim_id)
        return await self._change(approval_id, "reconcile", body)

    async def reopen(self, /, approval_id: str, **fields: Any) -> Approval:
        return await self._change(approval_id, "reopen", fields)

    async def cancel(self, approval_id: str, reason: str) -> Approval:
        return await self._change(approval_id, "cancel", {"reason": reason})

    async def create_run(self, /, key: str, **fields: Any) -> Json:
        return await self.request("POST", "runs", present(key=key, **fields))

    async def run(self, run_id: str) -> Json:
        return await self.request("GET", _path("runs", run_id))

    async def assign(self, run_id: str, worker: str) -> Json:
        return await self.request("POST", _path("runs", run_id, "assign"), {"worker": worker})

    async def cancel_run(self, run_id: str, reason: str) -> Json:
        return await self.request("POST", _path("runs", run_id, "cancel"), {"reason": reason})

    async def send_events(self, run_id: str, events: Sequence[Json]) -> Json:
        return await self.request("POST", _path("runs", run_id, "events"), {"events": list(events)})

    async def resumes(self, /, **query: Any) -> list[Resume]:
        """Lease the deliveries of a `poll` runtime: `wait`, `limit`, `lease`, `runtime`."""
        page = await self._poll("resumes", present(**query), lambda reply: bool(reply["results"]))
        return [Resume.from_json(item["id"], item) for item in page["results"]]

    async def acknowledge(self, resume_id: str, error: str | None = None) -> Json:
        return await self.request("POST", _path("resumes", resume_id, "ack"), present(error=error))


def _blocking(
    method: Callable[Concatenate[AsyncApi, P], Coroutine[Any, Any, T]],
) -> "Callable[Concatenate[Api, P], T]":
    @functools.wraps(method)
    def call(self: "Api", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return run_blocking(method(self._routes, *args, **kwargs))

    return call


class Api:
    """`keys.api`: the methods of `AsyncApi`, blocking."""

    def __init__(self, channel: BlockingChannel) -> None:
        self._routes = AsyncApi(channel)

    request = _blocking(AsyncApi.request)
    propose = _blocking(AsyncApi.propose)
    propose_many = _blocking(AsyncApi.propose_many)
    approval = _blocking(AsyncApi.approval)
    approvals = _blocking(AsyncApi.approvals)
    listing = _blocking(AsyncApi.listing)
    decide = _blocking(AsyncApi.decide)
    withdraw = _blocking(AsyncApi.withdraw)
    revoke_standing = _blocking(AsyncApi.revoke_standing)
    claim = _blocking(AsyncApi.claim)
    report = _blocking(AsyncApi.report)
    reconcile = _blocking(AsyncApi.reconcile)
    reopen = _blocking(AsyncApi.reopen)
    cancel = _blocking(AsyncApi.cancel)
    create_run = _blocking(AsyncApi.create_run)
    run = _blocking(AsyncApi.run)
    assign = _blocking(AsyncApi.assign)
    cancel_run = _blocking(AsyncApi.cancel_run)
    send_events = _blocking(AsyncApi.send_events)
    resumes = _blocking(AsyncApi.resumes)
    acknowledge = _blocking(AsyncApi.acknowledge)
