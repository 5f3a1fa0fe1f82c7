"""Conversation tests, their checks and their runs."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader, Runner
from api.exact import make_router
from api.params import IdempotencyKey, Paged, PathId, QueryId
from api.preconditions import edits
from models.shapes.agent_tests import (
    AppliedTests,
    Check,
    NewTest,
    NewTestRun,
    Readiness,
    TestChange,
    TestDetail,
    TestFile,
    TestReport,
    TestRunView,
    TestView,
)
from models.shapes.base import Page
from models.tables.agents import Agent
from services import drafts, versions
from services.agent_tests import editing, erasing, reports, requirement, running, store, views
from services.caller import Caller

router = make_router("Conversation tests", "/agents/{agent}")


async def _to_edit(caller: Caller, name: str, test_id: int) -> tuple[Agent, store.Test]:
    agent = await caller.find(Agent, name, locked=True)
    return agent, await store.find_test(caller.db, agent, test_id)


@router.post("/tests", status_code=201)
async def add_test(caller: Member, agent: str, body: NewTest) -> TestDetail:
    """It applies at once, to every version."""
    found = await caller.find(Agent, agent, locked=True)
    return views.unrun(await editing.add_test(caller, found, body))


@router.put("/tests")
async def apply_test_file(caller: Member, agent: str, body: TestFile) -> AppliedTests:
    """Make the tests that came from one file match it, by name. Other tests are left alone."""
    return await editing.apply_file(caller, await caller.find(Agent, agent, locked=True), body)


@router.get("/tests")
async def list_tests(caller: Reader, agent: str, paging: Paged) -> Page[TestView]:
    return await views.list_tests(caller, await caller.find(Agent, agent), paging)


@router.get("/tests/{test}")
async def get_test(caller: Reader, agent: str, test: PathId) -> TestDetail:
    found = await caller.find(Agent, agent)
    return await views.detail(caller, found, await store.find_test(caller.db, found, test))


@router.patch("/tests/{test}")
@edits(get_test, locks=Agent)
async def change_test(caller: Member, agent: str, test: PathId, body: TestChange) -> TestDetail:
    found = await _to_edit(caller, agent, test)
    await editing.change_test(caller, *found, body, body.model_fields_set)
    return await views.detail(caller, *found)


@router.delete("/tests/{test}", status_code=204)
@edits(get_test, locks=Agent)
async def remove_test(caller: Member, agent: str, test: PathId) -> None:
    """Erases its content everywhere, transcripts included. Its verdicts stay. It may be a branch's own."""
    await erasing.remove_by_id(caller.db, await caller.find(Agent, agent, locked=True), test)


@router.post("/tests/{test}/checks", status_code=201)
@edits(get_test, locks=Agent)
async def add_check(caller: Member, agent: str, test: PathId, body: Check) -> TestDetail:
    found = await _to_edit(caller, agent, test)
    await editing.add_check(caller, *found, body)
    return await views.detail(caller, *found)


@router.patch("/tests/{test}/checks/{check}")
@edits(get_test, locks=Agent)
async def change_check(caller: Member, agent: str, test: PathId, check: str, body: Check) -> TestDetail:
    """Only the fields that are given change, and never the `op`."""
    found = await _to_edit(caller, agent, test)
    await editing.change_check(caller, *found, check, body)
    return await views.detail(caller, *found)


@router.delete("/tests/{test}/checks/{check}", status_code=204)
@edits(get_test, locks=Agent)
async def remove_check(caller: Member, agent: str, test: PathId, check: str) -> None:
    await editing.remove_check(caller, *await _to_edit(caller, agent, test), check)


@router.post("/test-runs", status_code=201)
async def start_test_run(
    caller: Runner, agent: str, body: NewTestRun | None = None, key: IdempotencyKey = None
) -> TestRunView:
    """It is an experiment, so wait for it, cancel it and read its runs under `/experiments`."""
    return await reports.run_view(caller, await running.start_tests(caller, agent, body or NewTestRun(), key))


@router.get("/test-runs")
async def list_test_runs(caller: Reader, agent: str, paging: Paged) -> Page[TestRunView]:
    return await reports.list_test_runs(caller, await caller.find(Agent, agent), paging)


@router.get("/test-runs/{experiment}")
async def get_test_report(
    caller: Reader, agent: str, experiment: str, other: Annotated[str | None, Query(alias="with")] = None
) -> TestReport:
    """Each test's result, and what changed since the run before or the one named by `with`."""
    found = await caller.find(Agent, agent)
    return await reports.report(caller, found, await reports.find_test_run(caller, found, experiment), other)


@router.get("/readiness")
async def get_readiness(caller: Reader, agent: str, version: QueryId = None) -> Readiness:
    """What the publish requirement says of the draft, or of a version."""
    found = await caller.find(Agent, agent)
    if version is None:
        return await requirement.readiness(caller, found, await drafts.draft_content(caller, found))
    chosen = await versions.find_version(caller.db, found, version)
    return await requirement.readiness(caller, found, chosen.model_dump(include=versions.CONTENT))
