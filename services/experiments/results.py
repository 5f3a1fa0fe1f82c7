"""An experiment's runs as people read them: one by its id, or listed, searched, beside the baseline's, and as CSV."""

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
from models.enums import RunStatus
from models.schemas.base import Page, Paging
from models.schemas.comparisons import Change, PairedItem, Result
from models.schemas.experiments import ExperimentRunView, RunError, RunView
from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from scoring.aggregate import ResultCode, is_flaky, read_item_result, result_code
from scoring.values import is_number
from services.core.caller import Caller
from services.core.database import int_array, sql, transaction, wait_while
from services.core.errors import Invalid, NotFound
from services.experiments import comparisons, experiment_items, redaction, views
from services.experiments.experiment_items import ITEM_CONTENT, ItemIndex
from services.experiments.summaries import summary_of
from services.runs import holds, scores, tool_calls
from services.runs.scores import RunScore

_PASSED = {"passed": True, "failed": False, "no_score": None}
CHUNK = 1000
_FIELDS = ("item_id", "repeat", "outcome", "input", "expected", "output", "metadata", "duration", "cost")
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_RESULTS = {True: "passed", False: "failed", None: "no score"}


@dataclass(frozen=True)
class RunFilter:
    outcome: str | None = None
    item_id: int | None = None
    # Only runs of these items, and only those with one of these result codes.
    item_ids: Sequence[int] | None = None
    codes: Sequence[str] | None = None


# The filter looks at an item's result first, so that a rare outcome costs no read of every run.
_PAGE = f"""
    SELECT ei.item_id, run.*, item.input, item.expected, item.meta
    FROM experiment_items ei,
    LATERAL (
        SELECT * FROM runs
        WHERE experiment_id = :id AND seq >= ei.position * :repeats AND seq < (ei.position + 1) * :repeats
            AND state = 'done' AND (CAST(:outcome AS text) IS NULL OR outcome = :outcome)
            AND (CAST(:codes AS text[]) IS NULL OR result_code = ANY(CAST(:codes AS text[])))
            AND (ei.item_id > :item OR seq % :repeats >= :repeat)
        ORDER BY seq OFFSET 0
    ) run, {ITEM_CONTENT}
    WHERE ei.experiment_id = :id AND ei.item_id > 0 AND ei.item_id BETWEEN :item AND :last_item
        AND strpos(ei.item_result, :in_item_result) > 0 AND ei.item_id <> ALL(CAST(:left_out AS bigint[]))
        AND (CAST(:items AS bigint[]) IS NULL OR ei.item_id = ANY(CAST(:items AS bigint[])))
    ORDER BY ei.item_id, run.seq LIMIT :limit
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
        in_item_result=f'["{only.outcome}"' if only.outcome else "[",
        items=None if only.item_ids is None else int_array(only.item_ids),
        codes=None if only.codes is None else list(only.codes),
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


_ONE = f"""
    SELECT ei.item_id, run.*, item.input, item.expected, item.meta FROM runs run, experiment_items ei, {ITEM_CONTENT}
    WHERE run.experiment_id = :id AND run.seq = :seq AND ei.experiment_id = :id AND ei.position = :position
"""


@dataclass(frozen=True)
class FoundRun:
    experiment: Experiment
    row: Row[Any]
    # It is of a held-out test that the caller may not read.
    redacted: bool


async def find_run(caller: Caller, experiment_id: str, seq: int) -> FoundRun:
    experiment = await views.find_experiment(caller, experiment_id, will_redact=True)
    place = {"id": experiment.id, "dataset": experiment.dataset_id, "seq": seq, "position": seq // experiment.repeats}
    row = (await sql(caller.db, _ONE, **place)).first()
    if row is None:
        cause = "has not started yet" if seq < experiment.runs else "does not exist"
        raise NotFound(f"The run {run_id(experiment.id, seq)!r} {cause}.")
    return FoundRun(experiment, row, row.item_id in await redaction.held_out_in(caller, experiment))


async def read_run(caller: Caller, experiment_id: str, seq: int, wait: float = 0) -> ExperimentRunView:
    """The run, as soon as it has ended or waits for a person, or after `wait` seconds."""

    async def is_running() -> bool:
        query = "SELECT FROM runs WHERE experiment_id = :id AND seq = :seq AND state IN ('held', 'done')"
        return (await sql(caller.db, query, id=experiment_id, seq=seq)).rowcount == 0

    db, experiment = caller.db, await views.find_experiment(caller, experiment_id, will_redact=True)
    if seq < experiment.runs and await is_running():
        await wait_while(db, is_running, wait)
    found = await find_run(caller, experiment_id, seq)
    [run] = await _views(caller, experiment, [found.row])
    return ExperimentRunView(
        **{name: value for name, value in run if name != "outcome"},
        outcome=run.outcome if found.row.state == "done" else None,
        experiment=experiment.id,
        agent=(await db.get_one(Agent, experiment.agent_id)).name,
        version=(await db.get_one(AgentVersion, experiment.version_id)).number,
        capability=experiment.capability,
        status=_status(found.row.state, run),
        holds=[] if found.redacted else await holds.decisions_of(db, run.id, redacted=True),
    )


def _status(state: str, run: RunView) -> RunStatus:
    """In a production run's words. It goes by the view, so it tells no more of a held-out test than that does."""
    if state != "done":
        return "waiting" if state == "held" and not run.sealed else "running"
    if run.error is None:
        return "completed"
    return "cancelled" if run.error.code == "cancelled" else "failed"


async def _views(caller: Caller, experiment: Experiment, rows: Sequence[Row[Any]]) -> list[RunView]:
    runs = {run_id(experiment.id, row.seq): row for row in rows}
    calls = await tool_calls.calls_of(caller.db, {run: row.attempt for run, row in runs.items()})
    # Until it is done, a run of a re-score has its source's scores.
    given = await scores.of_runs(caller.db, (run for run, row in runs.items() if row.state == "done"))
    shown = [_view(experiment, row, calls.get(run, []), given[run]) for run, row in runs.items()]
    return await redaction.redact_runs(caller, experiment, shown)


def _view(experiment: Experiment, row: Row[Any], calls: list[dict[str, Any]], given: list[RunScore]) -> RunView:
    read = jsontext.stored
    return RunView(
        id=run_id(experiment.id, row.seq),
        item_id=row.item_id,
        repeat=row.seq % experiment.repeats + 1,
        outcome=row.outcome or "",
        input=read(row.input),
        expected=read(row.expected),
        metadata=read(row.meta),
        output=read(row.output),
        error=row.error_code and RunError(code=row.error_code, fault=row.fault, message=read(row.error) or ""),
        scores=scores.views(given, experiment.clashes),
        tool_calls=calls,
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

    def codes_in(self, item_result: str) -> list[str]:
        """The result codes of those of an item's runs that the search wants."""
        codes = read_item_result(item_result)
        return [] if self.flaky and not is_flaky(codes) else [result_code(*run) for run in codes if self.takes(run)]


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
    codes_of = cache(lambda code: search.codes_in(index.item_results[code]))
    places = _places(index, (paging.cursor or 0) // experiment.repeats, lambda at: codes_of(index.codes[at]))
    if search.item_id is not None:
        places = (at for at in places if index.ids[at] == search.item_id)
    if pairs:
        places = (at for at in places if pairs.change(at, search.score) == search.change)
    # Each item gives a run or more, but for the first, whose runs the page before may have shown.
    found = list(islice(places, paging.limit + 2))
    codes = sorted({each for at in found for each in codes_of(index.codes[at])})
    only = RunFilter(item_ids=[index.ids[at] for at in found], codes=codes)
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
