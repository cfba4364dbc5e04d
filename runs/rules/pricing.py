"""What a model call cost: the workspace's own price first, else the list that ships with genai-prices."""

import re
from collections.abc import Mapping
from datetime import datetime
from decimal import Decimal
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, NamedTuple

from runs.rules.figures import to_billionths

_ZERO = Decimal(0)
# Named as the provider, before the model, by Ollama's tag after it, or as a file of weights.
_SELF_HOSTED = re.compile(
    r"(?:^|[ /])(?:ollama(?:_chat)?|(?:hosted_)?vllm|lm[_-]?studio|llama[._-]?cpp|llamafile|local)[ /:.]"
    r"|:(?:latest|[0-9][0-9.x]*[bm](?:-\S*)?)$"
    r"|[-._/]gguf\b|\bmlx[-_/]"
)
_ON_BEDROCK = re.compile(r"(?:^|/)((?:[a-z-]+\.){1,2}[a-z][^/]*)$")


class Tokens(NamedTuple):
    input: int = 0
    """Those read from and written to the cache included."""
    cached: int = 0
    cache_write: int = 0
    output: int = 0
    cache_write_1h: int = 0
    """Those of `cache_write` that are kept for an hour."""

    def inclusive(self) -> "Tokens":
        """A cached count above the input count can only have been reported apart from it, as Anthropic does."""
        apart = self.cached + self.cache_write
        return self._replace(input=self.input + apart) if apart > self.input else self


class Rates(NamedTuple):
    """US dollars per million tokens. Cached tokens without a rate of their own cost as much as fresh ones."""

    input: Decimal
    output: Decimal
    cached: Decimal | None = None
    cache_write: Decimal | None = None
    per_thousand_calls: Decimal = _ZERO
    cache_write_1h: Decimal | None = None

    def cost(self, tokens: Tokens) -> int:
        written = self.input if self.cache_write is None else self.cache_write
        for_an_hour = min(tokens.cache_write_1h, tokens.cache_write)
        millionths = (
            (tokens.input - tokens.cached - tokens.cache_write) * self.input
            + tokens.cached * (self.input if self.cached is None else self.cached)
            + (tokens.cache_write - for_an_hour) * written
            + for_an_hour * (written if self.cache_write_1h is None else self.cache_write_1h)
            + tokens.output * self.output
            + self.per_thousand_calls * 1000
        )
        return min(to_billionths(millionths.scaleb(-6)), 10**15)


class Priced(NamedTuple):
    cost: int
    by: str
    """`workspace` or `list`."""
    model: str
    """The entry that matched. The list matches loosely, so it is kept with the call."""


def price(model: str, provider: str, tokens: Tokens, at: datetime, own: Mapping[str, Rates]) -> Priced | None:
    if own and (pattern := _own_match(model.lower(), tuple(own))):
        return Priced(own[pattern].cost(tokens), "workspace", pattern)
    listed = _listed(model, provider) if model else None
    rates = listed and _rates(listed.get_prices(at), tokens.input)
    return Priced(rates.cost(tokens), "list", listed.id) if listed and rates else None


@lru_cache(maxsize=1024)
def _own_match(model: str, patterns: tuple[str, ...]) -> str | None:
    fitting = (pattern for pattern in patterns if pattern == model or fnmatchcase(model, pattern))
    return max(fitting, key=lambda pattern: (pattern == model, len(pattern)), default=None)


@lru_cache(maxsize=1024)
def _listed(model: str, provider: str) -> Any:
    from genai_prices.data_snapshot import get_snapshot  # noqa: PLC0415 - slow to load, and many servers never need it

    if _SELF_HOSTED.search(f"{provider} {model}".lower()):
        return None
    # LiteLLM writes `openai/gpt-4.1`, and Pydantic AI and LangChain write `openai:gpt-4.1`.
    prefix, _, bare = model.partition("/" if "/" in model else ":")
    on_bedrock = found[1] if (found := _ON_BEDROCK.search(model)) else ""
    for name, maker in ((model, provider), (on_bedrock, "aws"), (model, ""), (bare, prefix), (bare, "")):
        try:
            if name:
                return get_snapshot().find_provider_model(name, None, maker or None, None)[1]
        except LookupError:
            continue
    return None


def _rates(prices: Any, input_tokens: int) -> Rates | None:
    """The library's own sum takes longer than storing the event, so only its rates are used."""
    given = vars(prices)

    def rate(name: str) -> Decimal | None:
        value = given.get(name)
        if value is None or isinstance(value, Decimal):
            return value
        return next((tier.price for tier in reversed(value.tiers) if input_tokens > tier.start), value.base)

    fresh, output = rate("input_mtok"), rate("output_mtok")
    if fresh is None and output is None and any(given.values()):
        return None
    cached, written, calls = rate("cache_read_mtok"), rate("cache_write_mtok"), rate("requests_kcount")
    return Rates(fresh or _ZERO, output or _ZERO, cached, written, calls or _ZERO, rate("cache_write_1h_mtok"))
