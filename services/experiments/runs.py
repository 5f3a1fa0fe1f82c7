"""Reading an experiment's finished runs, in the dataset's order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.shapes.base import Page, Paging
from models.shapes.experiments import RunError, RunView, ScoreView
from models.tables.experiments import Experiment
from scoring.scores import name_scores
from services import tool_calls
from services.caller import Caller
from services.database import int_array, sql
from services.experiments import sealing
from services.experiments.results import read_scores
from services.experiments.work import PINNED_ITEM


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
    left_out = await sealing.sealed_in(caller, experiment) if only.outcome not in (None, "passed") else ()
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
    return await sealing.seal_runs(caller, experiment, [_view(experiment, row, calls) for row in rows])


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
