"""Targets: the ways in which a version can be called. `activities.targets` has the caller of each kind."""

import re
from collections.abc import Sequence
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from models.agent_contract import (
    REQUEST_ROOTS,
    TOOL_ROOTS,
    AgentConfig,
    check_headers,
    instructions_in,
    require_in_context,
)
from models.schemas.base import Headers, Json, Label, Request, UrlTemplate
from scoring.errors import Malformed, at, form
from scoring.json_schema import Schema
from scoring.templates import Template, Text, meaning, meaning_of_body

# What model providers take as a function's name.
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")
_ADVANCED = form(advanced=True)


class Tool(Request):
    """A tool's definition for OpenAI or Anthropic is taken as it is, and our own fields may stand beside its."""

    name: Label
    description: str | None = None
    parameters: Json = None
    strict: bool = Field(
        default=False, exclude_if=lambda given: not given, description="The model must keep to `parameters` exactly."
    )
    read_only: bool = False
    requires_approval: bool = Field(default=False, description="Each real call waits for a person's decision.")
    url: UrlTemplate | None = Field(default=None, description="Where we call it for a prompt agent.")
    protocol: Literal["http", "mcp"] = "http"
    headers: Headers = Field(default={}, exclude=True)

    @model_validator(mode="before")
    @classmethod
    def _in_our_shape(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        tool = dict(given)
        if (kind := tool.pop("type", "function")) != "function":
            raise ValueError(f"only a tool of the type function can be declared, not one of the type {kind}")
        if isinstance(tool.get("function"), dict):
            tool |= tool.pop("function")
        if "input_schema" in tool and "parameters" not in tool:
            tool["parameters"] = tool.pop("input_schema")
        return tool | {"strict": False} if tool.get("strict", False) is None else tool


def given_headers(request: Request) -> dict[str, str] | None:
    """None if the request leaves them out, which keeps those that are stored. `{}` removes them."""
    return getattr(request, "headers", None) if "headers" in request.model_fields_set else None


class Target(Request):
    """A kind of target is a subclass, listed in TARGETS. Its checks raise Malformed, with a field of the version."""

    label: ClassVar[str]
    # We run the agent ourselves, on a model worker. All that it does goes through the gateway.
    runs_here: ClassVar[bool] = False

    def address(self) -> str | None:
        """The URL that the server is to call, if the target names one."""
        return None

    def speaks_contract(self) -> bool:
        """Whether the agent gets `context`, and so can be kept from its real tools."""
        return True

    def shorthands(self) -> AgentConfig:
        """Values of the config that were given in the target."""
        return {}

    def models(self, config: AgentConfig) -> dict[str, str]:
        """The registered models that we call for it, by their key in `config.models`."""
        return {}

    def check(self, image: str | None, config: AgentConfig, tools: Sequence[Tool]) -> None:
        raise NotImplementedError

    def check_config(self, config: AgentConfig) -> None:
        """The part of `check` that an override can change. Fields are those of the config."""

    def hashed(self, content: dict[str, Any]) -> dict[str, Any]:
        """The version's content, as far as it decides what the agent does."""
        return content


class HttpTarget(Target):
    """An endpoint that speaks the agent contract or, with `template` or `output_path`, any other endpoint."""

    label = "Your own endpoint"

    kind: Literal["http"]
    url: UrlTemplate | None = Field(
        default=None, title="URL", description="Optional for an image that registers its own endpoints."
    )
    headers: Annotated[Headers, form(widget="secret", advanced=True, remove="Send it no headers")] = {}
    template: Annotated[Json, _ADVANCED] = Field(
        default=None, title="Request template", description='The body, such as `{"q": "{{ input.question }}"}`.'
    )
    relayed_placeholders: Annotated[dict[Literal["url", "headers"], list[Label]], form(widget="none")] = Field(
        default={},
        exclude_if=lambda given: not given,
        description="Set by a relay's host, which keeps the URL and headers: the placeholders that it needs filled.",
    )
    output_path: Annotated[Annotated[str, Field(max_length=500)] | None, _ADVANCED] = Field(
        default=None, description="Where the reply holds the answer, such as `choices.0.text`; empty for all of it."
    )
    timeout: Annotated[float, _ADVANCED] = Field(default=120, gt=0, le=3600, title="Seconds a call may take")
    patience: Annotated[float, _ADVANCED] = Field(
        default=60, ge=0, le=3600, title="Seconds to wait while it is down or busy"
    )

    def address(self) -> str | None:
        return self.url

    def speaks_contract(self) -> bool:
        return self.template is None and self.output_path is None

    def check(self, image: str | None, config: AgentConfig, tools: Sequence[Tool]) -> None:
        if self.url is None and image is None:
            raise Malformed("target.url", "A version without an image needs a URL.")
        for index, tool in enumerate(tools):
            if tool.url:
                message = "An http agent runs its own tools; only a prompt agent's have a URL."
                raise Malformed(f"tools.{index}.url", message)
        with at("target.template"):
            require_in_context(Template(self.template, REQUEST_ROOTS).paths, config)
        with at("target.headers"):
            check_headers(self.headers, config)
        for part, written in [("url", [self.url or ""]), *self.relayed_placeholders.items()]:
            with at(f"target.{part}"):
                require_in_context((path for each in written for path in Text(each, REQUEST_ROOTS).paths), config)

    def hashed(self, content: dict[str, Any]) -> dict[str, Any]:
        target = content["target"] | {"url": meaning(self.url), "template": meaning_of_body(self.template)}
        if content["image"]:
            # The image names the code, which can move.
            del target["url"]
        return content | {"target": target}


class PromptTarget(Target):
    """No code: our own loop over the model `config.models.main`, with the instructions `config.prompts.system`."""

    label = "A prompt, without code"
    runs_here = True

    kind: Literal["prompt"]
    max_rounds: Annotated[int, _ADVANCED] = Field(default=20, ge=1, le=100, title="Model calls that a reply may take")
    model: Annotated[Label | None, form(widget="none")] = Field(
        default=None, exclude=True, description="Short for `config.models.main`."
    )
    instructions: Annotated[str | None, form(widget="none")] = Field(
        default=None, exclude=True, description="Short for `config.prompts.system`."
    )

    def shorthands(self) -> AgentConfig:
        return {"models": {"main": self.model}, "prompts": {"system": self.instructions}}

    def models(self, config: AgentConfig) -> dict[str, str]:
        return {"main": config["models"]["main"]}

    def check(self, image: str | None, config: AgentConfig, tools: Sequence[Tool]) -> None:
        if "main" not in config["models"]:
            raise Malformed("config.models.main", "A prompt agent needs the name of a registered model here.")
        with at("config"):
            self.check_config(config)
        for index, tool in enumerate(tools):
            with at(f"tools.{index}"):
                _check_our_tool(tool, config)

    def check_config(self, config: AgentConfig) -> None:
        with at("prompts.system"):
            require_in_context(instructions_in(config).paths, config)

    def hashed(self, content: dict[str, Any]) -> dict[str, Any]:
        config = content["config"]
        prompts = {key: meaning(text) if key == "system" else text for key, text in config["prompts"].items()}
        tools = [tool | {"url": meaning(tool["url"])} for tool in content["tools"]]
        return content | {"config": config | {"prompts": prompts}, "tools": tools}


def _check_our_tool(tool: Tool, config: AgentConfig) -> None:
    if not _TOOL_NAME.fullmatch(tool.name):
        raise Malformed("name", "Models take a name of at most 64 letters, digits and _.-")
    if tool.parameters is not None:
        with at("parameters"):
            Schema(tool.parameters)
    with at("url"):
        Text(tool.url or "", TOOL_ROOTS)
    with at("headers"):
        check_headers(tool.headers, config, TOOL_ROOTS)


TARGETS: dict[str, type[Target]] = {"http": HttpTarget, "prompt": PromptTarget}


def target_of(stored: dict[str, Any]) -> Target:
    """A version's target, which was checked when it was stored."""
    return TARGETS[stored["kind"]].model_construct(**stored)


def _by_kind(target: Any) -> Any:
    """Left to the union, every error would be reported once for each kind, under a field that nobody wrote."""
    if isinstance(target, Target):
        return target
    kind = str(target.get("kind")) if isinstance(target, dict) else ""
    return TARGETS.get(kind, HttpTarget).model_validate(target)


AnyTarget = Annotated[HttpTarget | PromptTarget, BeforeValidator(_by_kind)]
