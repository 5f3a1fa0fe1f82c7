"""The request that every agent is sent, and the placeholders that read it. docs/agent-contract.md describes it."""

from collections.abc import Collection, Iterable, Mapping
from functools import lru_cache
from typing import Any, NotRequired

from typing_extensions import TypedDict

from scoring.errors import Malformed
from scoring.templates import Escape, Text, Values, in_header, in_prompt, in_url
from scoring.values import MISSING, lookup, show

Message = dict[str, Any]
"""An OpenAI chat message."""
AgentConfig = dict[str, dict[str, Any]]
"""A version's `models`, `prompts` and `params`."""


class Gateway(TypedDict):
    url: str
    token: str


class EvalContext(TypedDict):
    experiment_id: str
    mode: str
    repeat: int
    recorded_holds: list[dict[str, Any]]


class Context(TypedDict):
    run_id: str
    config: AgentConfig
    # None in production.
    eval: EvalContext | None
    # What people have decided so far.
    holds: list[dict[str, Any]]
    gateway: Gateway


class AgentRequest(TypedDict):
    """The expected answer is nowhere in it, unless a mapping put it there."""

    capability: str
    input: Any
    # In a conversation: all that was said so far, this input included.
    messages: NotRequired[list[Message]]
    context: Context


REQUEST_ROOTS = tuple(AgentRequest.__annotations__)
# Members may edit instructions, and a model may repeat them, so the gateway's token is out of their reach.
INSTRUCTION_ROOTS = ("capability", "input", "context.config")
TOOL_ROOTS = ("arguments",)
_ESCAPES = {"url": in_url, "headers": in_header}

_text = lru_cache(maxsize=256)(Text)


def require_in_context(paths: Iterable[str], config: AgentConfig) -> None:
    """Raises Malformed for a placeholder that reads a part of the context which no call would have."""
    for path in paths:
        root, *parts = path.split(".")
        if root != "context" or not parts:
            continue
        if parts[0] not in (known := Context.__annotations__):
            raise Malformed("", f"There is nothing at {show(path)}; the context has: {', '.join(known)}.")
        if parts[0] == "config" and lookup(config, parts[1:]) is MISSING:
            raise Malformed("", f"There is nothing at {show(path)}; add that key to the config.")


def check_headers(headers: Mapping[str, str], config: AgentConfig, roots: Collection[str] = REQUEST_ROOTS) -> None:
    """Raises Malformed for a placeholder that no call could fill."""
    for name, value in headers.items():
        try:
            paths = Text(value, roots).paths
        except Malformed:
            # Not the problem's own message, which quotes a part of what may be a key.
            advice = "For the braces themselves, write {{ '{{' }}."
            raise Malformed(name, f"A placeholder must start with {' or '.join(roots)}. {advice}") from None
        require_in_context(paths, config)


def instructions_in(config: AgentConfig) -> Text:
    return _text(config["prompts"].get("system", ""), INSTRUCTION_ROOTS, in_prompt)


def config_keys_in(instructions: Text, config: AgentConfig) -> list[str]:
    """Those that its placeholders read, such as `params.tone`."""
    keys = (f"{group}.{key}" for group, values in config.items() for key in values)
    return [key for key in keys if any(_overlap(f"context.config.{key}.", f"{path}.") for path in instructions.paths)]


def _overlap(one: str, other: str) -> bool:
    return one.startswith(other) or other.startswith(one)


def filled_address(
    url: str, headers: Mapping[str, str], roots: tuple[str, ...], values: Values
) -> tuple[str, dict[str, str]]:
    """The URL and headers of one call. Raises Malformed."""
    filled = {name: _filled_header(value, roots, values) for name, value in headers.items()}
    return _filled(url, roots, in_url, values), filled


def _filled_header(source: str, roots: tuple[str, ...], values: Values) -> str:
    if "{{" not in source:
        return source
    try:
        text = Text(source, roots, in_header)
    except Malformed:
        # Headers are encrypted, so no migration could mark the braces in a stored key as literal.
        return source
    return text.fill(values)


def filled_for_relay(placeholders: Mapping[str, list[str]], request: Values) -> dict[str, dict[str, str]]:
    """What a relay's host is to put in place of each placeholder in its own URL and headers. Raises Malformed."""
    return {
        part: {each: _filled(each, REQUEST_ROOTS, _ESCAPES[part], request) for each in written}
        for part, written in placeholders.items()
    }


def _filled(source: str, roots: tuple[str, ...], escape: Escape, values: Values) -> str:
    return _text(source, roots, escape).fill(values) if "{{" in source else source
