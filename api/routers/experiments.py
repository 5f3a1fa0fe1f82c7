"""Experiments and their runs."""

from typing import Annotated

from fastapi import Query

from api.auth import Reader, Runner
from api.exact import make_router
from api.params import IdempotencyKey, Paged, QueryId
from models.shapes.base import Page
from models.shapes.experiments import ExperimentView, NewExperiment, Outcome, RunView
from services.experiments import closing, reading, runs, starting

router = make_router("Experiments")


@router.post("/evals/{name}/experiments", status_code=201)
async def start_experiment(
    caller: Runner, name: str, body: NewExperiment | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs the dataset's draft as it is now. Refused while items do not fit."""
    return await reading.view(caller.db, await starting.start_eval(caller, name, body or NewExperiment(), key))


@router.get("/evals/{name}/experiments")
async def list_experiments_of_eval(caller: Reader, name: str, paging: Paged) -> Page[ExperimentView]:
    return await reading.list_experiments(caller, paging, of_eval=name)


@router.get("/experiments")
async def list_experiments(
    caller: Reader, paging: Paged, agent: str | None = None, kind: str | None = None
) -> Page[ExperimentView]:
    return await reading.list_experiments(caller, paging, agent=agent, kind=kind)


@router.get("/experiments/{experiment}")
async def get_experiment(
    caller: Reader, experiment: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> ExperimentView:
    """With `wait`, answers as soon as the experiment ends, or after that many seconds."""
    return await reading.view(caller.db, await reading.wait_for(caller, experiment, wait))


@router.get("/experiments/{experiment}/runs")
async def list_runs(
    caller: Reader, experiment: str, paging: Paged, outcome: Outcome | None = None, item: QueryId = None
) -> Page[RunView]:
    """The finished runs, in the dataset's order."""
    found = await reading.find_experiment(caller, experiment)
    return await runs.list_runs(caller, found, paging, runs.RunFilter(outcome, item))


@router.post("/experiments/{experiment}/cancel")
async def cancel_experiment(caller: Runner, experiment: str) -> ExperimentView:
    """Finished runs are kept and the others become errors. An experiment that has ended stays as it is."""
    await closing.cancel_for(caller, await reading.find_experiment(caller, experiment))
    return await reading.view(caller.db, await reading.find_experiment(caller, experiment))
