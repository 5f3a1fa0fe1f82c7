"""An experiment's runs as CSV."""

import codecs
import csv
import io
import json
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import replace
from typing import Any

from models.schemas.base import Paging
from models.schemas.experiments import RunView, ScoreSummary, ScoreView
from models.tables.experiments import Experiment
from scoring.values import is_number
from services.core.caller import Caller
from services.core.database import sql, transaction
from services.core.sizes import PART_BYTES
from services.experiments.experiment_items import ITEM_CONTENT
from services.experiments.results import RunFilter, list_runs
from services.experiments.summaries import summary_of

CHUNK = 1000
_FIELDS = ("item_id", "item_key", "repeat", "outcome", "input", "expected", "output", "metadata", "duration", "cost")
_FORMULA_SIGNS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
_RESULTS = {True: "passed", False: "failed", None: "no score"}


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


def _columns(scores: dict[str, ScoreSummary]) -> list[tuple[str, str]]:
    """For each score, those of its parts that any run has."""
    columns = []
    for name, each in scores.items():
        has = {"score": each.rate is not None or not each.scored, "value": each.range, "label": each.labels}
        columns += [(part, name) for part in (*has, "reason") if has.get(part, True)]
    return columns


def _part(score: ScoreView | None, part: str) -> Any:
    if part == "score":
        return _RESULTS[score.passed if score else None]
    return getattr(score, part, None)


def _row(run: RunView, fields: Sequence[str], columns: list[tuple[str, str]]) -> list[Any]:
    parts = (_part(run.scores.get(name), part) for part, name in columns)
    return [*(getattr(run, field) for field in fields), run.error and run.error.message, *parts]


async def as_csv(caller: Caller, experiment: Experiment) -> AsyncIterator[bytes]:
    """It has the column `item_key` if any of its cases has an id of its own."""
    query = (
        f"SELECT FROM experiment_items ei, {ITEM_CONTENT} WHERE ei.experiment_id = :id AND item.key IS NOT NULL LIMIT 1"
    )
    has_keys = (await sql(caller.db, query, id=experiment.id, dataset=experiment.dataset_id)).rowcount
    fields = [field for field in _FIELDS if has_keys or field != "item_key"]
    return _chunks(caller, experiment, fields, _columns((await summary_of(caller.db, experiment)).scores))


async def _chunks(
    caller: Caller, experiment: Experiment, fields: Sequence[str], columns: list[tuple[str, str]]
) -> AsyncIterator[bytes]:
    header = [*fields, "error", *(f"{part}: {name}" for part, name in columns)]
    # Excel reads UTF-8 only after its byte order mark.
    yield codecs.BOM_UTF8 + _encoded([header])
    cursor: str | None = "0"
    while cursor is not None:
        async with transaction() as db:
            paging = Paging(CHUNK, int(cursor), PART_BYTES)
            page = await list_runs(replace(caller, db=db), experiment, paging, RunFilter())
        yield _encoded(_row(run, fields, columns) for run in page.items)
        cursor = page.next
