"""Runs, errors, latency, tokens and cost in production.

Each finished run is added to a few summed cells, so that reading metrics reads the runs of one hour at most.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

from sqlalchemy import Row
from sqlalchemy.orm import load_only
from sqlmodel import col, select

from models import jsontext
from models.enums import Grain
from models.schemas.production import Latency, Measures, Metrics, MetricsQuery, NamedMeasures, Period, TimedMeasures
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.production import UNFINISHED, ProductionRun
from services.core.caller import Caller
from services.core.database import Session, sql
from services.core.errors import Invalid
from services.production.runs import agent_names, cost_of
from services.runs.answers import Usage, tokens

WHOLE_RUN = ""
UNTIMED = -1
SHORTEST = 1e-6
BAND_WIDTH = 1.05
KEY = ("environment_id", "grain", "start", "agent_id", "model", "band")
SUMS = ("runs", "errors", "priced", "input_tokens", "output_tokens", "seconds", "cost")
STEPS = {"hour": timedelta(hours=1), "day": timedelta(days=1)}
MOST_POINTS = 1000
Bands = Sequence[Row[Any]]

# In the order of the key, so that two writers never wait for each other's cells.
_ADD = f"""
    INSERT INTO metric_cells SELECT * FROM json_populate_recordset(NULL::metric_cells, CAST(:cells AS json))
    ORDER BY {", ".join(KEY)} ON CONFLICT ({", ".join(KEY)})
    DO UPDATE SET {", ".join(f"{name} = metric_cells.{name} + excluded.{name}" for name in SUMS)}
"""


# A period's first hour or day may be wanted only in part. That part is made up of hours, and of single runs.
_COLUMNS = ", ".join(("environment_id", "agent_id", "model", "band", *SUMS))
_CELLS = f"""
    SELECT start, {_COLUMNS} FROM metric_cells
    WHERE environment_id = :environment AND grain = :grain AND start >= :since AND start < :until
    UNION ALL SELECT :first, {_COLUMNS} FROM metric_cells
    WHERE environment_id = :environment AND grain = 'hour' AND CAST(:grain AS text) = 'day' AND :since > :first
        AND start >= :since AND start < :second
    UNION ALL SELECT :first, {_COLUMNS} FROM json_populate_recordset(NULL::metric_cells, CAST(:part_hour AS json))
"""
_TALLIED = ("environment_id", "agent_id", "source", "status", "started_at", "duration", "usage")
MOST_RUNS_READ = 5000


def band_of(duration: float | None) -> int:
    """Durations in one band differ by less than 5%."""
    return UNTIMED if duration is None else int(math.log(max(duration, SHORTEST) / SHORTEST, BAND_WIDTH))


def start_of(moment: datetime, grain: str) -> datetime:
    hour = moment.astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    return hour if grain == "hour" else hour.replace(hour=0)


class Tally:
    """Changes to the cells. A transaction gathers all of its changes in one, and writes it once."""

    def __init__(self) -> None:
        self._cells: dict[tuple[Any, ...], list[float]] = defaultdict(lambda: [0] * len(SUMS))

    def add(self, runs: Iterable[ProductionRun], sign: int = 1) -> None:
        for run in runs:
            band = band_of(run.duration)
            starts = [(grain, start_of(run.started_at, grain).isoformat()) for grain in ("hour", "day")]
            for model, usage in [(WHOLE_RUN, run.usage), *((entry["model"], [entry]) for entry in run.usage)]:
                sums = _sums(run, usage, run.status == "failed" if model == WHOLE_RUN else _model_failed(run, usage[0]))
                for grain, start in starts:
                    cell = self._cells[run.environment_id, grain, start, run.agent_id, model, band]
                    cell[:] = [total + sign * value for total, value in zip(cell, sums, strict=True)]

    def take_back(self, run: ProductionRun) -> None:
        self.add([run], sign=-1)

    def cells(self) -> list[dict[str, Any]]:
        return [dict(zip(KEY + SUMS, (*key, *sums), strict=True)) for key, sums in self._cells.items()]

    async def write(self, db: Session) -> None:
        if cells := self.cells():
            await sql(db, _ADD, cells=jsontext.dumps(cells))


def _model_failed(run: ProductionRun, entry: dict[str, Any]) -> bool:
    """Without a trace, nothing tells which of a failed run's models was at fault, so each is counted."""
    is_traced = run.source == "trace" or any("failed_calls" in each for each in run.usage)
    return "failed_calls" in entry if is_traced else run.status == "failed"


def _sums(run: ProductionRun, usage: Usage, failed: bool) -> tuple[float, ...]:
    known_cost = sum(entry["cost"] or 0 for entry in usage)
    used = (tokens(usage, "input_tokens") or 0, tokens(usage, "output_tokens") or 0)
    return (1, failed, cost_of(usage) is not None, *used, run.duration or 0, known_cost)


async def read_metrics(caller: Caller, query: MetricsQuery) -> Metrics:
    grain, since, starts = periods(query)
    until = starts[-1] + STEPS[grain]
    agent_id = (await caller.find(Agent, query.agent)).id if query.agent else None

    since, part_hour = await _part_of_hour(caller, since)
    scope: dict[str, Any] = {"environment": caller.environment_id, "grain": grain, "agent": agent_id}
    scope |= {"since": since, "until": until, "part_hour": part_hour}
    scope |= {"first": starts[0], "second": starts[0] + STEPS[grain]}

    async def grouped(column: str) -> dict[Any, Bands]:
        statement = f"""
            SELECT {column} AS name, band, sum(runs)::bigint AS runs, sum(errors) AS errors, sum(priced) AS priced,
                sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
                sum(seconds) AS seconds, sum(cost) AS cost
            FROM ({_CELLS}) cells WHERE runs > 0 AND agent_id = coalesce(:agent, agent_id)
                AND model {"<>" if column == "model" else "="} ''
            GROUP BY 1, band ORDER BY band
        """
        groups = defaultdict(list)
        for row in await sql(caller.db, statement, **scope):
            groups[row.name].append(row)
        return dict(groups)

    total, agents = await grouped("environment_id"), await grouped("agent_id")
    names, by_start = await agent_names(caller.db, agents), await grouped("start")
    return Metrics(
        since=since,
        until=until,
        interval=grain,
        total=Measures(**_measures(total.get(caller.environment_id, []))),
        by_agent=_busiest_first({names[agent]: bands for agent, bands in agents.items()}),
        by_model=_busiest_first(await grouped("model")),
        series=[TimedMeasures(start=start, **_measures(by_start.get(start, []))) for start in starts],
    )


async def _part_of_hour(caller: Caller, since: datetime) -> tuple[datetime, str]:
    """When the count begins, and the cells of the runs from then to the next full hour, as JSON.

    That is `since`, or the full hour if there are too many runs before it to read.
    """
    tally, full_hour = Tally(), start_of(since, "hour") + STEPS["hour"]
    if since != start_of(since, "hour"):
        query = select(ProductionRun).filter_by(environment_id=caller.environment_id)
        query = query.where(ProductionRun.started_at >= since, ProductionRun.started_at < full_hour)
        query = query.where(col(ProductionRun.status).not_in(UNFINISHED)).limit(MOST_RUNS_READ + 1)
        runs = (
            await caller.db.exec(query.options(load_only(*(getattr(ProductionRun, name) for name in _TALLIED))))
        ).all()
        if len(runs) > MOST_RUNS_READ:
            return full_hour, "[]"
        tally.add(runs)
    return since, jsontext.dumps([cell for cell in tally.cells() if cell["grain"] == "hour"])


def periods(query: Period) -> tuple[Grain, datetime, list[datetime]]:
    """The grain, the period's beginning, and the start of each hour or day that it touches."""
    until = query.until or now()
    since = query.since or until - timedelta(days=1)
    if since >= until:
        raise Invalid("It must be earlier than `until`.", "since")
    grain: Grain = query.interval or ("hour" if until - since <= timedelta(days=3) else "day")
    first = start_of(since, grain)
    count = -((first - until) // STEPS[grain])
    if count > MOST_POINTS:
        raise Invalid(f"A period may span at most {MOST_POINTS:,} {grain}s; ask for a shorter one.", "since")
    return grain, since, [first + STEPS[grain] * index for index in range(count)]


def _busiest_first(groups: dict[str, Bands]) -> list[NamedMeasures]:
    named = [NamedMeasures(name=name, **_measures(bands)) for name, bands in groups.items()]
    return sorted(named, key=lambda measures: (-measures.runs, measures.name))


def _measures(bands: Bands) -> dict[str, Any]:
    counted = ("runs", "errors", "input_tokens", "output_tokens")
    counts = {name: int(sum(getattr(band, name) for band in bands)) for name in counted}
    priced, cost = int(sum(band.priced for band in bands)), round(sum(band.cost for band in bands), 10)
    return {
        **counts,
        "cost": cost if priced or cost else None,
        "unpriced": counts["runs"] - priced,
        "latency": _latency([band for band in bands if band.band != UNTIMED]),
    }


def _latency(bands: Bands) -> Latency | None:
    """A percentile is the mean of the band that holds its rank."""
    if not bands:
        return None
    reached = list(accumulate(band.runs for band in bands))

    def percentile(percent: int) -> float:
        band = next(band for band, rank in zip(bands, reached, strict=True) if rank * 100 >= reached[-1] * percent)
        return float(round(band.seconds / band.runs, 6))

    mean = round(sum(band.seconds for band in bands) / reached[-1], 6)
    return Latency(mean=mean, p50=percentile(50), p95=percentile(95), p99=percentile(99))
