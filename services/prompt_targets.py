"""What is particular to a version whose target is `prompt`: its model, and the tools that we call for it."""

import re
from collections.abc import Collection, Sequence
from typing import Any

from models.shapes.agents import Tool, VersionSpec
from models.tables.agents import AgentVersion
from models.tables.tools import ToolHeaders
from scoring.schemas import Schema
from scoring.templates import meaning
from scoring.values import digest
from services import placeholders
from services.database import Session
from services.errors import Invalid, checking
from services.secrets import seal, unseal

# What model providers take as a function's name.
_TOOL_NAME = re.compile(r"[A-Za-z0-9_.-]{1,64}")


def check(spec: VersionSpec) -> None:
    is_prompt = spec.target.kind == "prompt"
    if is_prompt and "main" not in spec.config.models:
        raise Invalid("A prompt agent needs the name of a registered model here.", "config.models.main")
    for index, tool in enumerate(spec.tools):
        if tool.url and not is_prompt:
            raise Invalid("An http agent runs its own tools; only a prompt agent's have a URL.", f"tools.{index}.url")
        if tool.headers and not tool.url:
            raise Invalid("Headers need the tool's `url`.", f"tools.{index}.headers")
        if is_prompt and not _TOOL_NAME.fullmatch(tool.name):
            raise Invalid("Models take a name of at most 64 letters, digits and _.-", f"tools.{index}.name")
        if is_prompt and tool.parameters is not None:
            with checking(f"tools.{index}.parameters"):
                Schema(tool.parameters)


def require_runnable(version: AgentVersion, override: dict[str, Any] | None, registered: Collection[str]) -> None:
    """Refuses a prompt agent that could answer nothing, for want of a model or of a placeholder's value."""
    if version.target["kind"] != "prompt":
        return
    override = override or {}
    config = {group: values | override.get(group, {}) for group, values in version.config.items()}
    if override:
        placeholders.check_instructions(config, "override.prompts.system")
    if (name := config["models"]["main"]) not in registered:
        field = "override.models.main" if "main" in override.get("models", {}) else "config.models.main"
        raise Invalid(f"There is no registered model {name!r}; there are: {', '.join(registered) or 'none'}.", field)


def _key(name: str, url: str) -> str:
    return digest([name, meaning(url)])


async def store_headers(db: Session, agent_id: int, tools: Sequence[Tool], *, replace: bool = True) -> None:
    """A tool that is given without `headers` keeps those that it had at that URL."""
    for tool in tools:
        if tool.url and "headers" in tool.model_fields_set:
            key = _key(tool.name, tool.url)
            if replace or await db.get(ToolHeaders, (agent_id, key)) is None:
                await db.merge(ToolHeaders(agent_id=agent_id, tool=key, sealed=seal(tool.headers)))


async def tool_headers(db: Session, agent_id: int, tool: dict[str, Any]) -> dict[str, str]:
    row = await db.get(ToolHeaders, (agent_id, _key(tool["name"], tool["url"])))
    return unseal(row.sealed) if row else {}
