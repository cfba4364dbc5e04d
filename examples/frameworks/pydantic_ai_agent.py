"""A refund agent on Pydantic AI that exits while a person decides.

    python examples/frameworks/pydantic_ai_agent.py start ticket-1     # prints the link to review
    python examples/frameworks/pydantic_ai_agent.py resume ticket-1    # after the decision

It needs SECONDKEY_URL and an agent's SECONDKEY_TOKEN. The model is a script, so it needs no API key.
"""

# ruff: noqa: ASYNC240 - a small file stands in for your database
import asyncio
import sys
from pathlib import Path

from pydantic_ai import Agent, DeferredToolRequests
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

from secondkey_client import Secondkey
from secondkey_client.pydantic_ai import SecondkeyCapability


def reply(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    last = messages[-1].parts[-1]
    if last.part_kind == "tool-return":
        return ModelResponse([TextPart(str(last.content))])
    return ModelResponse([ToolCallPart("refund", {"order": "W1", "amount": 620})])


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


model = FunctionModel(reply)

keys = Secondkey()
gate = SecondkeyCapability(keys, tools={"refund": {"destination": "payments"}})
agent = Agent(model, tools=[refund], output_type=[str, DeferredToolRequests], capabilities=[gate])


async def work(ticket: str, prompt: str | None = None) -> str:
    saved = Path(f"{ticket}.json")
    async with keys.run(ticket, requested_by="dana@example.com"):
        if prompt:
            result = await agent.run(prompt)
        else:
            history = ModelMessagesTypeAdapter.validate_json(saved.read_bytes())
            result = await agent.run(message_history=history, deferred_tool_results=gate.resume(history))
        if isinstance(result.output, DeferredToolRequests):
            saved.write_bytes(result.all_messages_json())
            return "Paused."
    return result.output


if __name__ == "__main__":
    print(asyncio.run(work(sys.argv[2], "Refund order W1." if sys.argv[1] == "start" else None)))
