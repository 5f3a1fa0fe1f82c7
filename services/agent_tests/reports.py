"""Test runs: their totals, and what changed since an earlier one."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from sqlmodel import col, select

from models import jsontext
from models.shapes.agent_tests import CheckChange, TestReport, TestRunView
from models.shapes.base import Page, Paging
from models.tables.agents import Agent
from models.tables.experiments import Experiment
from scoring.checks import substance
from scoring.readiness import result_in
from scoring.values import json_equal
from services.agent_tests.results import ResultReader, Tested
from services.agent_tests.scenario import KIND
from services.caller import Caller, read_page
from services.database import sql
from services.errors import NotFound
from services.experiments import baselines, reading, sealing

# The first of these that any test has is the result of the whole run.
RESULTS = ("failed", "unfinished", "passed", "unscored")


async def run_view(caller: Caller, experiment: Experiment) -> TestRunView:
    rollups = await sealing.readable_rollups(caller, experiment)
    counts: Counter[str] = Counter(result_in(rollup, experiment.repeats) for rollup in rollups)
    return TestRunView(
        **dict(await reading.view(caller, experiment)),
        result=next(result for result in RESULTS if counts[result]),
        totals={result: counts[result] for result in RESULTS},
    )


async def list_test_runs(caller: Caller, agent: Agent, paging: Paging, *, overrides: bool = True) -> Page[TestRunView]:
    """Newest first. Without `overrides`, only the runs of the agent as it is."""
    query = reading.own_experiments(caller).where(Experiment.agent_id == agent.id, Experiment.kind == KIND)
    query = query if overrides else query.where(col(Experiment.override).is_(None))
    query = query.where(col(Experiment.branch).is_(None))
    rows, cursor = await read_page(caller.db, query, Experiment.number, paging, newest_first=True)
    return Page(items=[await run_view(caller, experiment) for experiment in rows], next=cursor)


async def find_test_run(caller: Caller, agent: Agent, experiment_id: str) -> Experiment:
    experiment = await reading.find_experiment(caller, experiment_id, will_seal=True)
    if (experiment.agent_id, experiment.kind) != (agent.id, KIND):
        raise NotFound(f"{experiment_id} is not a test run of the agent {agent.name!r}.")
    return experiment


async def report(caller: Caller, agent: Agent, experiment: Experiment, compared_with: str | None) -> TestReport:
    reader = await ResultReader.open(caller, agent.id)
    tests, other = await reader.read(experiment), compared_with or await _run_before(caller, experiment)
    before = await reader.read(await find_test_run(caller, agent, other)) if other else {}
    return TestReport(
        **dict(await run_view(caller, experiment)),
        models=await _models(caller, experiment, reader.sealed),
        tests=[tested.result for tested in tests.values()],
        compared_with=other,
        changes=[change for key, now in tests.items() if key in before for change in _changes(before[key], now)],
    )


async def _run_before(caller: Caller, experiment: Experiment) -> str | None:
    query = select(Experiment.id).where(Experiment.agent_id == experiment.agent_id, Experiment.kind == KIND)
    query = query.where(Experiment.status == "completed", Experiment.number < experiment.number)
    # A branch's own earlier run serves only while the main branch has none.
    query = query.where(baselines.seen_from(experiment)).order_by(col(Experiment.branch).is_not(None))
    return (await caller.db.exec(query.order_by(col(Experiment.number).desc()).limit(1))).first()


async def _models(caller: Caller, experiment: Experiment, sealed: set[int]) -> list[str]:
    query = """
        SELECT DISTINCT used FROM runs WHERE experiment_id = :id AND used IS NOT NULL AND seq / :repeats NOT IN (
            SELECT turn FROM experiment_items WHERE experiment_id = :id AND item_id = ANY(CAST(:sealed AS bigint[]))
        )
    """
    found = await sql(caller.db, query, id=experiment.id, repeats=experiment.repeats, sealed=list(sealed))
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
