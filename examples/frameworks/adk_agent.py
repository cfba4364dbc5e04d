"""A refund agent on Google's ADK that exits while a person decides.

    python examples/frameworks/adk_agent.py start ticket-1     # prints the link to review
    python examples/frameworks/adk_agent.py resume ticket-1    # after the decision

It needs SECONDKEY_URL and an agent's SECONDKEY_TOKEN. The model is a script, so it needs no API key.
"""

import asyncio
import sys
from collections.abc import AsyncIterator

from google.adk.agents import LlmAgent
from google.adk.apps import App
from google.adk.models import BaseLlm, LlmRequest, LlmResponse
from google.adk.runners import Runner
from google.adk.sessions.sqlite_session_service import SqliteSessionService
from google.genai import types

from secondkey_client import Secondkey
from secondkey_client.adk import SecondkeyPlugin


class ScriptedModel(BaseLlm):
    async def generate_content_async(self, llm_request: LlmRequest, stream: bool = False) -> AsyncIterator[LlmResponse]:
        result = llm_request.contents[-1].parts[-1].function_response
        call = types.Part.from_function_call(name="refund", args={"order": "W1", "amount": 620})
        yield LlmResponse(content=types.ModelContent(" ".join(result.response.values()) if result else call))


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


agent = LlmAgent(name="support", model=ScriptedModel(model="scripted"), tools=[refund])
sessions = SqliteSessionService("sessions.sqlite3")

keys = Secondkey()
gate = SecondkeyPlugin(keys, tools={"refund": {"destination": "payments"}})
app = App(name="shop", root_agent=agent, plugins=[gate])
runner = Runner(app=app, session_service=sessions, auto_create_session=True)


async def work(ticket: str, prompt: str | None = None) -> str:
    where = {"user_id": "dana@example.com", "session_id": ticket}
    if prompt:
        message = types.UserContent(prompt)
    elif not (message := await gate.resume(await sessions.get_session(app_name="shop", **where))):
        return "Nothing to resume yet."
    async with keys.run(ticket, requested_by="dana@example.com"):
        events = [event async for event in runner.run_async(**where, new_message=message)]
    is_paused = any(event.actions.requested_tool_confirmations for event in events)
    return "Paused." if is_paused else events[-1].content.parts[0].text


if __name__ == "__main__":
    print(asyncio.run(work(sys.argv[2], "Refund order W1." if sys.argv[1] == "start" else None)))
