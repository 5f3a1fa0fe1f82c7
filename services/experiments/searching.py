"""Finding an experiment's runs by score, change or flakiness, and showing them beside the baseline's."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice

from models.shapes.base import Page, Paging
from models.shapes.comparisons import Change, PairedItem, Result
from models.shapes.experiments import RunView
from models.tables.experiments import Experiment
from scoring.rollups import Mark, is_flaky, mark, read_rollup
from services.caller import Caller
from services.errors import Invalid
from services.experiments import comparing, indexes, pairing, runs, sealing
from services.experiments.indexes import ItemIndex
from services.experiments.runs import RunFilter
from services.experiments.summary import summary_of

_PASSED = {"passed": True, "failed": False, "no_score": None}


@dataclass(frozen=True)
class Search:
    outcome: str | None = None
    item_id: int | None = None
    score: str | None = None
    result: Result | None = None
    change: Change | None = None
    baseline_id: str | None = None
    flaky: bool = False

    def takes(self, run: Mark) -> bool:
        if self.outcome not in (None, run.outcome):
            return False
        if self.score is None or (self.change and not self.result):
            return True
        return run.scores.get(self.score) is _PASSED[self.result or "failed"]

    def marks_in(self, rollup: str) -> list[str]:
        """Those of an item's runs that are wanted."""
        marks = read_rollup(rollup)
        return [] if self.flaky and not is_flaky(marks) else [mark(*run) for run in marks if self.takes(run)]


async def _check_score(caller: Caller, experiment: Experiment, score: str | None) -> None:
    if score is None:
        return
    known = (await summary_of(caller.db, experiment)).scores
    if score not in known:
        raise Invalid(f"There is no such score; there are: {', '.join(known) or 'none'}.", "score")


def _places(index: ItemIndex, first_id: int, wanted: Callable[[int], object]) -> Iterator[int]:
    return filter(wanted, range(bisect_left(index.ids, first_id), len(index.ids)))


async def find_runs(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[RunView]:
    if search.result and search.score is None:
        raise Invalid("Name the `score` whose result this is.", "result")
    if not (search.score is not None or search.change or search.flaky):
        return await runs.list_runs(caller, experiment, paging, RunFilter(search.outcome, search.item_id))
    await sealing.refuse_if_sealed(caller, experiment)
    await _check_score(caller, experiment, search.score)
    pairs = await _pairs(caller, experiment, search.baseline_id) if search.change else None
    index = pairs.index if pairs else await indexes.index_of(caller.db, experiment)
    marks_of = cache(lambda code: search.marks_in(index.rollups[code]))
    places = _places(index, (paging.cursor or 0) // experiment.repeats, lambda at: marks_of(index.codes[at]))
    if search.item_id is not None:
        places = (at for at in places if index.ids[at] == search.item_id)
    if pairs:
        places = (at for at in places if pairs.change(at, search.score) == search.change)
    # Each item gives a run or more, but for the first, whose runs the page before may have shown.
    found = list(islice(places, paging.limit + 2))
    marks = sorted({each for at in found for each in marks_of(index.codes[at])})
    only = RunFilter(item_ids=[index.ids[at] for at in found], marks=marks)
    return await runs.list_runs(caller, experiment, paging, only)


async def _pairs(caller: Caller, experiment: Experiment, other_id: str | None) -> pairing.Pairs:
    return await (await comparing.other_side(caller, experiment, other_id)).pair_with(caller.db, experiment)


async def side_by_side(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[PairedItem]:
    """The experiment's items in the dataset's order, each with the runs of both sides."""
    await _check_score(caller, experiment, search.score)
    pairs = await _pairs(caller, experiment, search.baseline_id)
    places = _places(
        pairs.index, paging.cursor or 0, lambda at: not search.change or pairs.change(at, search.score) == search.change
    )
    found = list(islice(places, paging.limit + 1))
    shown, ids = found[: paging.limit], pairs.index.ids
    base_ids = {at: pairs.base_index.ids[place] for at in shown if (place := pairs.places[at]) is not None}
    new_runs = await _runs_by_item(caller, experiment, [ids[at] for at in shown])
    # A baseline from a saved report has no id here, and no runs to show.
    base_runs = await _runs_by_item(caller, pairs.base, list(base_ids.values())) if pairs.base.id else {}
    paired = [
        PairedItem(
            item_id=ids[at],
            change=pairs.change(at, search.score),
            runs=new_runs[ids[at]],
            baseline_runs=base_runs.get(base_ids[at], []) if at in base_ids else [],
        )
        for at in shown
    ]
    return Page(items=paired, next=str(ids[found[-1]]) if len(found) > paging.limit else None)


async def _runs_by_item(caller: Caller, experiment: Experiment, ids: list[int]) -> dict[int, list[RunView]]:
    page = await runs.list_runs(caller, experiment, Paging(len(ids) * experiment.repeats), RunFilter(item_ids=ids))
    by_item: dict[int, list[RunView]] = defaultdict(list)
    for run in page.items:
        by_item[run.item_id].append(run)
    return by_item
