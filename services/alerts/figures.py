"""The figures that an alert follows, and the values that runs give them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic import TypeAdapter

from models import jsontext
from models.enums import Watched
from models.schemas.alerts import FigureView
from models.tables.alerts import Alert
from models.tables.monitors import Monitor
from scoring.drift import Detector, Sessions, Value
from scoring.evaluators.base import Evaluator
from scoring.statistics import figure, percent
from scoring.values import digest
from services.core.database import Session, sql
from services.monitors import monitors
from services.production.runs import cost_of

MOST_FIGURES = 200

_RUNS = "SELECT id, session, started_at, status, duration, usage FROM production_runs"
_SCORED = "SELECT key, run_id, session, started_at, evaluators, results FROM monitored_runs WHERE monitor_id = :monitor"
_NEWEST_FIRST = "ORDER BY started_at DESC, number DESC LIMIT :most"


class Subject(NamedTuple):
    """What a figure is of."""

    kind: Watched
    name: str
    is_rate: bool = False
    higher_is_better: bool = False
    # Of a score: a hash of the monitor's choice of runs and of its evaluator. With another, the levels do not compare.
    basis: str = ""

    def badness(self, value: float) -> float:
        """Also the other way round."""
        return (1 - value if self.is_rate else -value) if self.higher_is_better else value

    def text(self, value: float) -> str:
        units = {"cost": "${} a run", "duration": "{} s"}
        return percent(value) if self.is_rate else units.get(self.kind, "{}").format(figure(value))

    @property
    def title(self) -> str:
        return f"score {self.name!r}" if self.kind == "scores" else self.name


_ERRORS, _COST, _DURATION = (
    Subject("errors", "error rate", is_rate=True),
    Subject("cost", "cost"),
    Subject("duration", "duration"),
)


@dataclass
class Figure:
    subject: Subject
    detector: Detector = field(default_factory=Detector)
    sessions: Sessions = field(default_factory=Sessions)

    def view(self) -> FigureView:
        usual = None if self.detector.usual is None else round(self.subject.badness(self.detector.usual), 10)
        return FigureView(
            name=self.subject.name,
            kind=self.subject.kind,
            values=sum(self.detector.counts),
            usual=usual,
            text="" if usual is None else self.subject.text(usual),
            moved=self.detector.shift is not None,
        )


class Reading(NamedTuple):
    """One run's value of one figure."""

    subject: Subject
    value: Value
    session: str | None
    at: float


_STORED = TypeAdapter(list[Figure])


def load(alert: Alert) -> dict[Subject, Figure]:
    return {each.subject: each for each in _STORED.validate_python(alert.figures)}


def store(alert: Alert, figures: dict[Subject, Figure]) -> None:
    if (stored := _STORED.dump_python(list(figures.values()), mode="json")) != alert.figures:
        alert.figures = stored


def grouped(figures: dict[Subject, Figure], readings: Iterable[Reading], at: float) -> Iterator[tuple[Figure, Value]]:
    """The values that are ready to count at the time `at`. Figures that are new are added."""
    for subject, value, session, started in readings:
        if subject not in figures and len(figures) < MOST_FIGURES:
            figures[subject] = Figure(subject)
        if found := figures.get(subject):
            yield from ((found, each) for each in found.sessions.add(value, session, min(started, at)))
    for found in figures.values():
        yield from ((found, each) for each in found.sessions.due(at))


@dataclass
class Source:
    """Where an alert's values come from."""

    db: Session
    alert: Alert
    monitor: Monitor | None
    # By name: each of the monitor's evaluators, its version, and the `basis` of its scores.
    evaluators: dict[str, tuple[Evaluator[Any], int, str]]

    @classmethod
    async def of(cls, db: Session, alert: Alert, monitor: Monitor | None) -> "Source":
        stored = await monitors.stored_evaluators(db, monitor) if monitor else []
        choice = monitor and [monitor.id, monitor.filter]
        evaluators = {
            row.name: (built, row.version, digest([choice, row.id, row.version]))
            for row, built in zip(stored, monitors.built(stored), strict=True)
        }
        return cls(db, alert, monitor, evaluators)

    def still_gives(self, subject: Subject) -> bool:
        return subject.kind != "scores" or subject.basis in [basis for _, _, basis in self.evaluators.values()]

    async def latest(self, most: int) -> Iterator[Reading]:
        """Of the agent's newest runs, and the monitor's."""
        query = f"{_RUNS} WHERE agent_id = :agent {_NEWEST_FIRST}"
        runs = (await sql(self.db, query, agent=self.alert.agent_id, most=most)).all()
        scored = await self._scored(_NEWEST_FIRST, most=most)
        return self._readings(runs[::-1], scored[::-1])

    async def of_inputs(self, run_ids: Sequence[str], keys: Sequence[str]) -> Iterator[Reading]:
        """In the order given."""
        runs = (await sql(self.db, f"{_RUNS} WHERE id = ANY(:ids)", ids=list(run_ids))).all() if run_ids else []
        scored = await self._scored("AND key = ANY(:keys)", keys=list(keys)) if keys else []
        by_id, by_key = {row.id: row for row in runs}, {row.key: row for row in scored}
        return self._readings(
            [by_id[each] for each in run_ids if each in by_id], [by_key[each] for each in keys if each in by_key]
        )

    async def _scored(self, narrowing: str, **values: Any) -> Sequence[Any]:
        if self.monitor is None or "scores" not in self.alert.watch:
            return []
        return (await sql(self.db, f"{_SCORED} {narrowing}", monitor=self.monitor.id, **values)).all()

    def _readings(self, runs: Sequence[Any], scored: Sequence[Any]) -> Iterator[Reading]:
        for run in runs:
            for subject, value in _values_of_run(run):
                if value is not None and subject.kind in self.alert.watch:
                    yield Reading(subject, Value(value, run.id), run.session, run.started_at.timestamp())
        for row in scored:
            # What a monitor of sessions gives is of a whole session already.
            session = row.session if row.key == row.run_id else None
            for subject, value in self._values_of_scores(row):
                yield Reading(subject, Value(subject.badness(value), row.run_id), session, row.started_at.timestamp())

    def _values_of_scores(self, row: Any) -> Iterator[tuple[Subject, float]]:
        versions = jsontext.stored(row.evaluators)
        for name, result in row.results.items():
            by = result["evaluator"]
            if by not in self.evaluators or (self.alert.scores and name not in self.alert.scores):
                continue
            evaluator, version, basis = self.evaluators[by]
            if versions[by] != version:
                continue
            if "passed" in result:
                yield Subject("scores", name, True, True, basis), float(result["passed"])
            if "value" in result:
                scale = evaluator.scale(name.removeprefix(f"{by}.")).beside("passed" in result)
                if scale.lower_is_better is not None:
                    yield Subject("scores", f"{name} (mean)", False, not scale.lower_is_better, basis), result["value"]


def _values_of_run(run: Any) -> Iterator[tuple[Subject, float | None]]:
    """A failed run's cost and duration say little of an answer's, and would tell of one outage three times."""
    if run.status in ("completed", "failed"):
        yield _ERRORS, float(run.status == "failed")
    if run.status == "completed":
        yield _COST, cost_of(jsontext.stored(run.usage))
        yield _DURATION, run.duration
