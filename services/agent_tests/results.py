"""How tests did in a test run, check by check, counted from its rows."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from sqlalchemy import Row

from activities.contracts import run_id
from models import jsontext
from models.shapes.agent_tests import CheckResult, RunBrief, TestResult
from models.tables.agents import AgentVersion
from models.tables.experiments import Experiment
from models.tables.snapshots import Snapshot
from scoring.checks import describe
from scoring.readiness import result_of
from scoring.rollups import read_rollup
from scoring.scores import Score
from services import held_out
from services.agent_tests import store
from services.caller import Caller
from services.database import sql
from services.experiments import sealing
from services.experiments.results import read_scores

_ROWS = """
    SELECT pin.item_id, pin.pair_key, pin.rollup, item.expected, run.*
    FROM experiment_items pin
    CROSS JOIN LATERAL (
        SELECT expected FROM items WHERE dataset_id = :dataset AND id = pin.item_id AND added_in = pin.added_in OFFSET 0
    ) item
    LEFT JOIN LATERAL (
        SELECT seq, outcome, error, scores FROM runs
        WHERE experiment_id = :id AND seq >= pin.turn * :repeats AND seq < (pin.turn + 1) * :repeats AND state = 'done'
        OFFSET 0
    ) run ON true
    WHERE pin.experiment_id = :id AND pin.item_id > 0 AND (:every OR pin.item_id = ANY(CAST(:tests AS bigint[])))
    ORDER BY pin.item_id, run.seq
"""


@dataclass
class Tested:
    result: TestResult
    # The test's key, and its checks by id, as they read in that run.
    key: int
    checks: dict[str, dict[str, Any]]


class ResultReader:
    """Reads one agent's results as one caller may see them."""

    def __init__(self, caller: Caller, sealed: set[int], names: dict[int, str]) -> None:
        self._db = caller.db
        self.sealed = sealed
        self.names = names

    @classmethod
    async def open(cls, caller: Caller, agent_id: int) -> "ResultReader":
        sealed = await held_out.sealed_tests(caller, agent_id)
        return cls(caller, sealed, await store.names_of(caller.db, agent_id, sealed))

    async def read(self, experiment: Experiment, only: Collection[int] | None = None) -> dict[int, Tested]:
        version = await self._db.get_one(AgentVersion, experiment.version_id)
        if experiment.branch is not None:
            snapshot = await self._db.get_one(Snapshot, experiment.snapshot_id)
            self.names |= {int(test_id): name for test_id, name in snapshot.test_names.items()}
        where = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
        rows = await sql(self._db, _ROWS, **where, every=only is None, tests=list(only or ()))
        return {
            test_id: self._tested(experiment, version.number, list(own))
            for test_id, own in groupby(rows, lambda row: row.item_id)
        }

    def _tested(self, experiment: Experiment, version: int, rows: Sequence[Row[Any]]) -> Tested:
        pin, runs = rows[0], [row for row in rows if row.seq is not None]
        sealed = pin.item_id in self.sealed
        result = TestResult(
            test_id=pin.item_id,
            name=self.names[pin.item_id],
            experiment_id=experiment.id,
            version=version,
            override=experiment.override is not None,
            created_at=experiment.created_at,
            result=result_of(
                read_rollup(sealing.seal_rollup(pin.rollup) if sealed else pin.rollup), experiment.repeats
            ),
        )
        if sealed:
            return Tested(result, 0, {})
        checks = {check["id"]: check for check in (jsontext.stored(pin.expected) or {}).get("checks", [])}
        scores = [_scores_of(run) for run in runs]
        result.error = next((jsontext.stored(run.error) for run in runs if run.error), None)
        result.runs = [
            RunBrief(id=run_id(experiment.id, run.seq), repeat=run.seq % experiment.repeats + 1, outcome=run.outcome)
            for run in runs
        ]
        result.checks = [_check_result(check, scores, result, experiment.repeats) for check in checks.values()]
        return Tested(result, pin.pair_key, checks)


def _scores_of(run: Row[Any]) -> dict[str, Score]:
    return {score.name: score for given in read_scores(jsontext.stored(run.scores)).values() for score in given}


def _check_result(check: dict[str, Any], scores: list[dict[str, Score]], test: TestResult, repeats: int) -> CheckResult:
    given = [run[check["id"]] for run in scores if check["id"] in run]
    passed = sum(score.passed is True for score in given)
    failures = [score.reason for score in given if score.passed is False]
    reasons = failures + [score.reason for score in given if score.passed is None]
    if failures:
        result = "failed"
    elif len(given) < repeats:
        # A run that ended as an error, or by asking, was never checked.
        result = "failed" if test.result == "failed" and len(given) < len(scores) else "unfinished"
        reasons.insert(0, test.error or "Not every run got as far as its checks.")
    else:
        result = "passed" if passed == repeats else "unscored"
    return CheckResult(
        id=check["id"],
        description=describe(check),
        result=result,
        passed=passed,
        runs=repeats,
        summary=f"Passed {passed} of {repeats}",
        reason=next(iter(reasons), None),
    )
