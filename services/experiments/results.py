"""An experiment's finished runs as people read them: listed, searched, beside the baseline's, and as CSV."""

import codecs
import csv
import io
import json
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from typing import Any

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.comparisons import Change, PairedItem, Result
from models.schemas.experiments import RunError, RunView, ScoreView
from models.tables.experiments import Experiment
from scoring.aggregate import ResultCode, is_flaky, read_rollup, result_code
from scoring.scores import name_scores
from scoring.values import is_number
from services.core.caller import Caller
from services.core.database import int_array, sql, transaction
from services.core.errors import Invalid
from services.experiments import comparisons, experiment_items, redaction
from services.experiments.experiment_items import PINNED_ITEM, ItemIndex
from services.experiments.run_store import read_scores
from services.experiments.summaries import summary_of
from services.runs import tool_calls

_PASSED = {"passed": True, "failed": False, "no_score": None}
CHUNK = 1000
_FIELDS = ("item_id", "repeat", "outcome", "input", "expected", "output", "metadata", "duration", "cost")
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_RESULTS = {True: "passed", False: "failed", None: "no score"}


@dataclass(frozen=True)
class RunFilter:
    outcome: str | None = None
    item_id: int | None = None
    # Only runs of these items, and only those with one of these marks.
    item_ids: Sequence[int] | None = None
    marks: Sequence[str] | None = None


# The filter looks at an item's rollup first, so that a rare outcome costs no read of every run.
_PAGE = f"""
    SELECT pin.item_id, run.*, item.input, item.expected, item.meta
    FROM experiment_items pin,
    LATERAL (
        SELECT * FROM runs
        WHERE experiment_id = :id AND seq >= pin.turn * :repeats AND seq < (pin.turn + 1) * :repeats AND state = 'done'
            AND (CAST(:outcome AS text) IS NULL OR outcome = :outcome)
            AND (CAST(:marks AS text[]) IS NULL OR mark = ANY(CAST(:marks AS text[])))
            AND (pin.item_id > :item OR seq % :repeats >= :repeat)
        ORDER BY seq OFFSET 0
    ) run, {PINNED_ITEM}
    WHERE pin.experiment_id = :id AND pin.item_id > 0 AND pin.item_id BETWEEN :item AND :last_item
        AND strpos(pin.rollup, :in_rollup) > 0 AND pin.item_id <> ALL(CAST(:left_out AS bigint[]))
        AND (CAST(:items AS bigint[]) IS NULL OR pin.item_id = ANY(CAST(:items AS bigint[])))
    ORDER BY pin.item_id, run.seq LIMIT :limit
"""


async def list_runs(caller: Caller, experiment: Experiment, paging: Paging, only: RunFilter) -> Page[RunView]:
    """The cursor counts runs as if every id up to the item's were in the experiment."""
    item, repeat = max(divmod(paging.cursor or 0, experiment.repeats), (only.item_id or 0, 0))
    # Which runs such a filter lets through would tell how a held-out test fell short.
    left_out = await redaction.held_out_in(caller, experiment) if only.outcome not in (None, "passed") else ()
    found = await sql(
        caller.db,
        _PAGE,
        id=experiment.id,
        dataset=experiment.dataset_id,
        repeats=experiment.repeats,
        outcome=only.outcome,
        in_rollup=f'["{only.outcome}"' if only.outcome else "[",
        items=None if only.item_ids is None else int_array(only.item_ids),
        marks=None if only.marks is None else list(only.marks),
        left_out=int_array(left_out),
        item=item,
        repeat=repeat,
        last_item=only.item_id or 2**62,
        limit=paging.limit + 1,
    )
    rows = found.all()
    following = rows[paging.limit] if len(rows) > paging.limit else None
    cursor = str(following.item_id * experiment.repeats + following.seq % experiment.repeats) if following else None
    return Page(items=await _views(caller, experiment, rows[: paging.limit]), next=cursor)


async def _views(caller: Caller, experiment: Experiment, rows: Sequence[Row[Any]]) -> list[RunView]:
    calls = await tool_calls.calls_of(caller.db, {run_id(experiment.id, row.seq): row.attempt for row in rows})
    return await redaction.redact_runs(caller, experiment, [_view(experiment, row, calls) for row in rows])


def _view(experiment: Experiment, row: Row[Any], calls: dict[str, list[dict[str, Any]]]) -> RunView:
    read, identity = jsontext.stored, run_id(experiment.id, row.seq)
    scores = name_scores(list(read_scores(read(row.scores)).items()), experiment.clashes)
    return RunView(
        id=identity,
        item_id=row.item_id,
        repeat=row.seq % experiment.repeats + 1,
        outcome=row.outcome,
        input=read(row.input),
        expected=read(row.expected),
        metadata=read(row.meta),
        output=read(row.output),
        error=row.error_code and RunError(code=row.error_code, fault=row.fault, message=read(row.error) or ""),
        scores={
            name: ScoreView(
                passed=score.passed, reason=score.reason, evaluator=evaluator, value=score.value, broke=score.broke
            )
            for name, evaluator, score in scores
        },
        tool_calls=calls.get(identity, []),
        duration=row.duration,
        cost=row.cost,
        judge_tokens=row.judge_tokens,
        **(read(row.details) or {}),
    )


@dataclass(frozen=True)
class Search:
    outcome: str | None = None
    item_id: int | None = None
    score: str | None = None
    result: Result | None = None
    change: Change | None = None
    baseline_id: str | None = None
    flaky: bool = False

    def takes(self, run: ResultCode) -> bool:
        if self.outcome not in (None, run.outcome):
            return False
        if self.score is None or (self.change and not self.result):
            return True
        return run.scores.get(self.score) is _PASSED[self.result or "failed"]

    def marks_in(self, rollup: str) -> list[str]:
        """Those of an item's runs that are wanted."""
        marks = read_rollup(rollup)
        return [] if self.flaky and not is_flaky(marks) else [result_code(*run) for run in marks if self.takes(run)]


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
        return await list_runs(caller, experiment, paging, RunFilter(search.outcome, search.item_id))
    await redaction.refuse_if_held_out(caller, experiment)
    await _check_score(caller, experiment, search.score)
    pairs = await _pairs(caller, experiment, search.baseline_id) if search.change else None
    index = pairs.index if pairs else await experiment_items.index_of(caller.db, experiment)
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
    return await list_runs(caller, experiment, paging, only)


async def _pairs(caller: Caller, experiment: Experiment, other_id: str | None) -> comparisons.Pairs:
    return await (await comparisons.other_side(caller, experiment, other_id)).pair_with(caller.db, experiment)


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
    page = await list_runs(caller, experiment, Paging(len(ids) * experiment.repeats), RunFilter(item_ids=ids))
    by_item: dict[int, list[RunView]] = defaultdict(list)
    for run in page.items:
        by_item[run.item_id].append(run)
    return by_item


def cell(value: Any) -> Any:
    """Text that a spreadsheet would run gets the apostrophe that marks text."""
    if value is None or is_number(value):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"'{text}" if text.startswith(("\t", "\r")) or text.lstrip().startswith(_FORMULA_SIGNS) else text


def _encoded(rows: Iterable[Iterable[Any]]) -> bytes:
    text = io.StringIO()
    # All text is quoted, so that a program that splits at semicolons or tabs finds no new cell inside it.
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(map(cell, row) for row in rows)
    return text.getvalue().encode(errors="backslashreplace")


def _row(run: RunView, names: list[str]) -> list[Any]:
    row = [*(getattr(run, field) for field in _FIELDS), run.error and run.error.message]
    for score in map(run.scores.get, names):
        row += [_RESULTS[score.passed], score.reason] if score else [_RESULTS[None], None]
    return row


async def as_csv(caller: Caller, experiment: Experiment) -> AsyncIterator[bytes]:
    return _chunks(caller, experiment, list((await summary_of(caller.db, experiment)).scores))


async def _chunks(caller: Caller, experiment: Experiment, names: list[str]) -> AsyncIterator[bytes]:
    header = [*_FIELDS, "error", *(f"{column}: {name}" for name in names for column in ("score", "reason"))]
    # Excel reads UTF-8 only after its byte order mark.
    yield codecs.BOM_UTF8 + _encoded([header])
    cursor: str | None = "0"
    while cursor is not None:
        async with transaction() as db:
            page = await list_runs(replace(caller, db=db), experiment, Paging(CHUNK, int(cursor)), RunFilter())
        yield _encoded(_row(run, names) for run in page.items)
        cursor = page.next
