"""Which version is live."""

from contextlib import suppress

from sqlmodel import select

from models.shapes.agents import DeploymentView, VersionSpec, VersionView
from models.shapes.base import Page, Paging
from models.tables.agents import Agent, AgentVersion, Deployment
from models.tables.experiments import Experiment
from services import draft_edits, prompt_targets, registry, versions
from services.agent_tests import requirement
from services.caller import Caller, read_page
from services.errors import Conflict, NotFound


async def add_version(caller: Caller, name: str, spec: VersionSpec) -> VersionView:
    """An agent's first version is live, if an admin adds it; the others are candidates."""
    agent = await caller.find(Agent, name, locked=True)
    version = await versions.register(caller, agent, spec)
    if agent.live is None and caller.role == "admin":
        # One that the publish requirement refuses stays a candidate, so that it can be tested.
        with suppress(Conflict):
            await go_live(caller, agent, version, "first")
    return versions.view(agent, version)


async def promote(caller: Caller, name: str, number: int) -> VersionView:
    agent = await caller.find(Agent, name, locked=True)
    version = await versions.find_version(caller.db, agent, number)
    await go_live(caller, agent, version, "promote")
    return versions.view(agent, version)


async def make_candidate(caller: Caller, experiment: Experiment) -> VersionView:
    """A version with the same image as the experiment's, and its override written into the config."""
    if experiment.override is None:
        raise Conflict(f"{experiment.id} has no override, so what it tested is a version already.")
    if not experiment.override:
        raise Conflict(f"The override of {experiment.id} was erased, with a test that it was written from.")
    agent = await caller.db.get_one(
        Agent, experiment.agent_id, with_for_update={"key_share": True}, populate_existing=True
    )
    tested = await caller.db.get_one(AgentVersion, experiment.version_id)
    content = tested.model_dump(include=versions.CONTENT) | {"config": experiment.config}
    return versions.view(agent, await versions.freeze(caller, agent, content, tested))


async def live_version(caller: Caller, name: str) -> VersionView:
    agent = await caller.find(Agent, name)
    if agent.live is None:
        raise NotFound(f"The agent {name!r} has no live version yet.")
    return versions.view(agent, await versions.find_version(caller.db, agent, agent.live))


async def roll_back(caller: Caller, name: str, to: int | None = None) -> VersionView:
    """Make the previous version live. With `to`, that version is live afterwards or nothing has changed."""
    agent = await caller.find(Agent, name, locked=True)
    number = to or agent.previous
    if number is None:
        raise Conflict(f"The agent {name!r} has no previous version to go back to.")
    version = await versions.find_version(caller.db, agent, number, field="to")
    if number == agent.previous:
        _switch(caller, agent, version, "rollback")
    elif number != agent.live:
        # A rollback skips the publish requirement, so it reaches no further than the previous version.
        previous = f"v{agent.previous} is" if agent.previous else "there is none"
        raise Conflict(
            f"Nothing changed: v{number} is not the previous version ({previous}). Promote it instead.", "to"
        )
    return versions.view(agent, version)


async def go_live(caller: Caller, agent: Agent, version: AgentVersion, action: str) -> None:
    """Only a rollback changes the live version without this. The agent's row must be locked."""
    if version.number == agent.live:
        return
    prompt_targets.require_runnable(version, None, await registry.models_of(caller.db, agent.environment_id))
    if agent.require_passing_tests:
        found = await requirement.readiness(caller, agent, version.model_dump(include=versions.CONTENT))
        if not found.ready:
            raise Conflict(f"This agent requires passing tests to publish. {found.message}", tests=found.tests)
    _switch(caller, agent, version, action)


def _switch(caller: Caller, agent: Agent, version: AgentVersion, action: str) -> None:
    record = Deployment(agent_id=agent.id, version=version.number, replaced=agent.live, action=action, by=caller.name)
    caller.db.add(record)
    agent.previous, agent.live = agent.live, version.number
    version.candidate = False
    draft_edits.follow(agent, version)


async def list_deployments(caller: Caller, name: str, paging: Paging) -> Page[DeploymentView]:
    agent = await caller.find(Agent, name)
    query = select(Deployment).where(Deployment.agent_id == agent.id)
    rows, cursor = await read_page(caller.db, query, Deployment.id, paging, newest_first=True)
    return Page(items=[DeploymentView.model_validate(row) for row in rows], next=cursor)
