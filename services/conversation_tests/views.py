"""Tests as they now read, each with how it did."""

from collections import defaultdict
from typing import Any

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import TestDetail, TestView
from models.tables.agents import Agent
from models.tables.conversations import AgentTest, Conversation
from models.tables.experiments import Experiment, ExperimentProgress
from scoring.evaluators.checks import describe
from scoring.values import json_equal
from services.conversation_tests import reports, store
from services.conversation_tests.reports import ResultReader, Tested
from services.conversation_tests.store import Test
from services.core.caller import Caller, read_page
from services.core.database import sql

RECENT = 10
_HAS_TEST = "SELECT 1 FROM experiment_items WHERE experiment_id = run.id AND item_id = test.id AND item_id > 0 OFFSET 0"
_RECENT_RUNS = f"""
    SELECT run.id FROM (SELECT CAST(:test AS bigint) AS id) test, experiments run, LATERAL ({_HAS_TEST}) ei
    WHERE run.agent_id = :agent AND run.kind = 'tests' AND run.branch IS NULL ORDER BY run.number DESC LIMIT :most
"""
_FIRST_RUN_OF_EACH = f"""
    SELECT test.id AS test_id, found.id FROM unnest(CAST(:tests AS bigint[])) AS test(id), LATERAL (
        SELECT run.id FROM unnest(CAST(:runs AS text[])) WITH ORDINALITY AS run(id, place), LATERAL ({_HAS_TEST}) ei
        ORDER BY run.place LIMIT 1
    ) found
"""


async def list_tests(caller: Caller, agent: Agent, paging: Paging) -> Page[TestView]:
    rows, cursor = await read_page(caller.db, store.current_rows(agent), AgentTest.id, paging)
    tests = await store.with_scenarios(caller.db, agent, list(rows))
    return Page(items=await _views(caller, agent, await ResultReader.open(caller, agent.id), tests), next=cursor)


async def detail(caller: Caller, agent: Agent, test: Test) -> TestDetail:
    reader = await ResultReader.open(caller, agent.id)
    [view] = await _views(caller, agent, reader, [test])
    runs = (await sql(caller.db, _RECENT_RUNS, agent=agent.id, test=test.row.id, most=RECENT)).scalars().all()
    recent = [await reader.read(await caller.db.get_one(Experiment, run), [test.row.id]) for run in runs]
    recording = None if view.sealed else (test.row.recording or {}).get("transcript")
    return TestDetail(**dict(view), recording=recording, recent=[each[test.row.id].result for each in recent])


def unrun(test: Test) -> TestDetail:
    """A test that was only just added."""
    view = _view(test, test.row.name, None, {test.row.conversation_id or 0})
    return TestDetail(**dict(view), recording=(test.row.recording or {}).get("transcript"))


async def _latest(
    caller: Caller, agent: Agent, reader: ResultReader, ids: list[int]
) -> tuple[dict[int, Tested], set[int]]:
    """Each test's latest result, and the tests for which that is not of the content under test."""
    under_test = await reports.fingerprint_under_test(caller, agent)
    completed = reports.latest_first(caller, agent, under_test).where(ExperimentProgress.status == "completed")
    runs = list(await caller.db.scalars(completed.with_only_columns(col(Experiment.id))))
    by_run = defaultdict(list)
    for row in await sql(caller.db, _FIRST_RUN_OF_EACH, tests=ids, runs=runs):
        by_run[row.id].append(row.test_id)
    latest: dict[int, Tested] = {}
    outdated: set[int] = set()
    for experiment_id, test_ids in by_run.items():
        experiment = await caller.db.get_one(Experiment, experiment_id)
        latest |= await reader.read(experiment, test_ids)
        outdated.update(test_ids if experiment.fingerprint != under_test else ())
    return latest, outdated


async def _views(caller: Caller, agent: Agent, reader: ResultReader, tests: list[Test]) -> list[TestView]:
    latest, outdated = await _latest(caller, agent, reader, [test.row.id for test in tests])
    sources = [test.row.conversation_id for test in tests if test.row.conversation_id]
    present = set(await caller.db.exec(select(Conversation.id).where(col(Conversation.id).in_(sources))))
    views = [
        _view(
            test, reader.names[test.row.id], latest.get(test.row.id), present, redacted=test.row.id in reader.redacted
        )
        for test in tests
    ]
    return [view.model_copy(update={"outdated": view.id in outdated}) for view in views]


def _view(test: Test, name: str, tested: Tested | None, conversations: set[int], *, redacted: bool = False) -> TestView:
    row, scenario = test.row, test.scenario
    known: dict[str, Any] = {"id": row.id, "name": name, "latest": tested and tested.result}
    if redacted:
        return TestView(**known, held_out=True, sealed=True)
    return TestView(
        **known,
        held_out=row.held_out,
        type=scenario.type,
        says=scenario.says,
        user=scenario.user,
        tools=scenario.tools,
        world=scenario.world,
        state=scenario.state,
        ignore=scenario.ignore,
        recorded_holds=scenario.recorded_holds,
        checks=[_check_view(check, tested) for check in scenario.checks],
        conversation=row.conversation_id,
        conversation_gone=row.conversation_id is not None and row.conversation_id not in conversations,
        origin=test.origin,
        changed=tested is not None and tested.key != test.key,
    )


def label_of(check: dict[str, Any]) -> str:
    """A check in words, whether it is saved or only proposed."""
    return describe(check)


def _check_view(check: dict[str, Any], tested: Tested | None) -> dict[str, Any]:
    view = check | {"label": label_of(check), "changed": False, "status": "Not run yet", "latest": None}
    if tested is None or check["id"] not in tested.checks:
        return view
    if not json_equal(tested.checks[check["id"]], check):
        return view | {"changed": True, "status": "Changed since the last run"}
    latest = next(result for result in tested.result.checks if result.id == check["id"])
    return view | {"status": latest.summary, "latest": latest}
