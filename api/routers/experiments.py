"""Experiments, their runs and comparisons, and turning their outputs into expected answers."""

from typing import Annotated

from fastapi import Query
from fastapi.responses import StreamingResponse

from api.auth import Admin, Member, Reader, Runner
from api.routes import IdempotencyKey, Paged, QueryId, Searched, With, WithMetadata, make_router
from models.enums import Outcome
from models.schemas.agents import VersionView
from models.schemas.base import Page
from models.schemas.comparisons import (
    Change,
    Comparison,
    ItemKeys,
    Matrix,
    PairedItem,
    Regression,
    Result,
    SavedBaseline,
    Slices,
    Sort,
)
from models.schemas.experiments import (
    Again,
    Estimate,
    ExperimentView,
    NewExperiment,
    NewFill,
    ProposedAnswer,
    Rescoring,
    Retrying,
    RunView,
    SavedOutputs,
    SaveOutputs,
)
from models.schemas.reports import ExperimentReport
from services.experiments import (
    baselines,
    comparisons,
    estimates,
    expected_answers,
    gates,
    lifecycle,
    matrix,
    reruns,
    summaries,
    views,
)
from services.experiments.export import as_csv
from services.experiments.search import Search, find_runs, side_by_side
from services.releases import deployments

router = make_router("Experiments")
Sorted = Annotated[Sort | None, Query(description="By the number of `score`, or its change. A minus: highest first.")]


@router.post("/evals/{name}/experiments", status_code=201)
async def start_experiment(
    caller: Runner, name: str, body: NewExperiment | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """Runs the dataset's draft as it is now. Refused while items do not fit."""
    return await views.view_of(caller, await lifecycle.start_eval(caller, name, body or NewExperiment(), key))


@router.post("/evals/{name}/estimate")
async def estimate_experiment(caller: Runner, name: str, body: NewExperiment | None = None) -> Estimate:
    """What an experiment with these options would cost, from the last one on its version. Starts nothing."""
    return await estimates.estimate(caller, name, body or NewExperiment())


@router.get("/evals/{name}/experiments")
async def list_experiments_of_eval(caller: Reader, name: str, paging: Paged) -> Page[ExperimentView]:
    return await views.list_experiments(caller, paging, of_eval=name)


@router.get("/experiments")
async def list_experiments(
    caller: Reader, paging: Paged, agent: str | None = None, kind: str | None = None, branch: str | None = None
) -> Page[ExperimentView]:
    return await views.list_experiments(caller, paging, agent=agent, kind=kind, branch=branch)


@router.get("/experiments/{experiment}")
async def get_experiment(
    caller: Reader, experiment: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> ExperimentView:
    """With `wait`, answers as soon as the experiment ends, or after that many seconds."""
    return await views.view_of(caller, await views.wait_for(caller, experiment, wait))


@router.get("/experiments/{experiment}/runs")
async def list_runs(
    caller: Reader,
    experiment: str,
    paging: Paged,
    metadata: WithMetadata,
    q: Searched = None,
    group: Annotated[str | None, Query(description="The id of a group of its failures, or `all`.")] = None,
    outcome: Outcome | None = None,
    item: QueryId = None,
    score: Annotated[str | None, Query(description="The score that `result` or `change` is about.")] = None,
    result: Annotated[Result | None, Query(description="By default, with a `score` and no `change`: failed.")] = None,
    change: Annotated[Change | None, Query(description="Since the baseline.")] = None,
    baseline: With = None,
    flaky: bool = False,
    sort: Sorted = None,
    label: Annotated[str | None, Query(description="Only runs that got this label for `score`.")] = None,
    expected: Annotated[str | None, Query(description="With a classification `score`: only this true class.")] = None,
) -> Page[RunView]:
    """The finished runs, by default in the dataset's order. `q` searches their items, outputs and errors."""
    found = await views.find_experiment(caller, experiment, will_redact=True)
    wanted = Search(
        outcome, item, score, result, change, baseline, flaky, sort, label, expected, q, tuple(metadata), group
    )
    return await find_runs(caller, found, paging, wanted)


@router.get("/experiments/{experiment}/export", response_class=StreamingResponse)
async def export_results(caller: Reader, experiment: str) -> StreamingResponse:
    """CSV, a row for each finished run. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    found = await views.find_experiment(caller, experiment)
    saved_as = {"Content-Disposition": f'attachment; filename="{found.id}.csv"'}
    return StreamingResponse(await as_csv(caller, found), media_type="text/csv", headers=saved_as)


@router.post("/experiments/{experiment}/rescore", status_code=201)
async def rescore(
    caller: Runner, experiment: str, body: Rescoring | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """A new experiment from the stored outputs. The agent is not called, and only changed evaluators run."""
    return await views.view_of(caller, await reruns.rescore(caller, experiment, body or Rescoring(), key))


@router.post("/experiments/{experiment}/retry", status_code=201)
async def retry(
    caller: Runner, experiment: str, body: Retrying | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """A new experiment that redoes the runs that never started, or that Shipworthy or the judge spoiled."""
    return await views.view_of(caller, await reruns.retry(caller, experiment, body or Retrying(), key))


@router.post("/experiments/{experiment}/again", status_code=201)
async def run_again(
    caller: Runner, experiment: str, body: Again | None = None, key: IdempotencyKey = None
) -> ExperimentView:
    """A new experiment on some of its items: by default, those that fell short. It is never a baseline."""
    return await views.view_of(caller, await reruns.again(caller, experiment, body or Again(), key))


@router.post("/experiments/{experiment}/candidate", status_code=201)
async def make_candidate(caller: Admin, experiment: str) -> VersionView:
    """Saves this experiment's override as a version of the code that it ran on. Nothing goes live."""
    return await deployments.make_candidate(caller, await views.find_experiment(caller, experiment))


@router.post("/experiments/{experiment}/cancel")
async def cancel_experiment(caller: Runner, experiment: str) -> ExperimentView:
    """Finished runs are kept and the others become errors. An experiment that has ended stays as it is."""
    await lifecycle.cancel_for(caller, await views.find_experiment(caller, experiment, will_redact=True))
    return await views.view_of(caller, await views.find_experiment(caller, experiment, will_redact=True))


comparisons_router = make_router("Comparisons")


@comparisons_router.get("/experiments/{experiment}/compare")
async def compare(caller: Reader, experiment: str, baseline: With = None) -> Comparison:
    """Better, worse or undecided, overall and by score. Answers 404 when there is no baseline."""
    return await comparisons.compare(caller, await views.find_experiment(caller, experiment), baseline)


@comparisons_router.get("/experiments/{experiment}/report")
async def get_report(caller: Reader, experiment: str, baseline: With = None) -> ExperimentReport:
    """The verdict and the figures in words, as the command line, the Markdown report and the pages show them."""
    return await comparisons.report(caller, experiment, baseline)


@comparisons_router.get("/experiments/{experiment}/compare/items")
async def compare_items(
    caller: Reader,
    experiment: str,
    paging: Paged,
    baseline: With = None,
    change: Change | None = None,
    score: Annotated[str | None, Query(description="The score that `change` is about; by default the outcome.")] = None,
    sort: Sorted = None,
) -> Page[PairedItem]:
    """Both experiments' runs side by side, item by item."""
    search = Search(score=score, change=change, baseline_id=baseline, sort=sort)
    return await side_by_side(caller, await views.find_experiment(caller, experiment), paging, search)


@comparisons_router.get("/experiments/{experiment}/as-baseline")
async def as_baseline(caller: Reader, experiment: str) -> SavedBaseline:
    """All that another server needs in order to compare with this experiment. It holds no item's content."""
    found = await views.find_ended(caller, experiment, "eval")
    return await baselines.as_saved(caller.db, found, await comparisons.side_of(caller.db, found))


@comparisons_router.get("/experiments/{experiment}/item-keys")
async def item_keys(caller: Reader, experiment: str) -> ItemKeys:
    """Which items it ran, and which of them must pass, as a saved baseline names them."""
    return await baselines.item_keys(caller.db, await views.find_ended(caller, experiment, "eval"))


@comparisons_router.get("/experiments/{experiment}/regression")
async def get_regression(caller: Reader, experiment: str) -> Regression:
    """The comparison with the baseline, and the ids of the items that broke."""
    return await gates.regression_of(caller.db, await views.find_ended(caller, experiment, "eval"))


@comparisons_router.post("/experiments/{experiment}/accept")
async def accept_experiment(caller: Member, experiment: str) -> ExperimentView:
    """Lets it be a baseline although it is, or may be, worse than its own. Its gate stays as it is."""
    found = await views.find_ended(caller, experiment, "eval")
    await gates.accept(caller, found)
    return await views.view_of(caller, found)


@comparisons_router.get("/experiments/{experiment}/slices")
async def slice_experiment(caller: Reader, experiment: str, by: Annotated[str, Query(max_length=500)]) -> Slices:
    """Rates for each value of a metadata key, such as `topic` or `customer.plan`."""
    return await summaries.slices_of(caller.db, await views.find_of_kind(caller, experiment, "eval"), by)


@comparisons_router.get("/evals/{name}/matrix")
async def get_matrix(caller: Reader, name: str) -> Matrix:
    return await matrix.matrix_of(caller, name)


answers_router = make_router("Labelling")


@answers_router.post("/agents/{agent}/fills", status_code=201)
async def fill_empty_answers(caller: Member, agent: str, body: NewFill, key: IdempotencyKey = None) -> ExperimentView:
    """Runs the agent on the rows that have no expected answer. Nothing is saved: read the experiment's `/answers`."""
    return await views.view_of(caller, await expected_answers.start_fill(caller, agent, body, key))


@answers_router.get("/experiments/{experiment}/answers")
async def list_answers(caller: Reader, experiment: str, paging: Paged) -> Page[ProposedAnswer]:
    """What saving the outputs would make each item's expected answer."""
    found = await views.find_of_kind(caller, experiment, "eval", "fill")
    return await expected_answers.list_answers(caller.db, found, paging)


@answers_router.post("/experiments/{experiment}/save-outputs")
async def save_outputs(caller: Member, experiment: str, body: SaveOutputs | None = None) -> SavedOutputs:
    """To a dataset's draft, all or nothing. An expected answer that is there already stays, unless `overwrite`."""
    found = await views.find_ended(caller, experiment, "eval", "fill")
    return await expected_answers.save_outputs(caller, found, body or SaveOutputs())
