"""An agent: named capabilities, and the config that they start from."""

from __future__ import annotations

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar, overload

from shipworthy.errors import ShipworthyError
from shipworthy.sdk.config import merge_config
from shipworthy.sdk.context import Context
from shipworthy.sdk.signature import Signature
from shipworthy.sdk.tools import declared_tools

F = TypeVar("F", bound=Callable[..., Any])
Values = Mapping[str, Any]

DEFAULT_CAPABILITY = "answer"


@dataclass
class Capability:
    name: str
    function: Callable[..., Any]

    @cached_property
    def signature(self) -> Signature:
        """Read late, so that a hint may name a class that is defined below the function."""
        return Signature(self.function)

    def describe(self) -> dict[str, Any]:
        schemas = {"input_schema": self.signature.input_schema, "output_schema": self.signature.output_schema}
        return {"name": self.name, **{key: schema for key, schema in schemas.items() if schema}}


class Agent:
    """`models`, `prompts` and `params` are defaults: an eval file or an experiment can override each key."""

    def __init__(
        self, *, models: Values | None = None, prompts: Values | None = None, params: Values | None = None
    ) -> None:
        self.config = merge_config({"models": models, "prompts": prompts, "params": params})
        self.capabilities: dict[str, Capability] = {}

    @overload
    def capability(self, function: F, /) -> F: ...
    @overload
    def capability(self, name: str | None = None) -> Callable[[F], F]: ...
    def capability(self, name: Any = None) -> Any:
        """Make a sync or async function a capability, named after it by default. It stays an ordinary function."""
        if callable(name):
            return self.capability()(name)

        def add(function: F) -> F:
            chosen = name or function.__name__
            if chosen in self.capabilities:
                raise ShipworthyError(f"The agent has two capabilities named {chosen!r}; rename one.")
            self.capabilities[chosen] = Capability(chosen, function)
            return function

        return add

    def describe(self) -> dict[str, Any]:
        """The part of an agent version that the code declares."""
        capabilities, tools = [each.describe() for each in self.capabilities.values()], declared_tools()
        return {"capabilities": capabilities, "config": self.config, **({"tools": tools} if tools else {})}

    def context(self, request: Values | None = None) -> Context:
        """The context for a request. Without one it holds the defaults, which suits a unit test."""
        sent = ((request or {}).get("context") or {}).get("config") or {}
        return Context.of(request or {}, merge_config(copy.deepcopy(self.config), sent))


@overload
def capability(function: F, /) -> F: ...
@overload
def capability(
    name: str = ..., *, models: Values | None = ..., prompts: Values | None = ..., params: Values | None = ...
) -> Callable[[F], F]: ...
def capability(name: Any = DEFAULT_CAPABILITY, **config: Values | None) -> Any:
    """Make one function a whole agent. Its capability is `answer` unless named otherwise."""
    if callable(name):
        return capability()(name)

    def declare(function: F) -> F:
        function.__dict__["_shipworthy"] = (name, config)
        return function

    return declare


def as_agent(found: Any) -> Agent:
    """The agent behind an Agent, a decorated function or a plain one."""
    if isinstance(found, Agent):
        if not found.capabilities:
            raise ShipworthyError("The agent has no capability: put `@agent.capability` above a function.")
        return found
    if not callable(found) or isinstance(found, type):
        raise ShipworthyError(f"Name a function or a shipworthy.Agent, not a {type(found).__name__}.")
    name, config = getattr(found, "_shipworthy", (DEFAULT_CAPABILITY, {}))
    agent = Agent(**config)
    agent.capability(name)(found)
    return agent
