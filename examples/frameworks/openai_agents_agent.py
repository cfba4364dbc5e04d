"""A refund agent on the OpenAI Agents SDK that exits while a person decides.

    python examples/frameworks/openai_agents_agent.py start ticket-1     # prints the link to review
    python examples/frameworks/openai_agents_agent.py resume ticket-1    # after the decision

It needs SECONDKEY_URL and an agent's SECONDKEY_TOKEN. The model is a script, so it needs no API key.
"""

# ruff: noqa: ASYNC240 - a small file stands in for your database
import asyncio
import sys
from pathlib import Path

from agents import Agent, Runner, RunState, function_tool, set_tracing_disabled
from agents.testing import ModelCall, ModelStep, ScriptedModel, assistant_message, function_call

from secondkey_client import Secondkey
from secondkey_client.openai_agents import SecondkeyGate


def reply(call: ModelCall) -> ModelStep:
    if result := call.input[-1].get("output"):
        return ModelStep([assistant_message(result)])
    return ModelStep([function_call("refund", {"order": "W1", "amount": 620}, call_id="call_1")])


@function_tool
def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


set_tracing_disabled(True)
model = ScriptedModel([ModelStep.respond(reply), ModelStep.respond(reply)])

keys = Secondkey()
gate = SecondkeyGate(keys, tools={"refund": {"destination": "payments"}})
agent = gate.protect(Agent("support", model=model, tools=[refund]))


async def work(ticket: str, prompt: str | None = None) -> str:
    saved = Path(f"{ticket}.json")
    async with keys.run(ticket, requested_by="dana@example.com"):
        entry = prompt or await gate.resume(await RunState.from_string(agent, saved.read_text()))
        result = await Runner.run(agent, entry)
        if result.interruptions:
            saved.write_text(result.to_state().to_string())
    return "Paused." if result.interruptions else result.final_output


if __name__ == "__main__":
    print(asyncio.run(work(sys.argv[2], "Refund order W1." if sys.argv[1] == "start" else None)))
