"""Secondkey for Pydantic AI. A call that must wait comes back in `DeferredToolRequests`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic_ai import ApprovalRequired, DeferredToolResults, RunContext
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import ToolFailed
from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturn, UserPromptPart
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import AbstractToolset, ToolsetTool, WrapperToolset

from ._adapter import Adapter, ModelCall
from ._client import Secondkey
from ._json import recordable, to_json
from ._options import GateOptions
from ._outcomes import Paused, Refused
from ._values import Json

__all__ = ["SecondkeyCapability"]


class SecondkeyCapability(AbstractCapability[Any]):
    """Add it to `Agent(capabilities=...)`, and `DeferredToolRequests` to the agent's `output_type`.

    Every tool but those in `skip` passes policy. `tools` has a gate's options by tool name.
    """

    def __init__(
        self,
        keys: Secondkey,
        *,
        tools: Mapping[str, GateOptions] | None = None,
        skip: Collection[str] = (),
        history: bool = True,
    ) -> None:
        super().__init__()
        self._adapter = Adapter(keys, tools, skip, history, nested_agents_restart=True)

    def resume(self, messages: Sequence[ModelMessage]) -> DeferredToolResults:
        """The `deferred_tool_results` for a paused history. A call that is still undecided pauses again."""
        waiting: dict[str, bool] = {}
        for message in messages:
            if isinstance(message, ModelResponse):
                waiting = {call.tool_call_id: True for call in message.tool_calls}
            else:
                for part in message.parts:
                    waiting.pop(getattr(part, "tool_call_id", ""), None)
        return DeferredToolResults(approvals=dict(waiting))

    @classmethod
    def get_serialization_name(cls) -> None:
        return None

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    def get_wrapper_toolset(self, toolset: AbstractToolset[Any]) -> AbstractToolset[Any]:
        # A toolset is reached after every hook, so it sees the arguments that really run.
        return _GatedToolset(toolset, self._adapter)

    async def after_tool_validate(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: Json
    ) -> Json:
        run = self._adapter.known_run()
        if run and tool_def.kind == "function" and not ctx.tool_call_approved and not self._adapter.is_nested:
            self._adapter.announce(
                run, ModelCall(call.tool_call_id, _turn(ctx), call.tool_name, _shown(args, tool_def))
            )
        return args

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: Any, response: ModelResponse
    ) -> ModelResponse:
        run, usage = self._adapter.known_run(), response.usage
        for part in request_context.messages[-1].parts:
            if isinstance(part, UserPromptPart) and isinstance(part.content, str):
                self._adapter.record(run, "message", part.timestamp, role="user", content=part.content)
        self._adapter.record(
            run,
            "model_call",
            None,
            model=response.model_name or "unknown",
            provider=response.provider_name,
            input_tokens=usage.input_tokens,
            cached_tokens=usage.cache_read_tokens,
            output_tokens=usage.output_tokens,
        )
        if response.text:
            self._adapter.record(run, "message", None, role="assistant", content=response.text)
        return response


def _shown(args: Json, tool_def: ToolDefinition) -> Json:
    """A tool whose one parameter is a model is offered as that model's fields, so policy sees those too."""
    offered = tool_def.parameters_json_schema.get("properties", {})
    if len(args) == 1 and offered and not args.keys() & offered.keys():
        fields = recordable(*args.values())
        if isinstance(fields, dict) and fields.keys() & offered.keys():
            return fields
    return args


def _turn(ctx: RunContext[Any]) -> float | None:
    reply = next((message for message in reversed(ctx.messages) if isinstance(message, ModelResponse)), None)
    return reply.timestamp.timestamp() if reply else None


@dataclass
class _GatedToolset(WrapperToolset[Any]):
    adapter: Adapter

    async def call_tool(self, name: str, tool_args: Json, ctx: RunContext[Any], tool: ToolsetTool[Any]) -> Any:
        shown = _shown(tool_args, tool.tool_def)

        def validate(arguments: Json) -> Json:
            if arguments == to_json(shown):
                return tool_args
            validated: Json = tool.args_validator.validate_python(arguments, context=ctx.validation_context)
            return validated

        async def invoke(values: Json) -> Any:
            return await self.wrapped.call_tool(name, values if self.adapter.gates(name) else tool_args, ctx, tool)

        run = self.adapter.require_run(name)
        if not self.adapter.is_nested:
            await self.adapter.propose_announced(run)
        call = ModelCall(ctx.tool_call_id or "", _turn(ctx), name, shown, validate)
        outcome = await self.adapter.execute(self.adapter.connection.awaiting, run, call, invoke, record=_pack)
        if isinstance(outcome, Paused):
            raise ApprovalRequired(metadata=outcome.to_json())
        if isinstance(outcome, Refused):
            raise ToolFailed(outcome.text)
        if isinstance(outcome.result, ToolReturn):
            told = replace(outcome, result=outcome.result.return_value).for_model()
            return replace(outcome.result, return_value=told)
        return outcome.for_model()


def _pack(result: Any) -> Any:
    return recordable(result.return_value if isinstance(result, ToolReturn) else result)
