"""A refund agent on LangGraph that exits while a person decides.

    python examples/frameworks/langgraph_agent.py start ticket-1     # prints the link to review
    python examples/frameworks/langgraph_agent.py resume ticket-1    # after the decision

It needs SECONDKEY_URL and an agent's SECONDKEY_TOKEN. The model is a script, so it needs no API key.
"""

import sys
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.checkpoint.sqlite import SqliteSaver

from secondkey_client import Secondkey
from secondkey_client.langgraph import SecondkeyMiddleware


class ScriptedModel(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools: Any, **options: Any) -> "ScriptedModel":
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **options: Any) -> ChatResult:
        call = {"id": "call_1", "name": "refund", "args": {"order": "W1", "amount": 620}}
        last = messages[-1]
        reply = AIMessage(last.content) if isinstance(last, ToolMessage) else AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def refund(order: str, amount: int) -> str:
    """Refund an order."""
    return f"Refunded {amount} on {order}."


keys = Secondkey()
gate = SecondkeyMiddleware(keys, tools={"refund": {"destination": "payments"}})


def work(ticket: str, prompt: str | None = None) -> str:
    with SqliteSaver.from_conn_string("checkpoints.sqlite3") as saver:
        agent = create_agent(ScriptedModel(), [refund], middleware=[gate], checkpointer=saver)
        with keys.run(ticket, requested_by="dana@example.com"):
            result = agent.invoke(prompt and {"messages": prompt}, {"configurable": {"thread_id": ticket}})
    return "Paused." if "__interrupt__" in result else result["messages"][-1].text


if __name__ == "__main__":
    print(work(sys.argv[2], "Refund order W1." if sys.argv[1] == "start" else None))
