"""An agent for LangGraph's server whose refunds wait for a person. In this folder, run `langgraph dev`.

Its model is scripted, so it needs no key: the message `W1 620, W2 30` asks for those two refunds in one turn.
"""

from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from secondkey_client import Secondkey
from secondkey_client.langgraph import SecondkeyMiddleware

keys = Secondkey()


def refund(order: str, amount: float) -> str:
    """Pay money back on an order."""
    print(f"PAID {amount:g} on {order} under {keys.current().operation_id}", flush=True)
    return f"Refunded {amount:g}"


class ScriptedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        if isinstance(messages[-1], HumanMessage):
            asked = [part.split() for part in messages[-1].text.split(",")]
            calls = [
                {"name": "refund", "id": order, "args": {"order": order, "amount": float(sum_)}}
                for order, sum_ in asked
            ]
            reply = AIMessage("", tool_calls=calls)
        else:
            reply = AIMessage(" | ".join(message.text for message in messages if isinstance(message, ToolMessage)))
        return ChatResult(generations=[ChatGeneration(message=reply)])


agent = create_agent(ScriptedModel(), [refund], middleware=[SecondkeyMiddleware(keys)])
