"""Conversations, the tests made of them, their checks and runs, and Builder."""

from typing import Annotated

from fastapi import Query, Request

from api.auth import Member, Reader, Runner
from api.routers.agents import get_draft
from api.routes import IdempotencyKey, Paged, PathId, QueryId, edits, make_router
from models.schemas.base import Page
from models.schemas.conversation_tests import (
    Acceptance,
    Accepted,
    AppliedTests,
    Check,
    ConversationSummary,
    ConversationView,
    FixWanted,
    Freezing,
    FrozenTest,
    ListedConversation,
    NewConversation,
    NewProposal,
    NewTest,
    NewTestRun,
    ProposalView,
    Readiness,
    TestChange,
    TestDetail,
    TestFile,
    TestReport,
    TestRunView,
    TestsWanted,
    TestView,
)
from models.tables.agents import Agent
from services.agents import drafts, versions
from services.conversation_tests import builder, erasure, freezing, reports, store, test_runs, views
from services.conversation_tests import edits as test_edits
from services.core.caller import Caller
from services.production import conversations
from services.releases import deployments

conversations_router = make_router("Conversations", "/agents/{agent}/conversations")


@conversations_router.post("", status_code=201)
async def create_conversation(caller: Member, agent: str, body: NewConversation) -> ConversationSummary:
    return conversations.summary(await conversations.create_conversation(caller, await caller.find(Agent, agent), body))


@conversations_router.get("")
async def list_conversations(caller: Reader, agent: str, paging: Paged) -> Page[ListedConversation]:
    return await conversations.list_conversations(caller, await caller.find(Agent, agent), paging)


@conversations_router.get("/{conversation}")
async def get_conversation(caller: Reader, agent: str, conversation: PathId) -> ConversationView:
    found = await conversations.find_conversation(caller, await caller.find(Agent, agent), conversation)
    return conversations.view(found)


@conversations_router.delete("/{conversation}", status_code=204)
async def delete_conversation(caller: Member, agent: str, conversation: PathId) -> None:
    """Erases the content of its session's runs too. Tests saved from it keep their copies until they are removed."""
    await conversations.delete_conversation(caller, await caller.find(Agent, agent), conversation)


router = make_router("Conversation tests", "/agents/{agent}")


async def _to_edit(caller: Caller, name: str, test_id: int) -> tuple[Agent, store.Test]:
    agent = await caller.find(Agent, name, locked=True)
    return agent, await store.find_test(caller.db, agent, test_id)


@router.post("/tests", status_code=201)
async def add_test(caller: Member, agent: str, body: NewTest) -> TestDetail:
    """It applies at once, to every version."""
    found = await caller.find(Agent, agent, locked=True)
    return views.unrun(await test_edits.add_test(caller, found, body))


@router.put("/tests")
async def apply_test_file(caller: Member, agent: str, body: TestFile) -> AppliedTests:
    """Make the tests that came from one file match it, by name. Other tests are left alone."""
    return await test_edits.apply_file(caller, await caller.find(Agent, agent, locked=True), body)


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
    await test_edits.change_test(caller, *found, body, body.model_fields_set)
    return await views.detail(caller, *found)


@router.delete("/tests/{test}", status_code=204)
@edits(get_test, locks=Agent)
async def remove_test(caller: Member, agent: str, test: PathId) -> None:
    """Erases its content everywhere, transcripts included. Its verdicts stay. It may be a branch's own."""
    await erasure.remove_by_id(caller.db, await caller.find(Agent, agent, locked=True), test)


@router.post("/tests/{test}/checks", status_code=201)
@edits(get_test, locks=Agent)
async def add_check(caller: Member, agent: str, test: PathId, body: Check) -> TestDetail:
    found = await _to_edit(caller, agent, test)
    await test_edits.add_check(caller, *found, body)
    return await views.detail(caller, *found)


@router.patch("/tests/{test}/checks/{check}")
@edits(get_test, locks=Agent)
async def change_check(caller: Member, agent: str, test: PathId, check: str, body: Check) -> TestDetail:
    """Only the fields that are given change, and never the `op`."""
    found = await _to_edit(caller, agent, test)
    await test_edits.change_check(caller, *found, check, body)
    return await views.detail(caller, *found)


@router.delete("/tests/{test}/checks/{check}", status_code=204)
@edits(get_test, locks=Agent)
async def remove_check(caller: Member, agent: str, test: PathId, check: str) -> None:
    await test_edits.remove_check(caller, *await _to_edit(caller, agent, test), check)


@router.post("/test-runs", status_code=201)
async def start_test_run(
    caller: Runner, agent: str, body: NewTestRun | None = None, key: IdempotencyKey = None
) -> TestRunView:
    """It is an experiment, so wait for it, cancel it and read its runs under `/experiments`."""
    return await reports.run_view(caller, await test_runs.start_tests(caller, agent, body or NewTestRun(), key))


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
        return await deployments.readiness(caller, found, await drafts.draft_content(caller, found))
    chosen = await versions.find_version(caller.db, found, version)
    return await deployments.readiness(caller, found, chosen.model_dump(include=versions.CONTENT))


runs_router = make_router("Conversation tests", "/runs/{run}")


@runs_router.post("/freeze")
async def freeze_run(caller: Member, run: str, body: Freezing | None = None) -> FrozenTest:
    """Make a scripted test that says what this run's simulated user said."""
    return await freezing.freeze(caller, run, body or Freezing())


builder_router = make_router("Builder", "/agents/{agent}")


@builder_router.post("/builder/tests", status_code=202)
async def ask_builder_for_tests(caller: Runner, agent: str, body: TestsWanted | None = None) -> ProposalView:
    """A first set of tests, from the agent's instructions and tools."""
    found = await caller.find(Agent, agent, locked=True)
    return ProposalView.model_validate(await builder.ask_for_tests(caller, found, body or TestsWanted()))


@builder_router.post("/builder/fix", status_code=202)
async def ask_builder_for_a_fix(caller: Runner, agent: str, body: FixWanted | None = None) -> ProposalView:
    """An override, written from a test run's failures and tried as a new test run."""
    found = await caller.find(Agent, agent)
    return ProposalView.model_validate(await builder.ask_for_fix(caller, found, body or FixWanted()))


@builder_router.post("/proposals", status_code=201)
async def propose_tests(caller: Runner, agent: str, body: NewProposal) -> ProposalView:
    """How a token with the `builder` role offers tests."""
    return ProposalView.model_validate(await builder.propose_tests(caller, await caller.find(Agent, agent), body))


@builder_router.get("/proposals")
async def list_proposals(caller: Reader, agent: str, paging: Paged) -> Page[ProposalView]:
    return await builder.list_proposals(caller, await caller.find(Agent, agent), paging)


@builder_router.get("/proposals/{proposal}")
async def get_proposal(
    caller: Reader, agent: str, proposal: PathId, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> ProposalView:
    """With `wait`, answers as soon as Builder has finished, or after that many seconds."""
    return ProposalView.model_validate(await builder.wait_for(caller, await caller.find(Agent, agent), proposal, wait))


@builder_router.post("/proposals/{proposal}/accept")
@edits(get_draft, locks=Agent)
async def accept_proposal(
    caller: Member, agent: str, proposal: PathId, request: Request, body: Acceptance | None = None
) -> Accepted:
    """Tests are saved; a fix goes into the agent's draft.

    A fix that would undo an edit which Builder never saw is refused, unless `If-Match` holds the draft's ETag.
    """
    found = await caller.find(Agent, agent, locked=True)
    chosen = await builder.find_proposal(caller, found, proposal)
    has_read_draft = "If-Match" in request.headers
    return await builder.accept(caller, found, chosen, body or Acceptance(), has_read_draft=has_read_draft)


@builder_router.post("/proposals/{proposal}/dismiss")
async def dismiss_proposal(caller: Member, agent: str, proposal: PathId) -> ProposalView:
    found = await caller.find(Agent, agent, locked=True)
    return ProposalView.model_validate(builder.dismiss(await builder.find_proposal(caller, found, proposal)))
