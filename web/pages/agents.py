"""The list of agents, and an agent's Overview, Setup, Prompts, Eval and Deploy tabs."""

from typing import Any

from fastapi import Response

from models.schemas.agents import AgentView
from models.schemas.base import Page, Paging
from models.schemas.comparisons import Change
from models.tables.agents import Agent, AgentVersion, Model
from services.agents import drafts, versions
from services.core.caller import Caller, page_of
from services.evaluators import evals
from services.experiments import views
from services.experiments.matrix import matrix_of
from services.experiments.search import Search, side_by_side
from services.monitors import monitors
from services.releases import deployments, pass_rates, rollout_records
from web import lookups
from web.visits import EVERYTHING, QueryId, Visit, page_router

_CHANGES: tuple[Change, ...] = ("broken", "fixed")

CANDIDATES_SHOWN = 20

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
        **await lookups.version_choices(visit, agent),
        draft=await drafts.view(caller, agent) if agent.live else None,
        standings=await lookups.standings(caller, (await evals.list_evals(caller, visit.paging, name)).items),
        experiments=await views.list_experiments(caller, Paging(6), agent=name, kind="eval"),
        models=await lookups.names(visit, Model),
    )


@router.get("/{name}/setup")
async def setup_tab(visit: Visit, name: str) -> Response:
    agent = await visit.caller.find(Agent, name)
    draft = await drafts.view(visit.caller, agent) if agent.live else None
    return visit.render("agents/setup.html", agent=agent, draft=draft, models=await lookups.names(visit, Model))


@router.get("/{name}/eval")
async def eval_tab(visit: Visit, name: str) -> Response:
    caller = visit.caller
    names = [each.name for each in (await evals.list_evals(caller, EVERYTHING, name)).items]
    shown = visit.choice("eval", names)
    return visit.render(
        "agents/eval.html",
        agent=await caller.find(Agent, name),
        evals=names,
        matrix=await matrix_of(caller, shown) if shown else None,
        experiments=await views.list_experiments(caller, visit.paging, agent=name, kind="eval"),
    )


@router.get("/{name}/deploy")
async def deploy_tab(visit: Visit, name: str, version: QueryId = None, older: QueryId = None) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    numbers, first = await versions.runnable_numbers(caller.db, agent), older or 0
    candidates = [each for each in numbers if each.status == "candidate"]
    # The live version and the one to roll back to are on every page.
    left_out = {*candidates[:first], *candidates[first + CANDIDATES_SHOWN :]}
    runnable = await versions.runnable_versions(caller.db, agent, [each for each in numbers if each not in left_out])
    return visit.render(
        "agents/deploy.html",
        agent=agent,
        versions=[versions.view(agent, each) for each in runnable],
        older=Page(items=[], next=str(first + CANDIDATES_SHOWN) if candidates[first + CANDIDATES_SHOWN :] else None),
        opened=versions.view(agent, await versions.find_version(caller.db, agent, version)) if version else None,
        deployments=await deployments.list_deployments(caller, name, visit.paging),
        rates={each.number: await pass_rates.of_version(caller, agent, each) for each in runnable},
        rollouts=(await rollout_records.list_rollouts(caller, Paging(10), name)).items,
        monitors=[each.name for each in await monitors.of_agent(caller.db, agent)],
        failing=await deployments.failing(caller, agent, runnable) if visit.can("admin") else {},
        models=await lookups.names(visit, Model),
    )


prompts_router = page_router("/agents/{name}/prompts")


@prompts_router.get("")
async def prompts_tab(visit: Visit, name: str, experiment: str | None = None) -> Response:
    caller = visit.caller
    agent = await caller.find(Agent, name)
    recent = (await views.list_experiments(caller, Paging(30), agent=name, kind="eval")).items
    on_live = [each for each in recent if each.version == agent.live and not each.override and not each.partial]
    return visit.render(
        "agents/prompts.html",
        agent=agent,
        **await lookups.version_choices(visit, agent),
        evals=[each.name for each in (await evals.list_evals(caller, EVERYTHING, name)).items],
        with_baseline=[each.eval for each in on_live],
        is_running=any(each.status == "running" for each in recent),
        trials=[each for each in recent if "prompts" in (each.override or {})],
        **(await _trial(caller, experiment) if experiment else {"trial": None}),
    )


async def _trial(caller: Caller, experiment_id: str) -> dict[str, Any]:
    found = await views.find_of_kind(caller, experiment_id, "eval")
    comparison = await lookups.comparison_of(caller, found)
    changed = {
        change: (await side_by_side(caller, found, Paging(10), Search(change=change))).items
        for change in (_CHANGES if comparison and found.progress.status != "running" else ())
    }
    shown: dict[str, Any] = {"trial": await views.view_of(caller, found), "comparison": comparison, "changed": changed}
    if prompts := (found.override or {}).get("prompts"):
        # The prompts were rewritten from those of the version, and this page does not show the draft's.
        version = await caller.db.get_one(AgentVersion, found.version_id)
        draft = await drafts.view(caller, await caller.db.get_one(Agent, found.agent_id))
        shown["draft_as_known"] = drafts.as_known_to(draft, {"prompts": prompts}, version.config)
    return shown
