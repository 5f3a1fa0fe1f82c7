"""Keeps the metric cells in step with the finished runs, so that reading metrics never reads a run."""

import math
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from models import jsontext
from models.tables.production import ProductionRun
from services.database import Session, sql
from services.experiments.results import Usage, tokens
from services.production.usage import cost_of

WHOLE_RUN = ""
UNTIMED = -1
SHORTEST = 1e-6
BAND_WIDTH = 1.05
KEY = ("environment_id", "grain", "start", "agent_id", "model", "band")
SUMS = ("runs", "errors", "priced", "input_tokens", "output_tokens", "seconds", "cost")

# In the order of the key, so that two writers never wait for each other's cells.
_ADD = f"""
    INSERT INTO metric_cells SELECT * FROM json_populate_recordset(NULL::metric_cells, CAST(:cells AS json))
    ORDER BY {", ".join(KEY)} ON CONFLICT ({", ".join(KEY)})
    DO UPDATE SET {", ".join(f"{name} = metric_cells.{name} + excluded.{name}" for name in SUMS)}
"""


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
                sums = _sums(run, usage)
                for grain, start in starts:
                    cell = self._cells[run.environment_id, grain, start, run.agent_id, model, band]
                    cell[:] = [total + sign * value for total, value in zip(cell, sums, strict=True)]

    def take_back(self, run: ProductionRun) -> None:
        self.add([run], sign=-1)

    async def write(self, db: Session) -> None:
        cells = [dict(zip(KEY + SUMS, (*key, *sums), strict=True)) for key, sums in self._cells.items()]
        if cells:
            await sql(db, _ADD, cells=jsontext.dumps(cells))


def _sums(run: ProductionRun, usage: Usage) -> tuple[float, ...]:
    cost = cost_of(usage)
    used = (tokens(usage, "input_tokens") or 0, tokens(usage, "output_tokens") or 0)
    return (1, run.status == "failed", cost is not None, *used, run.duration or 0, cost or 0)
