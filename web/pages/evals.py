"""Evals, and the Eval matrix."""

from fastapi import Response

from models.shapes.base import Paging
from models.shapes.experiments import ExperimentView
from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.registry import Model
from services import datasets, evals, fit, schedules
from services.errors import Invalid
from services.experiments import matrix, reading
from web import choices, lookups
from web.visits import EVERYTHING, Visit, page_router

router = page_router()
CHARTED_SCORES = 5


@router.get("/evals")
async def evals_page(visit: Visit) -> Response:
    caller = visit.caller
    page = await evals.list_evals(caller, visit.paging)
    return visit.render(
        "evals/list.html",
        page=page,
        standings=await lookups.standings(caller, page.items),
        agents=[agent.name for agent in await lookups.all_agents(caller) if agent.live],
        datasets=await choices.names(visit, Dataset),
        evaluators=await lookups.all_evaluators(caller),
    )


def _trend(experiments: list[ExperimentView]) -> tuple[list[str], dict[str, list[float | None]]]:
    """Labels and pass rates of the experiments that ran to their end, oldest first."""
    whole = [each for each in reversed(experiments) if each.status == "completed" and not each.partial]
    labels = [f"{each.created_at:%d %b} · v{each.version}{'*' if each.override else ''}" for each in whole]
    series = {"Items passed": [each.summary.items_passed_rate for each in whole]}
    for name in list(whole[-1].summary.scores)[:CHARTED_SCORES] if whole else ():
        series[name] = [score.rate if (score := each.summary.scores.get(name)) else None for each in whole]
    return labels, series


async def _eval_tab(visit: Visit, name: str, template: str, **values: object) -> Response:
    """Every tab has the New experiment dialog."""
    caller = visit.caller
    found = await evals.view(caller.db, await caller.find(Eval, name))
    versions = await lookups.runnable_versions(caller, await caller.find(Agent, found.agent))
    return visit.render(template, eval=found, versions=versions, models=await choices.names(visit, Model), **values)


@router.get("/evals/{name}")
async def experiments_tab(visit: Visit, name: str) -> Response:
    page = await reading.list_experiments(visit.caller, Paging(20, visit.paging.cursor), of_eval=name)
    labels, series = _trend(page.items)
    return await _eval_tab(visit, name, "evals/experiments.html", experiments=page, labels=labels, series=series)


@router.get("/evals/{name}/settings")
async def settings_tab(visit: Visit, name: str) -> Response:
    return await _eval_tab(visit, name, "evals/settings.html", evaluators=await lookups.all_evaluators(visit.caller))


@router.get("/evals/{name}/schedules")
async def schedules_tab(visit: Visit, name: str) -> Response:
    page = await schedules.list_schedules(visit.caller, visit.paging, name)
    return await _eval_tab(visit, name, "evals/schedules.html", schedules=page)


@router.get("/evals/{name}/fit")
async def fit_part(visit: Visit, name: str) -> Response:
    """Reads every item, so the pages that show it fetch it once they are drawn."""
    caller = visit.caller
    found = await evals.view(caller.db, await caller.find(Eval, name))
    fits: list[tuple[object, object]] = []
    for version in await lookups.runnable_versions(caller, await caller.find(Agent, found.agent)):
        try:
            fits.append((version, await fit.check_fit(caller, name, version.version)))
        except Invalid as refusal:
            fits.append((version, refusal.message))
    return visit.render("evals/fit.html", eval=found, fits=fits)


@router.get("/matrix")
async def matrix_page(visit: Visit) -> Response:
    names = [each.name for each in (await evals.list_evals(visit.caller, EVERYTHING)).items]
    latest = await lookups.latest_experiment(visit.caller)
    shown = visit.choice("eval", names, latest.eval if latest else None)
    return visit.render(
        "evals/matrix.html",
        evals=names,
        matrix=await matrix.matrix_of(visit.caller, shown) if shown else None,
        datasets=(await datasets.list_datasets(visit.caller, visit.paging)).items,
    )
