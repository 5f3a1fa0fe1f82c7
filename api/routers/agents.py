"""Agents, their versions, and where those answer."""

from typing import Annotated

from fastapi import Query

from api.auth import Admin, Member, Reader
from api.exact import make_router
from api.params import Paged, PathId
from api.preconditions import edits
from models.shapes.agents import (
    AgentChange,
    AgentView,
    DeploymentView,
    Drain,
    EndpointView,
    NewAgent,
    NewEndpoint,
    NewHeaders,
    Rollback,
    VersionSpec,
    VersionView,
)
from models.shapes.base import Page
from models.tables.agents import Agent
from services import agents, endpoints, releases, versions
from services.caller import page_of

router = make_router("Agents", "/agents")


@router.post("", status_code=201)
async def create_agent(caller: Member, body: NewAgent) -> AgentView:
    return AgentView.model_validate(await agents.create_agent(caller, body.name))


@router.get("")
async def list_agents(caller: Reader, paging: Paged) -> Page[AgentView]:
    return await page_of(caller, Agent, paging, AgentView.model_validate)


@router.get("/{agent}")
async def get_agent(caller: Reader, agent: str) -> AgentView:
    return AgentView.model_validate(await caller.find(Agent, agent))


@router.patch("/{agent}")
@edits(get_agent, locks=Agent)
async def change_agent(caller: Member, agent: str, body: AgentChange) -> AgentView:
    return AgentView.model_validate(await agents.change_agent(caller, agent, body))


@router.post("/{agent}/versions", status_code=201)
async def add_version(caller: Admin, agent: str, body: VersionSpec) -> VersionView:
    """The first version is live and later ones are candidates. The same content gives the same version back."""
    return await releases.add_version(caller, agent, body)


@router.get("/{agent}/versions")
async def list_versions(caller: Reader, agent: str, paging: Paged) -> Page[VersionView]:
    return await versions.list_versions(caller.db, await caller.find(Agent, agent), paging)


@router.get("/{agent}/versions/{version}")
async def get_version(caller: Reader, agent: str, version: PathId) -> VersionView:
    found = await caller.find(Agent, agent)
    return versions.view(found, await versions.find_version(caller.db, found, version))


@router.put("/{agent}/versions/{version}/headers", status_code=204)
@edits(get_version, locks=Agent)
async def set_headers(caller: Admin, agent: str, version: PathId, body: NewHeaders) -> None:
    """Replace or remove the secret headers that are sent to a version's URL. It stays the same version."""
    await versions.set_headers(caller.db, await caller.find(Agent, agent, locked=True), version, body.headers)


@router.post("/{agent}/versions/{version}/promote")
async def promote(caller: Admin, agent: str, version: PathId) -> VersionView:
    return await releases.promote(caller, agent, version)


@router.get("/{agent}/live")
async def get_live_version(caller: Reader, agent: str) -> VersionView:
    """Its `config` is what a production agent should run with."""
    return await releases.live_version(caller, agent)


@router.post("/{agent}/rollback")
async def roll_back(caller: Admin, agent: str, body: Rollback | None = None) -> VersionView:
    """Make the previous version live again. If `to` is live already, nothing changes; if it is neither, 409."""
    return await releases.roll_back(caller, agent, body.to if body else None)


@router.get("/{agent}/deployments")
async def list_deployments(caller: Reader, agent: str, paging: Paged) -> Page[DeploymentView]:
    return await releases.list_deployments(caller, agent, paging)


@router.put("/{agent}/endpoints")
async def announce_endpoint(caller: Admin, agent: str, body: NewEndpoint) -> EndpointView:
    found = await caller.find(Agent, agent, locked=True)
    return EndpointView.model_validate(await endpoints.announce(caller, found, body))


@router.post("/{agent}/endpoints/{endpoint}/drain")
async def drain_endpoint(
    caller: Admin, agent: str, endpoint: PathId, wait: Annotated[float, Query(ge=0, le=60)] = 0
) -> Drain:
    """For a host that is about to stop: it gets no more calls. With `wait`, answers once its production calls end."""
    return Drain(calls=await endpoints.drain(caller, await caller.find(Agent, agent), endpoint, wait))


@router.delete("/{agent}/endpoints/{endpoint}", status_code=204)
async def withdraw_endpoint(caller: Admin, agent: str, endpoint: PathId) -> None:
    await endpoints.withdraw(caller, await caller.find(Agent, agent), endpoint)
