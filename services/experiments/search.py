"""Finding an experiment's runs by their text, their scores and what changed, and setting them beside the baseline's."""

import asyncio
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from math import isnan
from typing import Any

from sqlalchemy import ARRAY, ColumnElement, Integer, cast, func, literal, select
from sqlmodel import col

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.comparisons import Change, PairedItem, Result, Sort
from models.schemas.experiments import ChosenRuns, RunView, ScoreSummary
from models.tables.experiments import Experiment, Run
from scoring import means
from scoring.aggregate import ResultCode, is_flaky, read_item_result, result_code
from scoring.metrics import Classifier
from scoring.search import Query
from services.core.caller import Caller
from services.core.database import Session, int_array, sql
from services.core.errors import Invalid
from services.core.sizes import bytes_in, first_part, parts
from services.datasets.items import SEARCHED_AT_ONCE, may_hold
from services.experiments import comparisons, experiment_items, failures, measures, redaction
from services.experiments.experiment_items import ITEM_CONTENT, ItemIndex
from services.experiments.pairs import Pairs
from services.experiments.results import RUNS_OF_ITEM, RunFilter, list_runs, sizes_of_items
from services.experiments.summaries import summary_of

Place = tuple[int, int]
"""Of an item: the `start` that leads to it, and where it is in the index."""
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

    @classmethod
    def of(cls, only: ChosenRuns) -> "Search":
        shared = only.model_dump(exclude={"q", "metadata", "item", "baseline"})
        metadata = tuple(only.metadata or ())
        return cls(**shared, text=only.q, metadata=metadata, item_id=only.item, baseline_id=only.baseline)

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

    def places(self, start: int) -> Iterator[Place]:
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


_SEARCHED = ("item.key", "item.input", "item.expected", "item.meta", "run.output", "run.error")
_OF_ITEMS = f"""
    FROM experiment_items ei, {ITEM_CONTENT}, {RUNS_OF_ITEM}
    WHERE ei.experiment_id = :id AND ei.position = ANY(CAST(:positions AS int[]))
"""
# Runs up to this size come with the first look at many items. Larger ones are left for later, and read a few at a time.
_SMALL_RUN = 2000
_FIRST_LOOK = f"""
    SELECT seq, size, CASE WHEN size <= {_SMALL_RUN} THEN content END FROM (
        SELECT run.seq, {bytes_in(*_SEARCHED)} AS size, ARRAY[{", ".join(_SEARCHED)}] AS content {_OF_ITEMS}
            AND CASE WHEN {bytes_in(*_SEARCHED)} <= {_SMALL_RUN} THEN {may_hold(*_SEARCHED)} ELSE true END
    ) found
"""
_CONTENT = f"SELECT run.seq, ARRAY[{', '.join(_SEARCHED)}] {_OF_ITEMS} AND {may_hold(*_SEARCHED)}"


async def _with_text(
    db: Session, experiment: Experiment, query: Query, positions: list[int]
) -> AsyncIterator[tuple[list[int], set[int], int]]:
    """Goes through these items in order. Gives a few positions, runs that match, and the bytes read for these."""

    def matching(rows: Iterable[Sequence[Any]]) -> dict[int, int]:
        return {seq: sum(len(text or "") for text in texts) for seq, texts in rows if _has_text(query, texts)}

    place = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats, "clue": query.clue}
    rows = (await sql(db, _FIRST_LOOK, **place, positions=int_array(positions))).all()
    small = await asyncio.to_thread(matching, ((seq, texts) for seq, _, texts in rows if texts))
    unread: Counter[int] = Counter()
    for seq, size, texts in rows:
        unread[seq // experiment.repeats] += 0 if texts else size
    for part in parts((position, unread.get(position, 0)) for position in positions):
        wanted = [position for position in part if unread.get(position)]
        read = (await sql(db, _CONTENT, **place, positions=int_array(wanted))).all() if wanted else []
        large = await asyncio.to_thread(matching, read)
        yield part, small.keys() | large.keys(), sum(large.values())


def _has_text(query: Query, texts: Sequence[str | None]) -> bool:
    key, given, expected, metadata, output, error = map(jsontext.stored, texts)
    return query.matches([key, given, expected, output, error], metadata)


class _Matches:
    """The runs that a search wants, by the places of their items."""

    def __init__(
        self, db: Session, experiment: Experiment, finder: _Finder, search: Search, tests: list[Callable[[int], bool]]
    ) -> None:
        self.index, self._finder, self._tests = finder.index, finder, tests
        self._db, self._experiment, self._query = db, experiment, Query(search.text, search.metadata)
        self.codes_of = cache(lambda code: search.codes_in(finder.index.item_results[code]))
        # Of the runs that `take` has read, those that have the text.
        self._with_text: set[int] = set()

    @classmethod
    async def of(cls, caller: Caller, experiment: Experiment, search: Search) -> "_Matches":
        await redaction.refuse_if_held_out(caller, experiment)
        finder, tests = await _Finder.of(caller, experiment, search), [await _labelled(caller, experiment, search)]
        if search.group is not None:
            tests.append(set(await failures.runs_in(caller.db, experiment, search.group)).__contains__)
        return cls(caller.db, experiment, finder, search, tests)

    def has(self, at: int, repeat: int) -> bool:
        """Whether that run of a taken item is wanted, but for its result code. Repeats count from 0 here."""
        seq = self.index.positions[at] * self._experiment.repeats + repeat
        return (not self._query or seq in self._with_text) and all(test(seq) for test in self._tests)

    def _has_any(self, at: int) -> bool:
        return any(self.has(at, repeat) for repeat in range(self._experiment.repeats))

    async def take(self, start: int, count: int, most_bytes: int | None = None) -> tuple[list[Place], bool]:
        """Up to `count` of the wanted items from `start` on, and whether there may be more.

        A search for text reads no further than it must, and stops once its matches come to `most_bytes`.
        """
        places = (each for each in self._finder.places(start) if self.codes_of(self.index.codes[each[1]]))
        if not self._query:
            found = list(islice((each for each in places if self._has_any(each[1])), count))
            return found, len(found) == count
        found, total, at_once = [], 0, min(count, SEARCHED_AT_ONCE)
        while batch := {self.index.positions[each[1]]: each for each in islice(places, at_once)}:
            async for positions, matching, size in _with_text(self._db, self._experiment, self._query, list(batch)):
                self._with_text |= matching
                hits = {seq // self._experiment.repeats for seq in matching}
                found += (batch[each] for each in positions if each in hits and self._has_any(batch[each][1]))
                total += size
                if len(found) >= count or (found and most_bytes and total >= most_bytes):
                    return found[:count], True
            at_once = min(4 * at_once, SEARCHED_AT_ONCE)
        return found, False


async def find_items(caller: Caller, experiment: Experiment, search: Search) -> list[int]:
    """The ids of the items that have a run which the search wants."""
    matches = await _Matches.of(caller, experiment, search)
    return [matches.index.ids[at] for _, at in (await matches.take(0, experiment.items))[0]]


async def conditions_on_runs(caller: Caller, experiment: Experiment, search: Search) -> list[ColumnElement[bool]]:
    """On the experiment's rows of `runs`: the search wants it."""
    matches = await _Matches.of(caller, experiment, search)
    index, repeats = matches.index, experiment.repeats
    places = [at for _, at in (await matches.take(0, experiment.items))[0]]
    codes = {code for at in places for code in matches.codes_of(index.codes[at])}
    seqs = (index.positions[at] * repeats + each for at in places for each in range(repeats) if matches.has(at, each))
    wanted = select(func.unnest(cast(literal(int_array(seqs)), ARRAY(Integer))))
    return [col(Run.seq).in_(wanted), col(Run.result_code) == func.any(list(codes))]


async def find_runs(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[RunView]:
    if replace(search, outcome=None, item_id=None, baseline_id=None) == Search():
        return await list_runs(caller, experiment, paging, RunFilter(search.outcome, search.item_id))
    matches = await _Matches.of(caller, experiment, search)
    index, repeats, codes_of = matches.index, experiment.repeats, matches.codes_of
    start, first_repeat = divmod(paging.cursor or 0, repeats)
    # Each item gives a run or more, but for the first, whose runs the page before may have shown.
    taken, has_more = await matches.take(start, paging.limit + 2, paging.most_bytes)
    sizes = await sizes_of_items(caller.db, experiment, [index.ids[at] for _, at in taken])
    found = first_part(((each, sizes.get(index.ids[each[1]], 0)) for each in taken), paging.most_bytes)
    codes = sorted({each for _, at in found for each in codes_of(index.codes[at])})
    by_item = await _runs_by_item(caller, experiment, [index.ids[at] for _, at in found], codes)
    runs = [
        (lead * repeats + run.repeat - 1, run)
        for lead, at in found
        for run in by_item[index.ids[at]]
        if matches.has(at, run.repeat - 1) and (lead, run.repeat - 1) >= (start, first_repeat)
    ]
    following = runs[paging.limit][0] if len(runs) > paging.limit else None
    if following is None and (has_more or len(found) < len(taken)):
        following = (found[-1][0] + 1) * repeats
    return Page(items=[run for _, run in runs[: paging.limit]], next=None if following is None else str(following))


async def side_by_side(caller: Caller, experiment: Experiment, paging: Paging, search: Search) -> Page[PairedItem]:
    """The experiment's items, each with the runs of both sides."""
    finder = await _Finder.of(caller, experiment, search, paired=True)
    found, pairs = list(islice(finder.places(paging.cursor or 0), paging.limit + 1)), finder.pairs
    assert pairs is not None
    ids = {at: pairs.index.ids[at] for _, at in found[: paging.limit]}
    # A baseline from a saved report has no id here, and no runs to show.
    places = {at: pairs.places[at] for at in ids} if pairs.base.id else {}
    base_ids = {at: pairs.base_index.ids[place] for at, place in places.items() if place is not None}
    sizes = await sizes_of_items(caller.db, experiment, list(ids.values()))
    base_sizes = await sizes_of_items(caller.db, pairs.base, list(base_ids.values())) if base_ids else {}
    both = ((at, sizes.get(ids[at], 0) + base_sizes.get(base_ids.get(at, 0), 0)) for at in ids)
    shown = first_part(both, paging.most_bytes)
    new_runs = await _runs_by_item(caller, experiment, [ids[at] for at in shown])
    base_runs = await _runs_by_item(caller, pairs.base, [base_ids[at] for at in shown if at in base_ids])
    paired = [
        PairedItem(
            item_id=ids[at],
            change=finder.change(at),
            runs=new_runs[ids[at]],
            baseline_runs=base_runs[base_ids[at]] if at in base_ids else [],
        )
        for at in shown
    ]
    return Page(items=paired, next=str(found[len(shown)][0]) if len(found) > len(shown) else None)


async def _runs_by_item(
    caller: Caller, experiment: Experiment, ids: list[int], codes: list[str] | None = None
) -> dict[int, list[RunView]]:
    by_item: dict[int, list[RunView]] = defaultdict(list)
    if ids:
        paging = Paging(len(ids) * experiment.repeats)
        for run in (await list_runs(caller, experiment, paging, RunFilter(item_ids=ids, codes=codes))).items:
            by_item[run.item_id].append(run)
    return by_item
