"""What one model call used: our own shape, and the providers' `usage` objects read into it.

`input_tokens` includes those that were read from a cache or written to one, and `output_tokens` includes reasoning.
"""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BaseModel, Field, model_validator

from scoring.values import MISSING, lookup

MOST_TOKENS = 10**10
Tokens = Annotated[int, Field(ge=0, le=MOST_TOKENS)] | None

# Each count under our name, then under those of providers and frameworks. The first that is there counts.
_NAMES = {
    "input_tokens": "input_tokens prompt_tokens promptTokenCount inputTokens promptTokens",
    "output_tokens": "output_tokens completion_tokens candidatesTokenCount outputTokens completionTokens",
    "cache_read_tokens": "cache_read_tokens prompt_tokens_details.cached_tokens input_tokens_details.cached_tokens "
    "input_token_details.cache_read cache_read_input_tokens cacheReadInputTokens cachedContentTokenCount "
    "prompt_cache_hit_tokens cachedInputTokens",
    "cache_write_tokens": "cache_write_tokens prompt_tokens_details.cache_write_tokens "
    "prompt_tokens_details.cache_creation_tokens input_tokens_details.cache_write_tokens "
    "input_token_details.cache_creation cache_creation_input_tokens cacheWriteInputTokens",
}
_PATHS = {count: [name.split(".") for name in names.split()] for count, names in _NAMES.items()}
# With any of these fields it is not our shape, and has others that we pass over.
_FOREIGN = {path[0] for paths in _PATHS.values() for path in paths[1:]} | {"total_tokens", "input_audio_tokens"}
# Anthropic, Bedrock and Gemini leave these parts out of the count that they stand beside.
_LEFT_OUT = {
    "input_tokens": ("cache_read_input_tokens", "cache_creation_input_tokens"),
    "inputTokens": ("cacheReadInputTokens", "cacheWriteInputTokens"),
    "candidatesTokenCount": ("thoughtsTokenCount",),
}


def counts_in(usage: Mapping[str, Any]) -> dict[str, Any]:
    """The token counts that a `usage` object gives, under our names. They are not checked."""
    counts = {}
    for count, paths in _PATHS.items():
        for path in paths:
            if (value := lookup(usage, path)) not in (MISSING, None):
                parts = [value, *(usage.get(part) or 0 for part in _LEFT_OUT.get(path[0], ()))]
                counts[count] = sum(parts) if all(type(part) is int for part in parts) else value
                break
    return counts


class ModelUsage(BaseModel):
    """One model call. A provider's own `usage` object is taken too, with `model` added."""

    model: Annotated[str, Field(max_length=500)] | None = None
    input_tokens: Tokens = Field(default=None, description="All of them, the cached ones included.")
    output_tokens: Tokens = None
    cache_read_tokens: Tokens = None
    cache_write_tokens: Tokens = None
    cost: Annotated[float, Field(ge=0, le=10**9)] | None = Field(default=None, description="USD; else we price it.")

    @model_validator(mode="before")
    @classmethod
    def _in_our_names(cls, given: Any) -> Any:
        if not isinstance(given, dict) or _FOREIGN.isdisjoint(given):
            return given
        return {"model": given.get("model"), "cost": given.get("cost"), **counts_in(given)}
