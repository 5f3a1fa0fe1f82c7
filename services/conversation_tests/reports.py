"""How tests did in a test run, check by check, and what changed since an earlier one."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from sqlalchemy import Row, case
from sqlalchemy.orm import joinedload
from sqlmodel import col, or_
from sqlmodel.sql.expression import SelectOfScalar

from activities.contracts import run_id
from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import CheckChange, CheckResult, RunBrief, TestReport, TestResult, TestRunView
from models.schemas.experiments import Spent
from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment, ExperimentProgress, select_experiments
from scoring.aggregate import read_item_result
from scoring.evaluators.checks import describe, substance
from scoring.readiness import result_in, result_of
from scoring.scores import Score
from scoring.values import json_equal
from services.agents import drafts, versions
from services.conversation_tests import store
from services.core import held_out
from services.core.caller import Caller, read_page
from services.core.database import Session, sql
from services.core.errors import NotFound
from services.datasets import items
from services.experiments import baselines, redaction, views
from services.experiments.cases import KIND
from services.runs import scores, tool_calls
from services.runs.scores import RunScore

# The first of these that any test has is the result of the whole run.
RESULTS = ("failed", "unfinished", "passed", "unscored")
# How many earlier runs are looked through for one to compare with.
LOOK_BACK = 200
_PLAIN = col(Experiment.override).is_(None)
_SCHEDULED = col(Experiment.schedule_id).is_not(None)
# A test run's summary has an entry for each check of each test, which takes long to read for many runs.
_WITHOUT_SUMMARY = joinedload(Experiment.progress).defer(ExperimentProgress.summary, raiseload=True)  # type: ignore[arg-type]

_ROWS = """
    SELECT ei.item_id, ei.pair_key, ei.item_result, item.expected, run.*
    FROM experiment_items ei
    CROSS JOIN LATERAL (
        SELECT expected FROM items WHERE dataset_id = :dataset AND id = ei.item_id AND added_in = ei.added_in OFFSET 0
    ) item
    LEFT JOIN LATERAL (
        SELECT seq, attempt, outcome, error, out_of_turns FROM runs
        WHERE experiment_id = :id AND seq >= ei.position * :repeats AND seq < (ei.position + 1) * :repeats
            AND state = 'done' OFFSET 0
    ) run ON true
    WHERE ei.experiment_id = :id AND ei.item_id > 0 AND (:every OR ei.item_id = ANY(CAST(:tests AS bigint[])))
    ORDER BY ei.item_id, run.seq
"""


@dataclass
class Tested:
    result: TestResult
    # The test's key, and its checks by id, as they read in that run.
    key: int
    checks: dict[str, dict[str, Any]]


class ResultReader:
    """Reads one agent's results as one caller may see them."""

    def __init__(self, caller: Caller, redacted: set[int], names: dict[int, str]) -> None:
        self._db = caller.db
        self.redacted = redacted
        self.names = names

    @classmethod
    async def open(cls, caller: Caller, agent_id: int) -> "ResultReader":
        redacted = await held_out.redacted_tests(caller, agent_id)
        return cls(caller, redacted, await store.names_of(caller.db, agent_id, redacted))

    async def read(self, experiment: Experiment, only: Collection[int] | None = None) -> dict[int, Tested]:
        version = await self._db.get_one(AgentVersion, experiment.version_id)
        where = {"id": experiment.id, "dataset": experiment.dataset_id, "repeats": experiment.repeats}
        rows = (await sql(self._db, _ROWS, **where, every=only is None, tests=list(only or ()))).all()
        given = await scores.of_runs(self._db, (run_id(experiment.id, row.seq) for row in rows if row.seq is not None))
        tests = {
            test_id: self._tested(experiment, version.number, list(own), given)
            for test_id, own in groupby(rows, lambda row: row.item_id)
        }
        short = {run_id(experiment.id, row.seq): row.attempt for row in rows if row.outcome not in (None, "passed")}
        refusals = await tool_calls.first_refusals(self._db, short) if short else {}
        for test in tests.values():
            test.result.refusal = next((refusals[run.id] for run in test.result.runs if run.id in refusals), None)
        return tests

    def _tested(
        self, experiment: Experiment, version: int, rows: Sequence[Row[Any]], given: Mapping[str, list[RunScore]]
    ) -> Tested:
        ref, runs = rows[0], [row for row in rows if row.seq is not None]
        redacted = ref.item_id in self.redacted
        result = TestResult(
            test_id=ref.item_id,
            name=self.names[ref.item_id],
            experiment_id=experiment.id,
            version=version,
            override=experiment.override is not None,
            created_at=experiment.created_at,
            result=result_of(
                read_item_result(redaction.redact_item_result(ref.item_result) if redacted else ref.item_result),
                experiment.repeats,
            ),
        )
        if redacted:
            return Tested(result, 0, {})
        checks = {check["id"]: check for check in (jsontext.stored(ref.expected) or {}).get("checks", [])}
        by_run = [_by_name(given[run_id(experiment.id, run.seq)]) for run in runs]
        result.error = next((jsontext.stored(run.error) for run in runs if run.error), None)
        result.runs = [
            RunBrief(
                id=run_id(experiment.id, run.seq),
                repeat=run.seq % experiment.repeats + 1,
                outcome=run.outcome,
                out_of_turns=run.out_of_turns,
            )
            for run in runs
        ]
        result.checks = [_check_result(check, by_run, result, experiment.repeats) for check in checks.values()]
        return Tested(result, ref.pair_key, checks)


def _by_name(given: list[RunScore]) -> dict[str, Score]:
    return {score.name: score for own in scores.by_evaluator(given).values() for score in own}


def _check_result(check: dict[str, Any], by_run: list[dict[str, Score]], test: TestResult, repeats: int) -> CheckResult:
    given = [run[check["id"]] for run in by_run if check["id"] in run]
    passed = sum(score.passed is True for score in given)
    failures = [score.reason for score in given if score.passed is False]
    reasons = failures + [score.reason for score in given if score.passed is None]
    if failures:
        result = "failed"
    elif len(given) < repeats:
        # A run that ended as an error, or by asking, was never checked.
        result = "failed" if test.result == "failed" and len(given) < len(by_run) else "unfinished"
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


async def _totals(caller: Caller, experiment: Experiment) -> dict[str, int]:
    item_results = await redaction.readable_item_results(caller, experiment)
    counts: Counter[str] = Counter(result_in(item_result, experiment.repeats) for item_result in item_results)
    return {result: counts[result] for result in RESULTS}


def _result_of(totals: Mapping[str, int]) -> str:
    return next(result for result in RESULTS if totals[result])


async def run_view(caller: Caller, experiment: Experiment) -> TestRunView:
    totals = await _totals(caller, experiment)
    return TestRunView(**dict(await views.view_of(caller, experiment)), result=_result_of(totals), totals=totals)


def _main_runs(caller: Caller, agent: Agent) -> SelectOfScalar[Experiment]:
    query = views.own_experiments(caller).where(Experiment.agent_id == agent.id, Experiment.kind == KIND)
    return query.where(col(Experiment.branch).is_(None))


async def list_test_runs(caller: Caller, agent: Agent, paging: Paging) -> Page[TestRunView]:
    """Newest first."""
    rows, cursor = await read_page(caller.db, _main_runs(caller, agent), Experiment.number, paging, newest_first=True)
    return Page(items=[await run_view(caller, experiment) for experiment in rows], next=cursor)


@dataclass
class TestRunBrief:
    """Enough of a test run for a row of a list."""

    id: str
    status: str
    result: str
    totals: dict[str, int]
    version: int
    override: dict[str, Any] | None
    repeats: int
    spent: Spent
    started_by: str
    created_at: datetime


async def list_briefs(caller: Caller, agent: Agent, paging: Paging) -> Page[TestRunBrief]:
    """Newest first."""
    query = _main_runs(caller, agent).options(_WITHOUT_SUMMARY)
    rows, cursor = await read_page(caller.db, query, Experiment.number, paging, newest_first=True)
    return Page.model_construct(items=[await _brief(caller, experiment) for experiment in rows], next=cursor)


async def _brief(caller: Caller, experiment: Experiment) -> TestRunBrief:
    totals = await _totals(caller, experiment)
    return TestRunBrief(
        **experiment.model_dump(include={"id", "override", "repeats", "started_by", "created_at"}),
        status=experiment.progress.status,
        result=_result_of(totals),
        totals=totals,
        version=(await versions.version_of(caller.db, experiment)).number,
        spent=await views.spent_by(caller, experiment),
    )


async def fingerprint_under_test(caller: Caller, agent: Agent) -> str | None:
    """The fingerprint of the content that is being worked on, whose results count as the tests' latest.

    That is the draft, if it has changes. Otherwise it is the candidate or the live version that somebody tested last,
    as an eval file does. A schedule only watches the live version, so its runs do not decide this.
    """
    draft = None if agent.live is None else await drafts.view(caller, agent)
    if draft and draft.changes:
        return draft.fingerprint
    query = _main_runs(caller, agent).where(_PLAIN, ~_SCHEDULED).order_by(col(Experiment.number).desc())
    query = query.join(AgentVersion, col(AgentVersion.id) == Experiment.version_id)
    query = query.where(or_(col(AgentVersion.candidate), AgentVersion.number == agent.live))
    if last := (await caller.db.exec(query.limit(1))).first():
        version = await caller.db.get_one(AgentVersion, last.version_id)
        return await versions.current_fingerprint(caller.db, agent, version)
    return draft.fingerprint if draft else None


def latest_first(caller: Caller, agent: Agent, under_test: str | None) -> SelectOfScalar[Experiment]:
    """The runs without an override: first those of the content under test, and last a schedule's on another."""
    rank = case((col(Experiment.fingerprint) == under_test, 0), (_SCHEDULED, 2), else_=1)
    return _main_runs(caller, agent).where(_PLAIN).order_by(rank, col(Experiment.number).desc())


async def latest_run(caller: Caller, agent: Agent) -> tuple[TestRunView | None, bool]:
    """The latest test run, and whether it is outdated, being of another content than the one under test."""
    under_test = await fingerprint_under_test(caller, agent)
    found = (await caller.db.exec(latest_first(caller, agent, under_test).limit(1))).first()
    return (await run_view(caller, found), found.fingerprint != under_test) if found else (None, False)


async def find_test_run(caller: Caller, agent: Agent, experiment_id: str) -> Experiment:
    experiment = await views.find_experiment(caller, experiment_id, will_redact=True)
    if (experiment.agent_id, experiment.kind) != (agent.id, KIND):
        raise NotFound(f"{experiment_id} is not a test run of the agent {agent.name!r}.")
    return experiment


async def report(caller: Caller, agent: Agent, experiment: Experiment, compared_with: str | None) -> TestReport:
    reader = await ResultReader.open(caller, agent.id)
    tests = await reader.read(experiment)
    other = compared_with or await _run_before(caller, experiment, set(tests))
    before = await reader.read(await find_test_run(caller, agent, other)) if other else {}
    return TestReport(
        **dict(await run_view(caller, experiment)),
        models=await _models(caller, experiment, reader.redacted),
        tests=[tested.result for tested in tests.values()],
        compared_with=other,
        not_compared=sum(key not in before or not before[key].result.runs for key in tests) if other else 0,
        changes=[change for key, now in tests.items() if key in before for change in _changes(before[key], now)],
    )


async def _run_before(caller: Caller, experiment: Experiment, tests: set[int]) -> str | None:
    """The newest earlier run without an override that has the most of these tests."""
    query = select_experiments().where(Experiment.agent_id == experiment.agent_id, Experiment.kind == KIND, _PLAIN)
    query = query.where(ExperimentProgress.status == "completed", Experiment.number < experiment.number)
    # A branch's own earlier run serves only while the main branch has none.
    query = query.where(baselines.seen_from(experiment)).order_by(col(Experiment.branch).is_not(None))
    # A schedule tests the live version and people test their changes, so each follows its own runs.
    query = query.order_by(col(Experiment.schedule_id).is_distinct_from(experiment.schedule_id))
    best, most = None, 0
    query = query.order_by(col(Experiment.number).desc()).limit(LOOK_BACK).options(_WITHOUT_SUMMARY)
    for earlier in await caller.db.exec(query):
        tried = await _tests_tried(caller.db, earlier)
        if len(tests & tried) > most:
            best, most = earlier.id, len(tests & tried)
        # What a run of all tests lacks was added later, so no older run has it either.
        if tests <= tried or len(tried) == await items.count_items(
            caller.db, earlier.dataset_id, earlier.dataset_revision
        ):
            break
    return best


async def _tests_tried(db: Session, experiment: Experiment) -> set[int]:
    """Those of its tests that were not cut short or spoiled by us."""
    rows = await sql(
        db, "SELECT item_id, item_result FROM experiment_items WHERE experiment_id = :id", id=experiment.id
    )
    return {row.item_id for row in rows if any(run.fault != "platform" for run in read_item_result(row.item_result))}


async def _models(caller: Caller, experiment: Experiment, redacted: set[int]) -> list[str]:
    query = """
        SELECT DISTINCT used FROM runs WHERE experiment_id = :id AND used IS NOT NULL AND seq / :repeats NOT IN (
            SELECT position FROM experiment_items
            WHERE experiment_id = :id AND item_id = ANY(CAST(:redacted AS bigint[]))
        )
    """
    found = await sql(caller.db, query, id=experiment.id, repeats=experiment.repeats, redacted=list(redacted))
    return sorted({model for used in found.scalars() for model in jsontext.stored(used)["models"]})


def _changes(before: Tested, after: Tested) -> Iterator[CheckChange]:
    """The checks that started or stopped passing. A check that is new has nothing before it."""
    test: dict[str, Any] = {"test_id": after.result.test_id, "test": after.result.name}
    if not after.checks and before.result.result != after.result.result:
        results: dict[str, Any] = {"before": before.result.result, "after": after.result.result}
        yield CheckChange(**test, **results, check_id=None, description="The test as a whole", edited=False)
    earlier = {check.id: check.result for check in before.result.checks}
    for check in after.result.checks:
        if earlier.get(check.id) != check.result and "unfinished" not in (earlier.get(check.id), check.result):
            same = json_equal(substance(before.checks.get(check.id, {})), substance(after.checks[check.id]))
            yield CheckChange(
                **test,
                check_id=check.id,
                description=check.description,
                before=earlier.get(check.id),
                after=check.result,
                edited=not same or before.key != after.key,
            )
