"""An experiment's results as CSV."""

import codecs
import csv
import io
import json
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace
from typing import Any

from models.shapes.base import Paging
from models.shapes.experiments import RunView
from models.tables.experiments import Experiment
from scoring.values import is_number
from services.caller import Caller
from services.database import transaction
from services.experiments import runs
from services.experiments.summary import summary_of

CHUNK = 1000
_FIELDS = ("item_id", "repeat", "outcome", "input", "expected", "output", "metadata", "duration", "cost")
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
            page = await runs.list_runs(
                replace(caller, db=db), experiment, Paging(CHUNK, int(cursor)), runs.RunFilter()
            )
        yield _encoded(_row(run, names) for run in page.items)
        cursor = page.next
