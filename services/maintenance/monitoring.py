"""Whether an experiment could run now, and figures about the whole installation for Prometheus.

The figures come from Postgres, so every API process has the same.
"""

import asyncio
import shutil
from collections.abc import Callable, Coroutine
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from temporalio.service import RPCError

from runtime.settings import settings
from services.core import temporal, workers
from services.core.database import OUTAGES, Session, sql, transaction

# Postgres stops, rather than says why, when it cannot add a log file of this size.
LOG_FILE_BYTES = 16 * 2**20
# A part that takes longer to answer a health check counts as missing. Probes usually give up after a second.
CHECK_SECONDS = 0.9
_TICK_SECONDS = 0.1
T = TypeVar("T")
_EXPERIMENTS = "experiments JOIN experiment_progress ON experiment_id = id"
# Name, kind, help, label, and a query that gives (label value, figure) rows.
_FIGURES: list[tuple[str, type[GaugeMetricFamily | CounterMetricFamily], str, str, str]] = [
    (
        "experiments",
        GaugeMetricFamily,
        "Experiments.",
        "status",
        "SELECT status, count(*) FROM experiment_progress GROUP BY 1",
    ),
    (
        "runs_unfinished",
        GaugeMetricFamily,
        "Runs that running experiments have yet to finish.",
        "kind",
        f"SELECT kind, sum(items * repeats - finished) FROM {_EXPERIMENTS} GROUP BY 1",
    ),
    (
        "runs_finished",
        CounterMetricFamily,
        "Finished runs of experiments.",
        "kind",
        f"SELECT kind, sum(finished) FROM {_EXPERIMENTS} GROUP BY 1",
    ),
    (
        "workers",
        GaugeMetricFamily,
        "Workers that are up.",
        "role",
        """SELECT role, count(id) FILTER (WHERE expires_at > now())
        FROM (VALUES ('engine'), ('model')) AS roles (role) LEFT JOIN workers USING (role) GROUP BY 1""",
    ),
]


def home_is_full() -> bool:
    home = settings().home
    return home.exists() and shutil.disk_usage(home).free < LOG_FILE_BYTES


class HealthCheck(Generic[T]):
    """Gives what `ask` gives, or None once that has taken `CHECK_SECONDS`. Those who ask meanwhile share one question.

    The question is left open: cancelling a query would wait for the very server that does not answer.
    """

    def __init__(self, ask: Callable[[], Coroutine[Any, Any, T | None]]) -> None:
        self._ask = ask
        self._asking: asyncio.Task[T | None] | None = None
        self._patience: asyncio.Task[None] | None = None

    async def __call__(self) -> T | None:
        if self._asking is None or self._patience is None or self._asking.done():
            self._asking = asyncio.create_task(self._ask())
            self._patience = asyncio.create_task(_wait_a_while(self._asking))
        asking = self._asking
        await asyncio.shield(self._patience)
        return asking.result() if asking.done() else None


async def _wait_a_while(asking: asyncio.Task[Any]) -> None:
    """Counted in ticks, which grow longer while this process is busy. Its own delays are not the other part's fault."""
    for _ in range(round(CHECK_SECONDS / _TICK_SECONDS)):
        if (await asyncio.wait([asking], timeout=_TICK_SECONDS))[0]:
            return


@HealthCheck
async def roles_present() -> set[str] | None:
    """Those of the workers that are up. None without Postgres."""
    try:
        async with transaction() as db:
            return await workers.roles_present(db)
    except OUTAGES:
        return None


@HealthCheck
async def _has_temporal() -> bool:
    try:
        await (await temporal.client()).service_client.check_health(timeout=temporal.RPC_TIMEOUT)
    except (RPCError, RuntimeError):
        return False
    return True


async def missing_parts() -> list[str]:
    roles, has_temporal = await asyncio.gather(roles_present(), _has_temporal())
    missing = ["Postgres"] if roles is None else [] if "engine" in roles else ["a worker"]
    return missing if has_temporal else [*missing, "Temporal"]


@dataclass
class Figures:
    families: list[Metric]

    def collect(self) -> list[Metric]:
        return self.families


async def installation_figures(db: Session) -> Figures:
    families: list[Metric] = []
    for name, kind, meaning, label, query in _FIGURES:
        family = kind(f"shipworthy_{name}", meaning, labels=[label])
        for value, figure in await sql(db, query):
            family.add_metric([value], float(figure))
        families.append(family)
    return Figures(families)
