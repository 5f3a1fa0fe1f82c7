"""Agents, their versions and drafts, where those answer, and the model registry."""

from typing import Annotated

from fastapi import Query

from api.auth import Admin, Member, Reader
from api.catalog import Archived, add_catalog_routes
from api.routes import Paged, PathId, edits, make_router
from models.schemas.agents import (
    AgentChange,
    AgentView,
    DeploymentView,
    DraftChange,
    DraftView,
    Drain,
    EndpointView,
    ModelSettings,
    ModelView,
    NewAgent,
    NewEndpoint,
    NewHeaders,
    NewModel,
    Publishing,
    Rollback,
    VersionSpec,
    VersionView,
)
from models.schemas.base import Page
from models.schemas.rollouts import ServedVersion
from models.tables.agents import Agent, Model
from services.agents import drafts, endpoints, registry, versions
from services.core.caller import page_of
from services.releases import deployments, rollouts

router = make_router("Agents", "/agents")


@router.post("", status_code=201)
async def create_agent(caller: Member, body: NewAgent) -> AgentView:
    return AgentView.model_validate(await versions.create_agent(caller, body.name))


@router.get("")
async def list_agents(caller: Reader, paging: Paged, archived: Archived = False) -> Page[AgentView]:
    return await page_of(caller, Agent, paging, AgentView.model_validate, archived=archived)


@router.get("/{agent}")
async def get_agent(caller: Reader, agent: str) -> AgentView:
    return AgentView.model_validate(await caller.find(Agent, agent))


add_catalog_routes(router, "/{agent}", Agent, get_agent)


@router.patch("/{agent}")
@edits(get_agent, locks=Agent)
async def change_agent(caller: Member, agent: str, body: AgentChange) -> AgentView:
    return AgentView.model_validate(await versions.change_agent(caller, agent, body))


@router.post("/{agent}/versions", status_code=201)
async def add_version(caller: Admin, agent: str, body: VersionSpec) -> VersionView:
    """The first version is live and later ones are candidates. The same content gives the same version back."""
    return await deployments.add_version(caller, agent, body)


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
    return await deployments.promote(caller, agent, version)


@router.get("/{agent}/live")
async def get_live_version(
    caller: Reader, agent: str, user: str | None = None, session: str | None = None
) -> ServedVersion:
    """Its `config` is what a production agent should run with. A `user` or `session` may get a rollout's candidate."""
    return await rollouts.served(caller, agent, user or session)


@router.post("/{agent}/rollback")
async def roll_back(caller: Admin, agent: str, body: Rollback | None = None) -> VersionView:
    """Make the previous version live again. If `to` is live already, nothing changes; if it is neither, 409."""
    return await deployments.roll_back(caller, agent, body.to if body else None)


@router.get("/{agent}/deployments")
async def list_deployments(caller: Reader, agent: str, paging: Paged) -> Page[DeploymentView]:
    return await deployments.list_deployments(caller, agent, paging)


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


drafts_router = make_router("Agents", "/agents")


@drafts_router.get("/{agent}/draft")
async def get_draft(caller: Reader, agent: str) -> DraftView:
    """The live version with the edits made so far. When another version goes live, the edits move on top of it."""
    return await drafts.view(caller, await caller.find(Agent, agent))


@drafts_router.patch("/{agent}/draft")
@edits(get_draft, locks=Agent)
async def change_draft(caller: Member, agent: str, body: DraftChange) -> DraftView:
    return await drafts.change_draft(caller, agent, body)


@drafts_router.delete("/{agent}/draft", status_code=204)
@edits(get_draft, locks=Agent)
async def discard_draft(caller: Member, agent: str) -> None:
    """Make the draft a copy of the live version again."""
    await drafts.discard_draft(caller, agent)


@drafts_router.post("/{agent}/publish")
async def publish_draft(caller: Admin, agent: str, body: Publishing | None = None) -> VersionView:
    """Freeze the draft into a version and make it live."""
    return await deployments.publish(caller, agent, body.fingerprint if body else None)


models_router = make_router("Models", "/models")


@models_router.post("", status_code=201)
async def create_model(caller: Admin, body: NewModel) -> ModelView:
    return registry.view(await registry.create_model(caller, body))


@models_router.get("")
async def list_models(caller: Reader, paging: Paged, archived: Archived = False) -> Page[ModelView]:
    return await page_of(caller, Model, paging, registry.view, archived=archived)


async def get_model(caller: Reader, model: str) -> ModelView:
    return registry.view(await caller.find(Model, model))


# A model's name may hold a slash, so the routes under it must come before its own.
add_catalog_routes(models_router, "/{model:path}", Model, get_model)
models_router.get("/{model:path}")(get_model)


@models_router.put("/{model:path}")
@edits(get_model, locks=Model)
async def replace_model(caller: Admin, model: str, body: ModelSettings) -> ModelView:
    """Replaces every setting. `api_key` and `options` stay if left out, unless the provider or `api_base` changes."""
    return registry.view(await registry.replace_model(caller, model, body))
