"""Finding an experiment's runs by their text, their scores and what changed, and setting them beside the baseline's."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from math import isnan
from typing import Any

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.comparisons import Change, PairedItem, Result, Sort
from models.schemas.experiments import RunView, ScoreSummary
from models.tables.experiments import Experiment
from scoring import means
from scoring.aggregate import ResultCode, is_flaky, read_item_result, result_code
from scoring.metrics import Classifier
from scoring.search import Query
from services.core.caller import Caller
from services.core.database import Session, sql
from services.core.errors import Invalid
from services.datasets.items import SEARCHED_AT_ONCE, StoredItem, may_hold
from services.experiments import comparisons, experiment_items, failures, measures, redaction
from services.experiments.experiment_items import ITEM_CONTENT, ItemIndex
from services.experiments.pairs import Pairs
from services.experiments.results import RunFilter, list_runs
from services.experiments.summaries import summary_of

_RESULTS = {True: "passed", False: "failed", None: "no_score"}


@dataclass(frozen=True)
class Search:
    outcome: str | None = None
    item_id: int | None = None
    score: str | None = None
    result: Result | None = None
    change: Change | None = None
    baseline_id: str | None = None
    flaky: bool = False
    sort: Sort | None = None
    label: str | None = None
    # With a classification score: the class that the item belongs to.
    expected: str | None = None
    # See `scoring.search`.
    text: str | None = None
    metadata: tuple[str, ...] = ()
    # One of its groups of failures.
    group: str | None = None

    @property
    def reads_measures(self) -> bool:
        return (self.sort, self.label, self.expected) != (None, None, None)

    def takes(self, run: ResultCode) -> bool:
        if self.outcome not in (None, run.outcome):
            return False
        if self.score is None or ((self.change or self.reads_measures) and not self.result):
            return True
        result = "scored" if self.score in run.measured else _RESULTS[run.scores.get(self.score)]
        return result == (self.result or "failed")

    def codes_in(self, item_result: str) -> list[str]:
        """The result codes of those of an item's runs that the search wants."""
        codes = read_item_result(item_result)
        return [] if self.flaky and not is_flaky(codes) else [result_code(*run) for run in codes if self.takes(run)]


async def _summary_of_score(caller: Caller, experiment: Experiment, search: Search) -> ScoreSummary | None:
    if search.score is None:
        for name in ("result", "sort", "label", "expected"):
            if getattr(search, name) is not None:
                raise Invalid(f"Name the `score` that this {'sorts by' if name == 'sort' else 'is about'}.", name)
        return None
    known = (await summary_of(caller.db, experiment)).scores
    if search.score not in known:
        raise Invalid(f"There is no such score; there are: {', '.join(known) or 'none'}.", "score")
    if search.sort and known[search.score].range is None:
        raise Invalid("This score has no numbers to sort by.", "sort")
    return known[search.score]


class _Finder:
    """Goes through an experiment's items by their places in its index."""

    def __init__(self, index: ItemIndex, pairs: Pairs | None, search: Search) -> None:
        self.index, self.pairs, self._search = index, pairs, search
        # For a score that only has numbers: each item's gain over the baseline.
        self._gains: list[float] | None = None
        self._order: Sequence[int] | None = None

    @classmethod
    async def of(cls, caller: Caller, experiment: Experiment, search: Search, *, paired: bool = False) -> "_Finder":
        db, score, pairs = caller.db, await _summary_of_score(caller, experiment, search), None
        by_change = "change" in (search.sort or "")
        if paired or search.change or by_change:
            pairs = await (await comparisons.other_side(caller, experiment, search.baseline_id)).pair_with(
                db, experiment
            )
        finder, keys = (
            cls(pairs.index if pairs else await experiment_items.index_of(db, experiment), pairs, search),
            None,
        )
        if pairs and search.score and score and score.range and (by_change or score.rate is None):
            keys, axis = await pairs.changes_in(db, search.score)
            finder._gains = [change / axis.unit for change in keys] if score.rate is None else None
        if search.score and search.sort and not by_change:
            numbers = await measures.measures_of(db, experiment)
            values = means.Numbers.of(numbers, search.score).counted(means.axis_of(search.score, numbers))
            keys = [values[position] for position in finder.index.positions]
        if search.sort and keys is not None:
            finder._order = _sorted(keys, descending=search.sort.startswith("-"))
        return finder

    def change(self, at: int) -> Change | None:
        if self._gains is None:
            return self.pairs.change(at, self._search.score) if self.pairs else None
        gain = self._gains[at]
        return None if isnan(gain) else "same" if abs(gain) <= means.DUST else "fixed" if gain > 0 else "broken"

    def places(self, start: int) -> Iterator[tuple[int, int]]:
        """Of the wanted items from `start` on: the `start` that leads to each, and its place.

        That is an item's id in the dataset's order, and otherwise a count of items.
        """
        ids, search = self.index.ids, self._search
        if self._order is None:
            found = ((ids[at], at) for at in range(bisect_left(ids, start), len(ids)))
        else:
            found = ((rank, self._order[rank]) for rank in range(start, len(ids)))
        found = (each for each in found if search.item_id in (None, ids[each[1]]))
        return (each for each in found if not search.change or self.change(each[1]) == search.change)


def _sorted(keys: Sequence[float], *, descending: bool) -> list[int]:
    """The places of the keys in their order. Those without a value come last."""
    given = sorted((at for at, key in enumerate(keys) if not isnan(key)), key=keys.__getitem__, reverse=descending)
    return given + [at for at, key in enumerate(keys) if isnan(key)]


async def _labelled(caller: Caller, experiment: Experiment, search: Search) -> Callable[[int], bool]:
    """Whether the run with a `seq` has the label and the class that the search wants."""
    if search.score is None or (search.label is None and search.expected is None):
        return lambda _: True
    numbers = await measures.measures_of(caller.db, experiment)
    classifier, labels = Classifier(numbers, search.score), numbers.labels.get(search.score)

    def has_both(seq: int) -> bool:
        label = classifier.predicted(seq) if search.score in numbers.classes else labels and labels[seq]
        return search.label in (None, label) and search.expected in (None, classifier.truth(seq // numbers.repeats))

    return has_both


_CONTENT = f"""
    SELECT run.seq, run.output, run.error, item.* FROM experiment_items ei, {ITEM_CONTENT}, LATERAL (
        SELECT seq, output, error FROM runs
        WHERE experiment_id = :id AND seq >= ei.position * :repeats AND seq < (ei.position + 1) * :repeats OFFSET 0
    ) run
    WHERE ei.experiment_id = :id AND ei.position >= :first AND ei.position < :first + {SEARCHED_AT_ONCE}
        AND {may_hold("item.key", "item.input", "item.expected", "item.meta", "run.output", "run.error")}
"""


async def _with_text(db: Session, experiment: Experiment, query: Query) -> set[int]:
    """The runs whose item, output or error matches."""

    def matching(rows: Sequence[Any]) -> set[int]:
        return {row.seq for row in rows if StoredItem._make(row[3:]).matches(query, *map(jsontext.stored, row[1:3]))}

    found: set[int] = set()
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
    for first in range(0, experiment.items, SEARCHED_AT_ONCE):
        found |= await asyncio.to_thread(
            matching, (await sql(db, _CONTENT, **place, first=first, clue=query.clue)).all()
        )
    return found


class _Matches:
    """The runs that a search wants, by the places of their items."""

    def __init__(self, finder: _Finder, search: Search, repeats: int, tests: list[Callable[[int], bool]]) -> None:
        self.index, self._finder, self._repeats, self._tests = finder.index, finder, repeats, tests
        self.codes_of = cache(lambda code: search.codes_in(finder.index.item_results[code]))

    @classmethod
    async def of(cls, caller: Caller, experiment: Experiment, search: Search) -> "_Matches":
        await redaction.refuse_if_held_out(caller, experiment)
        finder, tests = await _Finder.of(caller, experiment, search), [await _labelled(caller, experiment, search)]
        if query := Query(search.text, search.metadata):
            tests.append((await _with_text(caller.db, experiment, query)).__contains__)
        if search.group is not None:
            tests.append(set(await failures.runs_in(caller.db, experiment, search.group)).__contains__)
        return cls(finder, search, experiment.repeats, tests)

    def has(self, at: int, repeat: int) -> bool:
        """Whether that run of the item is wanted, but for its result code. Repeats count from 0 here."""
        return all(test(self.index.positions[at] * self._repeats + repeat) for test in self._tests)

    def places(self, start: int) -> Iterator[tuple[int, int]]:
        with_code = (each for each in self._finder.places(start) if self.codes_of(self.index.codes[each[1]]))
        return (each for each in with_code if any(self.has(each[1], repeat) for repeat in range(self._repeats)))


async def find_items(caller: Caller, experiment: Experiment, search: Search) -> list[int]:
    """The ids of the items that have a run which the search wants."""
    matches = await _Matches.of(caller, experiment, search)
    return [matches.index.ids[at] for _, at in matches.places(0)]


async def find_runs(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[RunView]:
    if replace(search, outcome=None, item_id=None, baseline_id=None) == Search():
        return await list_runs(caller, experiment, paging, RunFilter(search.outcome, search.item_id))
    matches = await _Matches.of(caller, experiment, search)
    index, repeats, codes_of = matches.index, experiment.repeats, matches.codes_of
    start, first_repeat = divmod(paging.cursor or 0, repeats)
    places = matches.places(start)
    # Each item gives a run or more, but for the first, whose runs the page before may have shown.
    found = list(islice(places, paging.limit + 2))
    codes = sorted({each for _, at in found for each in codes_of(index.codes[at])})
    by_item = await _runs_by_item(caller, experiment, [index.ids[at] for _, at in found], codes)
    runs = [
        (lead * repeats + run.repeat - 1, run)
        for lead, at in found
        for run in by_item[index.ids[at]]
        if matches.has(at, run.repeat - 1) and (lead, run.repeat - 1) >= (start, first_repeat)
    ]
    following = runs[paging.limit][0] if len(runs) > paging.limit else None
    if following is None and len(found) == paging.limit + 2:
        following = (found[-1][0] + 1) * repeats
    return Page(items=[run for _, run in runs[: paging.limit]], next=None if following is None else str(following))


async def side_by_side(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[PairedItem]:
    """The experiment's items, each with the runs of both sides."""
    finder = await _Finder.of(caller, experiment, search, paired=True)
    found, pairs = list(islice(finder.places(paging.cursor or 0), paging.limit + 1)), finder.pairs
    assert pairs is not None
    shown, ids = [at for _, at in found[: paging.limit]], pairs.index.ids
    base_ids = {at: pairs.base_index.ids[place] for at in shown if (place := pairs.places[at]) is not None}
    new_runs = await _runs_by_item(caller, experiment, [ids[at] for at in shown])
    # A baseline from a saved report has no id here, and no runs to show.
    base_runs = await _runs_by_item(caller, pairs.base, list(base_ids.values())) if pairs.base.id else {}
    paired = [
        PairedItem(
            item_id=ids[at],
            change=finder.change(at),
            runs=new_runs[ids[at]],
            baseline_runs=base_runs.get(base_ids[at], []) if at in base_ids else [],
        )
        for at in shown
    ]
    return Page(items=paired, next=str(found[-1][0]) if len(found) > paging.limit else None)


async def _runs_by_item(
    caller: Caller, experiment: Experiment, ids: list[int], codes: list[str] | None = None
) -> dict[int, list[RunView]]:
    page = await list_runs(
        caller, experiment, Paging(len(ids) * experiment.repeats), RunFilter(item_ids=ids, codes=codes)
    )
    by_item: dict[int, list[RunView]] = defaultdict(list)
    for run in page.items:
        by_item[run.item_id].append(run)
    return by_item
