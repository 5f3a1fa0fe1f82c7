"""The list of agents, and an agent's Overview, Setup, Eval and Deploy tabs."""

from fastapi import Response

from models.shapes.agents import AgentView
from models.shapes.base import Paging
from models.tables.agents import Agent
from models.tables.registry import Model
from services import drafts, evals, releases, versions
from services.agent_tests import requirement
from services.caller import page_of
from services.experiments import matrix, pass_rates, reading
from web import choices, lookups
from web.visits import EVERYTHING, QueryId, Visit, page_router

router = page_router("/agents")


@router.get("")
async def agents_page(visit: Visit) -> Response:
    agents = await page_of(visit.caller, Agent, visit.paging, AgentView.model_validate)
    rates = {agent.name: await pass_rates.of_live(visit.caller, agent.name) for agent in agents.items}
    return visit.render("agents/list.html", agents=agents, rates=rates)


@router.get("/{name}")
async def overview_tab(visit: Visit, name: str) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    return visit.render(
        "agents/overview.html",
        agent=agent,
        versions=await lookups.runnable_versions(caller, agent),
        draft=await drafts.view(caller, agent) if agent.live else None,
        standings=await lookups.standings(caller, (await evals.list_evals(caller, visit.paging, name)).items),
        experiments=await reading.list_experiments(caller, Paging(6), agent=name, kind="eval"),
        models=await choices.names(visit, Model),
    )


@router.get("/{name}/setup")
async def setup_tab(visit: Visit, name: str) -> Response:
    agent = await visit.caller.find(Agent, name)
    draft = await drafts.view(visit.caller, agent) if agent.live else None
    return visit.render("agents/setup.html", agent=agent, draft=draft, models=await choices.names(visit, Model))


@router.get("/{name}/eval")
async def eval_tab(visit: Visit, name: str) -> Response:
    caller = visit.caller
    names = [each.name for each in (await evals.list_evals(caller, EVERYTHING, name)).items]
    shown = visit.choice("eval", names)
    return visit.render(
        "agents/eval.html",
        agent=await caller.find(Agent, name),
        evals=names,
        matrix=await matrix.matrix_of(caller, shown) if shown else None,
        experiments=await reading.list_experiments(caller, visit.paging, agent=name, kind="eval"),
    )


@router.get("/{name}/deploy")
async def deploy_tab(visit: Visit, name: str, version: QueryId = None) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    runnable = await versions.runnable_versions(caller.db, agent)
    return visit.render(
        "agents/deploy.html",
        agent=agent,
        versions=[versions.view(agent, each) for each in runnable],
        opened=versions.view(agent, await versions.find_version(caller.db, agent, version)) if version else None,
        deployments=await releases.list_deployments(caller, name, visit.paging),
        rates={each.number: await pass_rates.of_version(caller, agent, each) for each in runnable},
        failing=await requirement.failing_tests(caller, agent, runnable) if visit.can("admin") else {},
        models=await choices.names(visit, Model),
    )
