"""Agents and their versions. A version never changes, and is known by its content."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import func
from sqlmodel import select

from models.agent_contract import check_headers
from models.schemas.agents import (
    DEFAULT_CAPABILITY,
    AgentChange,
    Capability,
    Config,
    VersionSpec,
    VersionStatus,
    VersionView,
)
from models.schemas.base import Page, Paging
from models.schemas.targets import TARGETS, Tool, given_headers, target_of
from models.tables.agents import Agent, AgentVersion, Model, ToolHeaders
from models.tables.experiments import Experiment
from scoring.json_schema import Schema
from scoring.templates import meaning
from scoring.values import digest
from services.agents import endpoints, registry
from services.core.caller import Caller, read_page, save
from services.core.database import Session
from services.core.errors import Conflict, Invalid, NotFound, checking
from services.core.secrets import decrypt, encrypt

CONTENT = {"image", "target", "capabilities", "config", "tools"}


async def create_agent(caller: Caller, name: str) -> Agent:
    return await caller.create(Agent, name)


async def change_agent(caller: Caller, name: str, change: AgentChange) -> Agent:
    agent = await caller.find(Agent, name, locked=True)
    agent.sqlmodel_update(change.model_dump(exclude_unset=True))
    return agent


def require_runnable(version: AgentVersion, override: dict[str, Any] | None, registered: Collection[str]) -> None:
    """Refuses an agent that could answer nothing, for want of a model or of a placeholder's value."""
    target, override = target_of(version.target), override or {}
    config = {group: values | override.get(group, {}) for group, values in version.config.items()}
    if override:
        with checking("override"):
            target.check_config(config)
    for key, name in target.models(config).items():
        if name not in registered:
            field = f"{'override' if key in override.get('models', {}) else 'config'}.models.{key}"
            known = ", ".join(registered) or "none"
            raise Invalid(f"There is no registered model {name!r}; there are: {known}.", field)


def _key(name: str, url: str) -> str:
    return digest([name, meaning(url)])


async def store_tool_headers(db: Session, agent_id: int, tools: Sequence[Tool], *, replace: bool = True) -> None:
    """A tool that is given without `headers` keeps those that it had at that URL."""
    for tool in tools:
        if tool.url and "headers" in tool.model_fields_set:
            key = _key(tool.name, tool.url)
            if replace or await db.get(ToolHeaders, (agent_id, key)) is None:
                await db.merge(ToolHeaders(agent_id=agent_id, tool=key, encrypted=encrypt(tool.headers)))


async def tool_headers(db: Session, agent_id: int, tool: dict[str, Any]) -> dict[str, str]:
    row = await db.get(ToolHeaders, (agent_id, _key(tool["name"], tool["url"])))
    return decrypt(row.encrypted) if row else {}


def status_of(agent: Agent, version: AgentVersion) -> VersionStatus:
    if version.number == agent.live:
        return "live"
    if version.number == agent.previous:
        return "previous"
    return "candidate" if version.candidate else "retired"


def view(agent: Agent, version: AgentVersion) -> VersionView:
    return VersionView(**version.model_dump(), version=version.number, status=status_of(agent, version))


def content_of(spec: VersionSpec) -> dict[str, Any]:
    """What a version stores of a request: all but its secrets."""
    _check(spec)
    capabilities = spec.capabilities or [Capability(name=DEFAULT_CAPABILITY)]
    content = spec.model_dump(exclude={"target": {"headers"}})
    return content | {"capabilities": [capability.model_dump() for capability in capabilities]}


def _check(spec: VersionSpec) -> None:
    with checking(""):
        spec.target.check(spec.image, spec.config.model_dump(), spec.tools)
    for index, tool in enumerate(spec.tools):
        if tool.headers and not tool.url:
            raise Invalid("Headers need the tool's `url`.", f"tools.{index}.headers")
    _check_unique("capabilities", [capability.name for capability in spec.capabilities])
    _check_unique("tools", [tool.name for tool in spec.tools])
    for index, capability in enumerate(spec.capabilities):
        for side in ("input_schema", "output_schema"):
            with checking(f"capabilities.{index}.{side}"):
                compiled(getattr(capability, side))


def _check_unique(field: str, names: list[str]) -> None:
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Invalid(f"{name!r} is listed twice.", f"{field}.{index}.name")


def compiled(schema: Any) -> Schema | None:
    return None if schema is None else Schema(schema)


async def fingerprint(db: Session, environment_id: int, content: dict[str, Any]) -> str:
    """Covers all that decides what the agent does, the models behind its model names included, as they are now."""
    return fingerprint_with(content, await registry.models_of(db, environment_id, content["config"]["models"].values()))


async def current_fingerprint(db: Session, agent: Agent, version: AgentVersion) -> str:
    """It differs from the stored one once a model of the version has been pointed elsewhere."""
    return await fingerprint(db, agent.environment_id, version.model_dump(include=CONTENT))


async def fingerprint_for(db: Session, experiment: Experiment, version: AgentVersion) -> str:
    """That of the version with the experiment's config, and with the models that it would call now."""
    content = version.model_dump(include=CONTENT) | {"config": experiment.config}
    return fingerprint_with(content, await registry.models_for(db, experiment))


def fingerprint_with(content: dict[str, Any], models: dict[str, Model]) -> str:
    content = target_of(content["target"]).hashed(content)
    named = content["config"]["models"].values()
    resolved = {name: registry.meaning(model) for name, model in models.items() if name in named}
    return digest([*(content[part] for part in ("image", "target", "capabilities", "config", "tools")), resolved])


async def with_fingerprint(db: Session, agent: Agent, wanted: str) -> AgentVersion | None:
    query = select(AgentVersion).where(AgentVersion.agent_id == agent.id, AgentVersion.fingerprint == wanted)
    return (await db.exec(query)).first()


async def freeze(
    caller: Caller, agent: Agent, content: dict[str, Any], base: AgentVersion | None = None
) -> AgentVersion:
    """The version with this content, made a candidate if it is new or retired. The agent's row must be locked.

    A new one shares the address of `base`, the version that it was made from.
    """
    found = await fingerprint(caller.db, caller.environment_id, content)
    version = await with_fingerprint(caller.db, agent, found)
    if version is not None:
        version.candidate = status_of(agent, version) in ("candidate", "retired")
        return version
    row = await next_version(caller, agent, content, found)
    if base is not None and (endpoint := await endpoints.lasting_endpoint(caller.db, base)):
        row.shares_address_with = endpoint.version_id
    return await save(caller.db, row)


async def next_version(caller: Caller, agent: Agent, content: dict[str, Any], hashed: str) -> AgentVersion:
    """An unsaved candidate with the fingerprint `hashed`. The agent's row must be locked."""
    of_agent = AgentVersion.agent_id == agent.id
    last = (await caller.db.exec(select(func.max(AgentVersion.number)).where(of_agent))).one() or 0
    return AgentVersion(agent_id=agent.id, number=last + 1, fingerprint=hashed, created_by=caller.name, **content)


async def checked_content(caller: Caller, spec: VersionSpec) -> dict[str, Any]:
    """`content_of`, for a spec whose target must find its models registered."""
    content = content_of(spec)
    for key, model in spec.target.models(spec.config.model_dump()).items():
        await caller.find(Model, model, field=f"config.models.{key}")
    return content


async def register(caller: Caller, agent: Agent, spec: VersionSpec) -> AgentVersion:
    """Freeze a version and note where it answers. The agent's row must be locked."""
    version = await freeze(caller, agent, await checked_content(caller, spec))
    await store_tool_headers(caller.db, agent.id, spec.tools)
    if (url := spec.target.address()) is not None:
        version.target = version.target | {"url": url}
        await endpoints.set_address(caller.db, version, url, given_headers(spec.target))
    return version


async def set_headers(db: Session, agent: Agent, number: int, headers: dict[str, str]) -> None:
    """The agent's row must be locked."""
    version = await find_version(db, agent, number)
    if (endpoint := await endpoints.lasting_endpoint(db, version)) is None:
        raise Conflict(f"Version {number} has no URL of its own to send headers to. Add a version that has one.")
    with checking("headers"):
        check_headers(headers, version.config)
    await endpoints.set_address(db, version, endpoint.url, headers)


async def find_version(db: Session, agent: Agent, number: int, *, field: str = "") -> AgentVersion:
    query = select(AgentVersion).where(AgentVersion.agent_id == agent.id, AgentVersion.number == number)
    version = (await db.exec(query)).first()
    if version is None:
        message = f"The agent {agent.name!r} has no version {number}."
        raise Invalid(message, field) if field else NotFound(message)
    return version


async def runnable_version(db: Session, agent: Agent, number: int | None) -> AgentVersion:
    """The version that an experiment asks for, by default the live one."""
    wanted = number or agent.live
    if wanted is None:
        raise Invalid(f"The agent {agent.name!r} has no live version yet. Name a version, or promote one.", "version")
    version = await find_version(db, agent, wanted, field="version")
    if status_of(agent, version) == "retired":
        raise Invalid(f"Version {wanted} is retired; use the live, the previous or a candidate version.", "version")
    return version


class VersionNumber(NamedTuple):
    version: int
    status: VersionStatus


async def runnable_numbers(db: Session, agent: Agent) -> list[VersionNumber]:
    """The live version, then the candidates, newest first, then the previous one."""
    query = select(AgentVersion.number).where(AgentVersion.agent_id == agent.id, AgentVersion.candidate)
    others = sorted(set(await db.exec(query)) - {agent.live, agent.previous}, reverse=True)
    live = [VersionNumber(agent.live, "live")] if agent.live else []
    previous = [VersionNumber(agent.previous, "previous")] if agent.previous and agent.previous != agent.live else []
    return [*live, *(VersionNumber(number, "candidate") for number in others), *previous]


async def runnable_versions(
    db: Session, agent: Agent, only: Sequence[VersionNumber] | None = None
) -> list[AgentVersion]:
    """In the order of `runnable_numbers`, or of `only`, which is a part of them."""
    numbers = [each.version for each in (await runnable_numbers(db, agent) if only is None else only)]
    query = select(AgentVersion).where(AgentVersion.agent_id == agent.id, AgentVersion.number == func.any(numbers))
    found = {version.number: version for version in await db.exec(query)}
    return [found[number] for number in numbers if number in found]


async def list_versions(db: Session, agent: Agent, paging: Paging) -> Page[VersionView]:
    query = select(AgentVersion).where(AgentVersion.agent_id == agent.id)
    rows, cursor = await read_page(db, query, AgentVersion.number, paging)
    return Page(items=[view(agent, version) for version in rows], next=cursor)


def capability_of(version: AgentVersion, name: str) -> dict[str, Any]:
    for capability in version.capabilities:
        if capability["name"] == name:
            return capability
    offered = ", ".join(capability["name"] for capability in version.capabilities)
    raise Invalid(f"Version {version.number} has no capability {name!r}; it has: {offered}.", "capability")


def changes_in(override: Config | None) -> dict[str, Any] | None:
    """An override without its empty groups, or None if it changes nothing."""
    groups = override.model_dump() if override else {}
    return {group: values for group, values in groups.items() if values} or None


def overridden(config: dict[str, Any], override: dict[str, Any] | None) -> dict[str, Any]:
    """The config with the override's values. A key that the version lacks is refused: nothing would read it."""
    for group, values in (override or {}).items():
        for key in values.keys() - config[group].keys():
            known = ", ".join(config[group]) or "none. Declare the key in the agent's config, and read it there"
            raise Invalid(f"The version has no such key; its {group} are: {known}.", f"override.{group}.{key}")
    return {group: values | (override or {}).get(group, {}) for group, values in config.items()}


def agent_needs_model(version: AgentVersion) -> bool:
    return TARGETS[version.target["kind"]].runs_here


async def version_of(db: Session, experiment: Experiment) -> AgentVersion:
    return await db.get_one(AgentVersion, experiment.version_id)
