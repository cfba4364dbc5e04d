"""Token counts as providers report them, turned into the API's: the input includes the cache, the output thinking."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import AliasChoices, BaseModel, BeforeValidator, ConfigDict, Field

from runs.rules.reported import DEAREST_CALL, MOST_TOKENS


def either(*names: str) -> Any:
    return Field(None, validation_alias=AliasChoices(*names))


def trimmed(value: Any) -> Any:
    return value.strip() or None if isinstance(value, str) else value


_Count = Annotated[Annotated[int, Field(ge=0, le=MOST_TOKENS)] | None, BeforeValidator(trimmed)]
Cost = Annotated[Annotated[Decimal, Field(ge=0, le=DEAREST_CALL)] | None, BeforeValidator(trimmed)]


class Lenient(BaseModel):
    """Other programs' formats carry much that is not a run's history."""

    model_config = ConfigDict(extra="allow")


class _Details(Lenient):
    read: _Count = either("cached_tokens", "cache_read")
    written: _Count = either("cache_write_tokens", "cache_creation_tokens", "cache_creation")
    ephemeral_5m_input_tokens: _Count = None
    ephemeral_1h_input_tokens: _Count = None


class Usage(Lenient):
    input: _Count = either("prompt_tokens", "input_tokens", "inputTokens", "promptTokenCount", "prompt_token_count")
    output: _Count = either(
        "completion_tokens", "output_tokens", "outputTokens", "candidatesTokenCount", "candidates_token_count"
    )
    total: _Count = either("total_tokens", "totalTokens", "totalTokenCount", "total_token_count")
    thoughts: _Count = either("thoughtsTokenCount", "thoughts_token_count")
    tool_prompt: _Count = either("toolUsePromptTokenCount", "tool_use_prompt_token_count")
    read: _Count = either(
        "cached_tokens",
        "cached_input_tokens",
        "cachedInputTokens",
        "cachedContentTokenCount",
        "cached_content_token_count",
    )
    cache_write_input_tokens: _Count = None
    details: _Details | None = either("prompt_tokens_details", "input_tokens_details", "input_token_details")
    cache_read_input_tokens: _Count = either("cache_read_input_tokens", "cacheReadInputTokens")
    cache_creation_input_tokens: _Count = either("cache_creation_input_tokens", "cacheWriteInputTokens")
    cache_creation: _Details | None = None
    cost: Cost = None

    def counts(self, model: str | None) -> dict[str, int]:
        details = self.details or _Details()
        by_lifetime = self.cache_creation or details
        for_an_hour = by_lifetime.ephemeral_1h_input_tokens or 0
        written = self.cache_creation_input_tokens or for_an_hour + (by_lifetime.ephemeral_5m_input_tokens or 0)
        # Anthropic counts the cache apart from the input. With OpenAI's details beside it, a proxy has added it in.
        apart = 0 if self.details else (self.cache_read_input_tokens or 0) + written
        counts = {
            "input_tokens": (self.input or 0) + (self.tool_prompt or 0) + apart,
            "cached_tokens": details.read or self.read or self.cache_read_input_tokens,
            "cache_write_tokens": details.written or self.cache_write_input_tokens or written,
            "cache_write_1h_tokens": for_an_hour,
            "output_tokens": (self.output or 0) + (self.thoughts or 0),
        }
        return with_total({name: count for name, count in counts.items() if count}, self.total or 0, model)


def with_total(counts: dict[str, int], total: int, model: str | None) -> dict[str, int]:
    """Gemini and Grok bill thinking as output, but some of their APIs show it only in the total."""
    given, output = counts.get("input_tokens", 0), counts.get("output_tokens", 0)
    surplus = total - given - output
    if not given or surplus <= 0:
        return counts
    # Claude's output already includes its thinking, so there a surplus can only be the cache.
    if surplus == counts.get("cached_tokens", 0) + counts.get("cache_write_tokens", 0) or "claude" in (model or ""):
        return counts | {"input_tokens": given + surplus}
    return counts | {"output_tokens": output + surplus}
