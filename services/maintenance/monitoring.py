"""Whether an experiment could run now, and figures about the whole installation for Prometheus.

The figures come from Postgres, so every API process has the same.
"""

import shutil
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from temporalio.service import RPCError

from runtime.settings import settings
from services.core import temporal, workers
from services.core.database import OUTAGES, Session, sql, transaction

# Postgres stops, rather than says why, when it cannot add a log file of this size.
LOG_FILE_BYTES = 16 * 2**20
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
    return shutil.disk_usage(settings().home).free < LOG_FILE_BYTES


async def missing_parts() -> list[str]:
    try:
        async with transaction() as db:
            missing = [] if "engine" in await workers.roles_present(db) else ["a worker"]
    except OUTAGES:
        missing = ["Postgres"]
    try:
        await (await temporal.client()).service_client.check_health(timeout=temporal.RPC_TIMEOUT)
    except (RPCError, RuntimeError):
        missing.append("Temporal")
    return missing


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
