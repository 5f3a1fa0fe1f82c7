"""Tests as they now read, each with how it did."""

from collections import defaultdict
from typing import Any

from sqlmodel import col, select

from models.shapes.agent_tests import TestDetail, TestView
from models.shapes.base import Page, Paging
from models.tables.agents import Agent
from models.tables.conversations import AgentTest, Conversation
from models.tables.experiments import Experiment
from scoring.checks import describe
from scoring.values import json_equal
from services.agent_tests import store
from services.agent_tests.results import ResultReader, Tested
from services.agent_tests.store import Test
from services.caller import Caller, read_page
from services.database import sql

RECENT = 10
_RUNS_OF_TESTS = """
    SELECT test.id AS test_id, run.id FROM unnest(CAST(:tests AS bigint[])) AS test(id), LATERAL (
        SELECT e.id FROM experiments e, LATERAL (
            SELECT 1 FROM experiment_items WHERE experiment_id = e.id AND item_id = test.id AND item_id > 0 OFFSET 0
        ) pin
        WHERE e.agent_id = :agent AND e.kind = 'tests' AND e.branch IS NULL
            AND (:any OR (e.status = 'completed' AND e.override IS NULL))
        ORDER BY e.number DESC LIMIT :most
    ) run
"""


async def list_tests(caller: Caller, agent: Agent, paging: Paging) -> Page[TestView]:
    rows, cursor = await read_page(caller.db, store.current_rows(agent), AgentTest.id, paging)
    tests = await store.with_scenarios(caller.db, agent, list(rows))
    return Page(items=await _views(caller, agent, await ResultReader.open(caller, agent.id), tests), next=cursor)


async def detail(caller: Caller, agent: Agent, test: Test) -> TestDetail:
    reader = await ResultReader.open(caller, agent.id)
    [view] = await _views(caller, agent, reader, [test])
    recent = await _results(caller, agent, reader, [test.row.id], most=RECENT, any=True)
    recording = None if view.sealed else (test.row.recording or {}).get("transcript")
    return TestDetail(**dict(view), recording=recording, recent=[tested.result for tested in recent])


def unrun(test: Test) -> TestDetail:
    """A test that was only just added."""
    view = _view(test, test.row.name, None, {test.row.conversation_id or 0})
    return TestDetail(**dict(view), recording=(test.row.recording or {}).get("transcript"))


async def _results(caller: Caller, agent: Agent, reader: ResultReader, ids: list[int], **which: Any) -> list[Tested]:
    by_run = defaultdict(list)
    for row in await sql(caller.db, _RUNS_OF_TESTS, agent=agent.id, tests=ids, **which):
        by_run[row.id].append(row.test_id)
    found: list[Tested] = []
    for experiment_id, test_ids in by_run.items():
        found += (await reader.read(await caller.db.get_one(Experiment, experiment_id), test_ids)).values()
    return found


async def _views(caller: Caller, agent: Agent, reader: ResultReader, tests: list[Test]) -> list[TestView]:
    results = await _results(caller, agent, reader, [test.row.id for test in tests], most=1, any=False)
    latest = {tested.result.test_id: tested for tested in results}
    sources = [test.row.conversation_id for test in tests if test.row.conversation_id]
    present = set(await caller.db.exec(select(Conversation.id).where(col(Conversation.id).in_(sources))))
    return [
        _view(test, reader.names[test.row.id], latest.get(test.row.id), present, sealed=test.row.id in reader.sealed)
        for test in tests
    ]


def _view(test: Test, name: str, tested: Tested | None, conversations: set[int], *, sealed: bool = False) -> TestView:
    row, scenario = test.row, test.scenario
    known: dict[str, Any] = {"id": row.id, "name": name, "latest": tested and tested.result}
    if sealed:
        return TestView(**known, held_out=True, sealed=True)
    return TestView(
        **known,
        held_out=row.held_out,
        type=scenario.type,
        says=scenario.says,
        tools=scenario.tools,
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
