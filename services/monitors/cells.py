"""Hourly sums of what a monitor made of its runs, so that no count or plot has to read the runs themselves.

There are three sorts of cell. One without an evaluator counts whole runs, by their `state_of`. One with an evaluator
and a score counts that score, by whether it `passed`, `failed`, `broke` or was just `given`. One with an evaluator
alone counts the runs in which the agent failed while that version of it was in use.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, NamedTuple, get_args

from models import jsontext
from models.enums import MonitoredOutcome, SkipReason
from models.schemas.monitors import MonitorCounts
from services.core.database import Session, sql
from services.production.metrics import start_of

_KEY = ("monitor_id", "start", "version", "evaluator", "evaluator_version", "score", "state")
_STATES = {"error": "error", "no_scores": "unscored"}
_SUMS = ("runs", "valued", "total", "squares")
_ADD = f"""
    INSERT INTO monitor_cells AS cell SELECT * FROM json_populate_recordset(NULL::monitor_cells, CAST(:cells AS json))
    ON CONFLICT ({", ".join(_KEY)}) DO UPDATE SET {", ".join(f"{n} = cell.{n} + excluded.{n}" for n in _SUMS)},
        least = least(cell.least, excluded.least), most = greatest(cell.most, excluded.most)
"""


class Counted(NamedTuple):
    """The columns of a `MonitoredRun` that the cells count."""

    started_at: datetime
    version: int | None
    outcome: MonitoredOutcome
    skipped: SkipReason | None
    broke: bool
    evaluators: Mapping[str, int]
    results: Mapping[str, Mapping[str, Any]]


@dataclass(slots=True)
class Sums:
    runs: int = 0
    valued: int = 0
    total: float = 0
    squares: float = 0
    least: float | None = None
    most: float | None = None

    def add_value(self, value: float, sign: int) -> None:
        self.valued += sign
        self.total += sign * value
        self.squares += sign * value * value
        self.least = value if self.least is None else min(self.least, value)
        self.most = value if self.most is None else max(self.most, value)


def state_of(run: Counted) -> str:
    return run.skipped or ("broken" if run.broke else _STATES.get(run.outcome, "scored"))


def _state_of_score(result: Mapping[str, Any]) -> str:
    if "passed" in result:
        return "passed" if result["passed"] else "failed"
    return "broke" if "broke" in result else "given"


async def update(db: Session, monitor_id: int, added: Iterable[Counted], removed: Iterable[Counted]) -> None:
    """Only one transaction at a time may update a monitor's cells."""
    cells: dict[tuple[Any, ...], Sums] = defaultdict(Sums)
    for runs, sign in ((added, 1), (removed, -1)):
        for run in runs:
            _count(cells, run, sign)
    rows = [
        dict(zip(_KEY, (monitor_id, start.isoformat(), *key), strict=True))
        | {name: getattr(sums, name) for name in Sums.__slots__}
        for (start, *key), sums in cells.items()
    ]
    await sql(db, _ADD, cells=jsontext.dumps(rows))


def _count(cells: dict[tuple[Any, ...], Sums], run: Counted, sign: int) -> None:
    start, version = start_of(run.started_at, "hour"), run.version or 0
    cells[start, version, "", 0, "", state_of(run)].runs += sign
    for evaluator in run.evaluators.items() if run.outcome == "error" else ():
        cells[start, version, *evaluator, "", "error"].runs += sign
    for name, result in run.results.items():
        evaluator = result["evaluator"]
        sums = cells[start, version, evaluator, run.evaluators[evaluator], name, _state_of_score(result)]
        sums.runs += sign
        if "value" in result:
            sums.add_value(float(result["value"]), sign)


async def counts(
    db: Session, monitor_id: int, since: datetime | None = None, until: datetime | None = None
) -> MonitorCounts:
    """Of the runs that started in the whole hours of a period, by default all."""
    query = """
        SELECT state, sum(runs)::bigint FROM monitor_cells WHERE monitor_id = :monitor AND evaluator = ''
            AND start >= coalesce(:since, timestamptz '-infinity') AND start < coalesce(:until, timestamptz 'infinity')
        GROUP BY state
    """
    runs = defaultdict[str, int](int)
    for state, count in await sql(db, query, monitor=monitor_id, since=since, until=until):
        runs[state] = count
    skipped = {reason: runs[reason] for reason in get_args(SkipReason) if runs[reason]}
    return MonitorCounts(
        scored=runs["scored"],
        unscored=runs["unscored"],
        broken=runs["broken"],
        errors=runs["error"],
        skipped=sum(skipped.values()),
        skipped_for=skipped,
    )
