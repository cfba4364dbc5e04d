"""A gated call from start to end, and the decorator that makes one."""

import functools
import inspect
from collections.abc import Awaitable, Callable
from typing import Any

from ._admission import Admission, Recorded
from ._api import AsyncApi
from ._calls import Call, FunctionCall, FunctionTool
from ._channel import run_blocking
from ._connection import Connection
from ._durations import Countdown
from ._errors import AlreadyDone, Cancelled, Denied, Expired, Rejected, SecondkeyError, Superseded
from ._execution import Attempt, executing, replay
from ._options import GateOptions
from ._runs import Run, enclosing_run
from ._values import Json

FINAL = (AlreadyDone, Cancelled, Denied, Expired, Superseded)


def require_run(connection: Connection, what: str) -> Run:
    run = enclosing_run(connection)
    if run is None:
        raise SecondkeyError(
            f"{what} was called outside `with keys.run(...)`, so it was not run. "
            "On another thread, wrap the function in run.bind()."
        )
    return run


def is_final(error: BaseException) -> bool:
    """Whether the next call like this one is a new call, and not a retry."""
    return isinstance(error, FINAL) or (isinstance(error, Rejected) and not error.retryable)


def _take_call_id(run: Run, call: Call) -> str:
    """Calls made inside a gated tool are counted apart, because a replay of that tool does not make them."""
    outer = executing.get()
    scope = f"{outer.approval.call_id}/" if outer else ""
    return run._ledger.take_call_id(scope + call.action.tool, call.action.arguments)


async def gated_call(
    api: AsyncApi, run: Run, call: Call, tool: Callable[[Json], Awaitable[Any]], call_id: str | None = None
) -> Any:
    own_id = call_id or _take_call_id(run, call)
    admission = Admission(api, run, call, own_id)
    outcome = None
    try:
        patience = Countdown(call.options.get("timeout", run._settings.timeout))
        outcome = await admission.admit(await admission.propose(claim=True), patience, patience)
        if isinstance(outcome, Recorded):
            return call.revive(replay(outcome))
        return await Attempt(api, run, outcome).perform(functools.partial(tool, outcome.values))
    except BaseException as error:
        # A refusal that comes out of the tool is about some inner call; this one's effect is then unknown.
        from_inner_call = isinstance(error, FINAL) and outcome is not None and not isinstance(outcome, Recorded)
        if call_id is None and (from_inner_call or not is_final(error)):
            run._ledger.give_back(own_id)
        raise


def blocking_call(
    connection: Connection, call: Call, function: Callable[[Json], Any], call_id: str | None = None
) -> Any:
    async def tool(values: Json) -> Any:
        result = function(values)
        if inspect.iscoroutine(result):
            result.close()
            raise Rejected(f"{call.action.tool} returned a coroutine. Gate it as an async def.", retryable=True)
        return result

    run = require_run(connection, call.action.tool)
    return run_blocking(gated_call(connection.blocking, run, call, tool, call_id))


async def awaited_call(
    connection: Connection, call: Call, function: Callable[[Json], Awaitable[Any]], call_id: str | None = None
) -> Any:
    return await gated_call(connection.awaiting, require_run(connection, call.action.tool), call, function, call_id)


def gate_function(connection: Connection, tool: FunctionTool, options: GateOptions) -> Callable[..., Any]:
    def describe(*args: Any, **kwargs: Any) -> FunctionCall:
        return FunctionCall(tool, tool.bind(args, kwargs), options)

    def gated(*args: Any, **kwargs: Any) -> Any:
        call = describe(*args, **kwargs)
        return blocking_call(connection, call, call.invoke)

    async def gated_async(*args: Any, **kwargs: Any) -> Any:
        call = describe(*args, **kwargs)
        return await awaited_call(connection, call, call.invoke)

    wrapper = gated_async if inspect.iscoroutinefunction(tool.function) else gated
    functools.update_wrapper(wrapper, tool.function)
    vars(wrapper)["_secondkey_call"] = describe
    return wrapper
