"""What was said in a run, in whichever shape a framework reported it."""

from collections.abc import Mapping
from typing import Any, Literal

Speaker = Literal["user", "agent"]

_SPEAKERS: dict[str, Speaker] = {
    **dict.fromkeys(("user", "human", "customer"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "agent"), "agent"),
}
_TEXT_PARTS = ("text", "input_text", "output_text")


def speaker_of(role: str) -> Speaker | None:
    """None for instructions, tool output and any role that is not known."""
    return _SPEAKERS.get(role.lower())


def said_in(event_type: str, data: Mapping[str, Any], content: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Each role with what it said, which is None if it is not stored. A trace has this on its model calls."""
    if event_type == "message":
        return [(data.get("role") or "", content.get("content"))]
    on_a_call = (("user", content.get("prompt")), ("assistant", content.get("content")))
    return [(role, said) for role, said in on_a_call if said and event_type == "model_call"]


def text_of(content: Any) -> str | None:
    """None unless the whole message is text, so that no caller shows a part of it as all of it."""
    if isinstance(content, dict) and content.get("type", "text") in _TEXT_PARTS:
        return content["text"] if isinstance(content.get("text"), str) else None
    if isinstance(content, list):
        parts = [text_of(part) for part in content]
        return None if None in parts else "\n".join(filter(None, parts))
    return content if isinstance(content, str) else None
