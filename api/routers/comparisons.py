"""Comparisons, the matrix, and rates by a metadata key."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader
from api.exact import make_router
from api.params import Paged, With
from models.shapes.base import Page
from models.shapes.baselines import SavedBaseline
from models.shapes.comparisons import Change, Comparison, Matrix, PairedItem, Regression, Slices
from models.shapes.experiments import ExperimentView
from services.experiments import comparing, gates, matrix, reading, saved_baselines, searching, slices

router = make_router("Comparisons")


@router.get("/experiments/{experiment}/compare")
async def compare(caller: Reader, experiment: str, baseline: With = None) -> Comparison:
    """Better, worse or undecided, overall and by score. Answers 404 when there is no baseline."""
    return await comparing.compare(caller, await reading.find_experiment(caller, experiment), baseline)


@router.get("/experiments/{experiment}/compare/items")
async def compare_items(
    caller: Reader,
    experiment: str,
    paging: Paged,
    baseline: With = None,
    change: Change | None = None,
    score: Annotated[str | None, Query(description="The score that `change` is about; by default the outcome.")] = None,
) -> Page[PairedItem]:
    """Both experiments' runs side by side, item by item."""
    search = searching.Search(score=score, change=change, baseline_id=baseline)
    return await searching.side_by_side(caller, await reading.find_experiment(caller, experiment), paging, search)


@router.get("/experiments/{experiment}/as-baseline")
async def as_baseline(caller: Reader, experiment: str) -> SavedBaseline:
    """All that another server needs in order to compare with this experiment. It holds no item's content."""
    found = await reading.find_ended(caller, experiment, "eval")
    return await saved_baselines.save(caller.db, found, await comparing.side_of(caller.db, found))


@router.get("/experiments/{experiment}/regression")
async def get_regression(caller: Reader, experiment: str) -> Regression:
    """The comparison with the baseline, and the ids of the items that broke."""
    return await gates.regression_of(caller.db, await reading.find_ended(caller, experiment, "eval"))


@router.post("/experiments/{experiment}/accept")
async def accept_experiment(caller: Member, experiment: str) -> ExperimentView:
    """Lets it be a baseline although it is, or may be, worse than its own. Its gate stays as it is."""
    found = await reading.find_ended(caller, experiment, "eval")
    await gates.accept(caller, found)
    return await reading.view(caller, found)


@router.get("/experiments/{experiment}/slices")
async def slice_experiment(caller: Reader, experiment: str, by: Annotated[str, Query(max_length=500)]) -> Slices:
    """Rates for each value of a metadata key, such as `topic` or `customer.plan`."""
    return await slices.slices_of(caller.db, await reading.find_of_kind(caller, experiment, "eval"), by)


@router.get("/evals/{name}/matrix")
async def get_matrix(caller: Reader, name: str) -> Matrix:
    return await matrix.matrix_of(caller, name)
