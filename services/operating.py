"""Figures about the whole installation, for Prometheus. They come from Postgres, so every API process has the same."""

from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from services.database import Session, sql

# Name, kind, help, label, and a query that gives (label value, figure) rows.
_FIGURES: list[tuple[str, type[GaugeMetricFamily | CounterMetricFamily], str, str, str]] = [
    ("experiments", GaugeMetricFamily, "Experiments.", "status", "SELECT status, count(*) FROM experiments GROUP BY 1"),
    (
        "runs_unfinished",
        GaugeMetricFamily,
        "Runs that running experiments have yet to finish.",
        "kind",
        "SELECT kind, sum(items * repeats - finished) FROM experiments GROUP BY 1",
    ),
    (
        "runs_finished",
        CounterMetricFamily,
        "Finished runs of experiments.",
        "kind",
        "SELECT kind, sum(finished) FROM experiments GROUP BY 1",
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
