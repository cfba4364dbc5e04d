"""An MCP server that stands in front of another and passes each tool call through Secondkey."""

import asyncio
import json
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime
from typing import Any

from mcp import Client, types
from mcp.server.lowlevel import Server

from ._admission import SETTLED, Admission, Recorded
from ._calls import Call
from ._client import Secondkey
from ._durations import Countdown, Duration
from ._errors import NotRun, Rejected, SecondkeyError, StillPending
from ._execution import Attempt, replay
from ._json import stable_text
from ._options import GateOptions
from ._outcomes import ToolErrored, edit_notice, refusal_text
from ._runs import Run
from ._values import Approval, Json

__all__ = ["Gateway"]

REMEMBERED_ACTIONS = 10_000
KEEP_UNDELIVERED = 300.0
PASSING_DENIALS = ("budget_exceeded", "agent_paused", "schema", "run_ended")


class Gateway:
    """`server()` is the MCP server to expose; `upstream` is a connected client of the real one."""

    def __init__(
        self,
        keys: Secondkey,
        upstream: Client,
        *,
        requested_by: str | None = None,
        run: str | None = None,
        destination: str | None = None,
        wait: Duration = 0,
        errors_are_refusals: bool = False,
    ) -> None:
        self._keys = keys
        self._api = keys.async_api
        self._upstream = upstream
        self._requested_by = requested_by
        self._run_key = run
        self._options = GateOptions(destination=destination)
        self._wait = wait
        self._errors_are_refusals = errors_are_refusals
        self._occurrences: OrderedDict[str, int] = OrderedDict()
        self._undelivered: dict[str, asyncio.Task[types.CallToolResult]] = {}

    def server(self) -> Server[Any]:
        upstream, offered = self._upstream, self._upstream.server_capabilities
        handlers: Json = {"on_list_tools": _listing(upstream.list_tools), "on_call_tool": self._call_tool}
        if offered.resources:
            handlers["on_list_resources"] = _listing(upstream.list_resources)
            handlers["on_list_resource_templates"] = _listing(upstream.list_resource_templates)
            handlers["on_read_resource"] = lambda _, params: upstream.read_resource(params.uri)
        if offered.prompts:
            handlers["on_list_prompts"] = _listing(upstream.list_prompts)
            handlers["on_get_prompt"] = lambda _, params: upstream.get_prompt(params.name, params.arguments)
        name = upstream.server_info.name if upstream.server_info else "secondkey"
        return Server(name, instructions=upstream.instructions, **handlers)

    async def _call_tool(self, _: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        """A client that times out cancels this, so the call runs apart and its retry collects the result."""
        key = stable_text([params.name, params.arguments or {}])
        if key not in self._undelivered:
            self._undelivered[key] = asyncio.create_task(self._answer(params.name, params.arguments or {}))
        task = self._undelivered[key]
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError:
            task.add_done_callback(lambda _: task.get_loop().call_later(KEEP_UNDELIVERED, self._forget, key, task))
            raise
        self._forget(key, task)
        return task.result()

    def _forget(self, key: str, task: object) -> None:
        if self._undelivered.get(key) is task:
            del self._undelivered[key]

    async def _answer(self, tool: str, arguments: Json) -> types.CallToolResult:
        key = self._run_key or f"mcp:{self._requested_by or 'unknown'}:{datetime.now(UTC).date()}"
        run = self._keys.run(key, requested_by=self._requested_by, assign=False, finish=False)
        try:
            await run._open(self._api)
            return await self._gate(run, Call(tool, arguments, self._options))
        except StillPending as error:
            return _error(f"Pending, not run yet. {error} Tell the user, and later call again with the same arguments.")
        except ToolErrored as error:
            result: types.CallToolResult = error.result
            return result
        except (SecondkeyError, Rejected, TypeError) as error:
            is_about_the_call = isinstance(error, NotRun | Rejected | TypeError)
            return _error(refusal_text(tool, error) if is_about_the_call else f"Not run. Secondkey said: {error}")

    async def _gate(self, run: Run, call: Call) -> types.CallToolResult:
        digest = run._ledger.digest(run.id, call.action.to_json())
        occurrence = await self._current_occurrence(run, digest)
        admission = Admission(self._api, run, call, f"{digest}-{occurrence}")
        patience = Countdown(self._wait)
        try:
            outcome = await admission.admit(await admission.propose(claim=True), patience, patience)
        except NotRun as error:
            if error.approval and _may_be_asked_again(error.approval):
                self._occurrences[digest] = occurrence + 1
            raise
        if isinstance(outcome, Recorded):
            result, approval = _revived(replay(outcome)), outcome.approval
        else:
            approval = outcome.claim.approval
            attempt = Attempt(self._api, run, outcome)
            result = await attempt.perform(lambda: self._forward(call.action.tool, outcome.values), _packed)
        if notice := edit_notice(call.action.arguments, approval):
            result.content.insert(0, types.TextContent(text=notice))
        return result

    async def _current_occurrence(self, run: Run, digest: str) -> int:
        """One more than how often the action has completed. The server is the memory, so a restart loses nothing."""
        occurrence = self._occurrences.pop(digest, 1)
        latest = await self._find(run, digest, occurrence)
        while latest and (latest.effect.state in SETTLED or _may_be_asked_again(latest)):
            following = await self._find(run, digest, occurrence + 1)
            if following is None and latest.effect.state not in SETTLED:
                break  # The model has yet to hear how this one ended.
            occurrence, latest = occurrence + 1, following
        self._occurrences[digest] = occurrence
        if len(self._occurrences) > REMEMBERED_ACTIONS:
            self._occurrences.popitem(last=False)
        return occurrence

    async def _find(self, run: Run, digest: str, occurrence: int) -> Approval | None:
        found = await self._api.approvals(run=run.id, call_id=f"{digest}-{occurrence}", limit=1)
        return found[0] if found else None

    async def _forward(self, tool: str, arguments: Json) -> types.CallToolResult:
        execution = self._keys.current()
        meta: Any = {"secondkey/operation_id": execution.operation_id, "secondkey/proof": execution.proof}
        try:
            result = await self._upstream.call_tool(tool, arguments, meta=meta)
        except Exception as error:
            failure = f"The server failed during {tool}, which may or may not have taken effect: {error}"
            raise ToolErrored(failure, _error(failure)) from error
        if not result.is_error:
            return result
        text = " ".join(part.text for part in result.content if isinstance(part, types.TextContent))
        raise Rejected(text) if self._errors_are_refusals else ToolErrored(text, result)


def _may_be_asked_again(approval: Approval) -> bool:
    ended_without_a_no = approval.status in ("expired", "cancelled") or approval.reason_code in PASSING_DENIALS
    return ended_without_a_no and approval.effect.state == "none"


def _listing(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    return lambda _, params: method(cursor=params.cursor if params else None)


def _error(text: str) -> types.CallToolResult:
    """A result, because clients hide a protocol error from the model; an error, because of output schemas."""
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def _packed(result: types.CallToolResult) -> Json:
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def _revived(recorded: Any) -> types.CallToolResult:
    try:
        return types.CallToolResult.model_validate(recorded)
    except ValueError:
        return types.CallToolResult(content=[types.TextContent(text=json.dumps(recorded))])
