"""Experiments and their runs."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from api.auth import Admin, Reader, Runner
from api.exact import make_router
from api.params import IdempotencyKey, Paged, QueryId, With
from models.shapes.agents import VersionView
from models.shapes.base import Page
from models.shapes.comparisons import Change, Result
from models.shapes.experiments import Estimate, ExperimentView, NewExperiment, Outcome, Rescoring, Retrying, RunView
from services import releases
from services.experiments import closing, deriving, estimating, exporting, reading, searching, starting

router = make_router("Experiments")


@router.post("/evals/{name}/experiments", status_code=201)
async def start_experiment(
    caller: Runner, name: str, body: NewExperiment | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs the dataset's draft as it is now. Refused while items do not fit."""
    return await reading.view(caller, await starting.start_eval(caller, name, body or NewExperiment(), key))


@router.post("/evals/{name}/estimate")
async def estimate_experiment(caller: Runner, name: str, body: NewExperiment | None = None) -> Estimate:
    """What an experiment with these options would cost, from the last one on its version. Starts nothing."""
    return await estimating.estimate(caller, name, body or NewExperiment())


@router.get("/evals/{name}/experiments")
async def list_experiments_of_eval(caller: Reader, name: str, paging: Paged) -> Page[ExperimentView]:
    return await reading.list_experiments(caller, paging, of_eval=name)


@router.get("/experiments")
async def list_experiments(
    caller: Reader, paging: Paged, agent: str | None = None, kind: str | None = None, branch: str | None = None
) -> Page[ExperimentView]:
    return await reading.list_experiments(caller, paging, agent=agent, kind=kind, branch=branch)


@router.get("/experiments/{experiment}")
async def get_experiment(
    caller: Reader, experiment: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> ExperimentView:
    """With `wait`, answers as soon as the experiment ends, or after that many seconds."""
    return await reading.view(caller, await reading.wait_for(caller, experiment, wait))


@router.get("/experiments/{experiment}/runs")
async def list_runs(
    caller: Reader,
    experiment: str,
    paging: Paged,
    outcome: Outcome | None = None,
    item: QueryId = None,
    score: Annotated[str | None, Query(description="The score that `result` or `change` is about.")] = None,
    result: Annotated[Result | None, Query(description="By default, with a `score` and no `change`: failed.")] = None,
    change: Annotated[Change | None, Query(description="Since the baseline.")] = None,
    baseline: With = None,
    flaky: bool = False,
) -> Page[RunView]:
    """The finished runs, in the dataset's order."""
    found = await reading.find_experiment(caller, experiment, will_seal=True)
    wanted = searching.Search(outcome, item, score, result, change, baseline, flaky)
    return await searching.find_runs(caller, found, paging, wanted)


@router.get("/experiments/{experiment}/export", response_class=StreamingResponse)
async def export_results(caller: Reader, experiment: str) -> StreamingResponse:
    """CSV, a row for each finished run. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    found = await reading.find_experiment(caller, experiment)
    saved_as = {"Content-Disposition": f'attachment; filename="{found.id}.csv"'}
    return StreamingResponse(await exporting.as_csv(caller, found), media_type="text/csv", headers=saved_as)


@router.post("/experiments/{experiment}/rescore", status_code=201)
async def rescore(
    caller: Runner, experiment: str, body: Rescoring | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """A new experiment from the stored outputs. The agent is not called, and only changed evaluators run."""
    return await reading.view(caller, await deriving.rescore(caller, experiment, body or Rescoring(), key))


@router.post("/experiments/{experiment}/retry", status_code=201)
async def retry(
    caller: Runner, experiment: str, body: Retrying | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """A new experiment that redoes the runs that never started, or that Shipworthy or the judge spoiled."""
    return await reading.view(caller, await deriving.retry(caller, experiment, body or Retrying(), key))


@router.post("/experiments/{experiment}/candidate", status_code=201)
async def make_candidate(caller: Admin, experiment: str) -> VersionView:
    """Saves this experiment's override as a version of the code that it ran on. Nothing goes live."""
    return await releases.make_candidate(caller, await reading.find_experiment(caller, experiment))


@router.post("/experiments/{experiment}/cancel")
async def cancel_experiment(caller: Runner, experiment: str) -> ExperimentView:
    """Finished runs are kept and the others become errors. An experiment that has ended stays as it is."""
    await closing.cancel_for(caller, await reading.find_experiment(caller, experiment, will_seal=True))
    return await reading.view(caller, await reading.find_experiment(caller, experiment, will_seal=True))
