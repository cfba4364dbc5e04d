"""Taking a model's reasoning out of a message, in the forms that providers give it."""

import re
from typing import Any

_KINDS = frozenset({"thinking", "redacted_thinking", "reasoning", "reasoning_text", "reasoning_content", "thought"})
_KEYS = frozenset(
    {"reasoning", "reasoning_content", "reasoning_details", "reasoningContent", "thinking", "thinking_blocks"}
)
_TAGGED = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>\s*|\Z)", re.DOTALL)


def is_reasoning_role(role: str) -> bool:
    return role.lower() in _KINDS


def without_reasoning(content: Any) -> Any:
    if isinstance(content, str):
        return _TAGGED.sub("", content) if "<" in content else content
    if isinstance(content, list):
        return [without_reasoning(part) for part in content if not _is_reasoning(part)]
    if isinstance(content, dict):
        kept = {} if _is_reasoning(content) else content
        return {key: without_reasoning(part) for key, part in kept.items() if key not in _KEYS}
    return content


def _is_reasoning(part: Any) -> bool:
    if not isinstance(part, dict):
        return False
    kind = part.get("type") or part.get("part_kind")
    return part.get("thought") is True or (isinstance(kind, str) and kind in _KINDS)
