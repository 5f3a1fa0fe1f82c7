"""Evals, their matrix and sweeps, setting one up, and evaluators."""

from typing import Any

from fastapi import Response

from models.schemas.base import Paging
from models.schemas.evals import EvaluatorView
from models.schemas.experiments import ExperimentView, Summary
from models.tables.agents import Agent, Model
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator, Schedule
from services.agents import versions
from services.agents.versions import VersionNumber
from services.core.caller import page_of
from services.core.errors import Conflict
from services.datasets import datasets
from services.evaluators import evals, evaluators
from services.experiments import views
from services.experiments.matrix import matrix_of
from services.experiments.summaries import number_cells
from services.schedules import schedules
from services.sweeps import sweeps
from services.sweeps import views as sweep_views
from web import lookups
from web.visits import EVERYTHING, QueryId, Visit, page_router

CHARTED_SCORES = 5
# Each is checked against every item.
FITTED_SCHEMAS = 5

router = page_router()


@router.get("/evals")
async def evals_page(visit: Visit) -> Response:
    caller = visit.caller
    page = await evals.list_evals(caller, visit.paging)
    return visit.render(
        "evals/list.html",
        page=page,
        standings=await lookups.standings(caller, page.items),
        agents=[agent.name for agent in await lookups.all_agents(caller) if agent.live],
        datasets=await lookups.choices(visit, Dataset),
        evaluators=await lookups.all_evaluators(caller),
    )


def _trend(experiments: list[ExperimentView]) -> tuple[list[str], dict[str, list[float | None]]]:
    """Labels and figures of the experiments that ran to their end, oldest first."""
    whole = [each for each in reversed(experiments) if each.status == "completed" and not each.partial]
    labels = [f"{each.created_at:%d %b} · v{each.version}{'*' if each.override else ''}" for each in whole]
    shares = [_shares(each.summary) for each in whole]
    names = list(shares[-1])[: CHARTED_SCORES + 1] if whole else []
    return labels, {name: [each.get(name) for each in shares] for name in names}


def _shares(summary: Summary) -> dict[str, float | None]:
    """Its figures that lie between 0 and 1, and so can share an axis."""
    rates = {name: score.rate for name, score in summary.scores.items() if score.rate is not None}
    numbers = {name: cell.value for name, cell in number_cells(summary.scores, summary.metrics).items()}
    items = {"Items passed": summary.items_passed_rate} if rates or not numbers else {}
    return items | {name: value for name, value in numbers.items() if value is not None and 0 <= value <= 1} | rates


async def _eval_tab(visit: Visit, name: str, template: str, **values: object) -> Response:
    """Every tab has the New experiment dialog."""
    caller = visit.caller
    found = await evals.view(caller.db, await caller.find(Eval, name))
    choices = await lookups.version_choices(visit, await caller.find(Agent, found.agent))
    return visit.render(template, eval=found, models=await lookups.names(visit, Model), **choices, **values)


@router.get("/evals/{name}")
async def experiments_tab(visit: Visit, name: str) -> Response:
    page = await views.list_experiments(visit.caller, Paging(20, visit.paging.cursor), of_eval=name)
    labels, series = _trend(page.items)
    return await _eval_tab(visit, name, "evals/experiments.html", experiments=page, labels=labels, series=series)


@router.get("/evals/{name}/settings")
async def settings_tab(visit: Visit, name: str) -> Response:
    return await _eval_tab(visit, name, "evals/settings.html", evaluators=await lookups.all_evaluators(visit.caller))


@router.get("/evals/{name}/schedules")
async def schedules_tab(visit: Visit, name: str) -> Response:
    page = await schedules.list_schedules(visit.caller, visit.paging, name)
    return await _eval_tab(visit, name, "evals/schedules.html", schedules=page)


@router.get("/evals/{name}/sweeps")
async def sweeps_tab(visit: Visit, name: str) -> Response:
    page = await sweep_views.list_sweeps(visit.caller, Paging(20, visit.paging.cursor), name)
    return await _eval_tab(visit, name, "evals/sweeps.html", sweeps=page)


@router.get("/sweeps/{sweep_id}")
async def sweep_page(visit: Visit, sweep_id: str) -> Response:
    caller = visit.caller
    sweep = await sweep_views.view_of(caller, await sweeps.find(caller, sweep_id))
    stored = await views.stored_eval(caller, await views.find_experiment(caller, sweep.variants[0].experiment))
    return visit.render("evals/sweep.html", sweep=sweep, stored_eval=stored)


@router.get("/schedules/{name}")
async def schedule_page(visit: Visit, name: str) -> Response:
    schedule = await visit.caller.find(Schedule, name)
    return visit.render(
        "schedule.html",
        schedule=await schedules.view(visit.caller, schedule),
        experiments=await views.list_experiments(visit.caller, visit.paging, schedule_id=schedule.id),
    )


@router.get("/evals/{name}/fit")
async def fit_part(visit: Visit, name: str, schemas: QueryId = None) -> Response:
    """Reads every item, so the pages that show it fetch it once they are drawn."""
    caller = visit.caller
    found = await evals.view(caller.db, await caller.find(Eval, name))
    fits, more = await evals.fits_by_schema(caller, name, Paging(FITTED_SCHEMAS, schemas), visit.paging.cursor or 0)
    return visit.render("evals/fit.html", eval=found, fits=fits, more=more)


@router.get("/matrix")
async def matrix_page(visit: Visit) -> Response:
    names = [each.name for each in (await evals.list_evals(visit.caller, EVERYTHING)).items]
    latest = await lookups.latest_experiment(visit.caller)
    shown = visit.choice("eval", names, latest.eval if latest else None)
    return visit.render(
        "evals/matrix.html",
        evals=names,
        matrix=await matrix_of(visit.caller, shown) if shown else None,
        datasets=(await datasets.list_datasets(visit.caller, visit.paging)).items,
    )


setup_router = page_router("/agents/{name}/eval/new")


def _columns(side: str, schema: Any) -> list[dict[str, Any]]:
    """The grid's first columns: one for each field of the schema, or else one for the whole value."""
    fields = schema.get("properties") if isinstance(schema, dict) else None
    parts = [([name], part) for name, part in fields.items()] if fields else [([], schema)]
    return [{"side": side, "path": path, "isJson": not _is_text(part)} for path, part in parts]


def _is_text(schema: Any) -> bool:
    stated = schema.get("type", "string") if isinstance(schema, dict) else "string"
    return "string" in stated


def _file_field(schema: Any) -> str | None:
    """Where the input takes a file's id. An input without a schema may take anything."""
    fields = schema.get("properties", {}) if isinstance(schema, dict) else {"file_id": {}}
    return next((name for name in fields if name.endswith(("file_id", "file", "document"))), None)


@setup_router.get("")
async def eval_setup_page(visit: Visit, name: str) -> Response:
    visit.require("edit")
    agent = await visit.caller.find(Agent, name)
    runnable = await versions.runnable_versions(visit.caller.db, agent)
    if not runnable:
        raise Conflict(f"{name} has no version to test yet. Add one on its Deploy tab.")
    capabilities = {each["name"]: each for version in reversed(runnable) for each in version.capabilities}
    capability = capabilities[visit.choice("capability", [*capabilities], runnable[0].capabilities[0]["name"]) or ""]
    with_it = [
        VersionNumber(each.number, versions.status_of(agent, each))
        for each in runnable
        if capability["name"] in [offered["name"] for offered in each.capabilities]
    ]
    return visit.render(
        "evals/new.html",
        agent=agent,
        **await lookups.version_choices(visit, agent, with_it),
        capabilities=list(capabilities),
        capability=capability["name"],
        columns=_columns("input", capability["input_schema"]) + _columns("expected", capability["output_schema"]),
        file_field=_file_field(capability["input_schema"]),
        datasets=await lookups.names(visit, Dataset),
        models=await lookups.names(visit, Model),
    )


evaluators_router = page_router("/evaluators")


@evaluators_router.get("")
async def evaluators_page(visit: Visit, evaluator: str | None = None) -> Response:
    caller = visit.caller
    return visit.render(
        "evaluators.html",
        evaluators=await page_of(caller, Evaluator, visit.paging, EvaluatorView.model_validate),
        evals=(await evals.list_evals(caller, EVERYTHING)).items,
        opened=await caller.find(Evaluator, evaluator) if evaluator else None,
        history=(await evaluators.list_versions(caller, evaluator, Paging(100))).items if evaluator else [],
        models=await lookups.names(visit, Model),
    )
