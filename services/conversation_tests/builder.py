"""Builder: asking it for tests or a fix, its own work, and accepting or dismissing what it proposes.

It reads as the `builder` role, whoever asked, so held-out tests never reach its model.
"""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError
from sqlmodel import col

from activities import contracts
from models.schemas.agents import DraftChange
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import (
    Acceptance,
    Accepted,
    FixWanted,
    NewProposal,
    NewTest,
    NewTestRun,
    ProposalView,
    TestsWanted,
)
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import Proposal
from models.tables.experiments import Experiment, ExperimentProgress
from scoring import builder_prompts
from scoring.errors import Malformed
from services.agents import drafts, registry
from services.conversation_tests import edits, reports, store, test_runs
from services.core import preconditions, temporal
from services.core.caller import Caller, read_page, save
from services.core.database import Session, after_commit
from services.core.errors import Conflict, DomainError, Invalid, NotFound, within
from services.core.sizes import PART_BYTES
from services.core.waiting import status_watch
from services.experiments import results

MOST_TESTS = 20
MOST_FAILURES = 10


def as_builder(db: Session, environment_id: int) -> Caller:
    return Caller(db, environment_id, "builder", "Builder")


async def failures_in(builder: Caller, experiment: Experiment) -> list[dict[str, Any]]:
    """One failing run of each test that fell short."""
    failures: dict[int, dict[str, Any]] = {}
    cursor: str | None = "0"
    while cursor is not None and len(failures) < MOST_FAILURES:
        page = await results.list_runs(builder, experiment, Paging(200, int(cursor), PART_BYTES), results.RunFilter())
        for run in page.items:
            problems = [score.reason for score in run.scores.values() if score.passed is False]
            problems += [run.error.message] if run.error and run.error.fault == "agent" else []
            if problems and run.transcript:
                failures.setdefault(run.item_id, {"conversation": run.transcript, "problems": problems})
        cursor = page.next
    return list(failures.values())[:MOST_FAILURES]


async def question_for(db: Session, proposal: Proposal) -> list[dict[str, Any]]:
    version = await db.get_one(AgentVersion, proposal.version_id)
    if proposal.source_id is None:
        return builder_prompts.asking_for_tests(version.config, version.tools)
    source = await db.get_one(Experiment, proposal.source_id)
    failures = await failures_in(as_builder(db, proposal.environment_id), source)
    return builder_prompts.asking_for_a_fix(source.config, version.tools, failures)


async def finish(db: Session, proposal_id: int, reply: str | None, failure: str | None) -> None:
    """Store the model's reply as the proposal, or its failure. Safe to repeat: the first ending stands."""
    proposal = await db.get_one(Proposal, proposal_id)
    builder = as_builder(db, proposal.environment_id)
    agent = await builder.find(Agent, (await db.get_one(Agent, proposal.agent_id)).name, locked=True)
    await db.refresh(proposal)
    if proposal.status != "drafting":
        return
    if failure is None:
        try:
            await (_take_tests if proposal.kind == "tests" else _take_fix)(builder, agent, proposal, reply)
        except Malformed as problem:
            failure = problem.message
    proposal.status, proposal.message = ("failed", failure) if failure else ("ready", proposal.message)


async def _take_tests(builder: Caller, agent: Agent, proposal: Proposal, reply: str | None) -> None:
    written, usable = builder_prompts.read_tests(reply)[:MOST_TESTS], []
    for test in (each for each in written if isinstance(each, dict)):
        with suppress(ValidationError, Invalid):
            # Simulated whatever the model says, so that accepting a proposal never leads to a real tool.
            request = NewTest.model_validate(test | {"type": "simulated", "held_out": False, "user": None})
            usable.append(await edits.as_proposed(builder, agent, request))
    if not usable:
        raise Malformed("", "The model wrote no test that could be saved. Try again, or name a stronger model.")
    proposal.tests = usable
    if len(usable) < len(written):
        proposal.message = f"{len(written) - len(usable)} of the model's tests could not be read, and were left out."


async def _take_fix(builder: Caller, agent: Agent, proposal: Proposal, reply: str | None) -> None:
    source = await builder.db.get_one(Experiment, proposal.source_id)
    changes, proposal.message = builder_prompts.read_fix(reply, source.config)
    earlier = source.override or {}
    proposal.override = {group: earlier.get(group, {}) | changes.get(group, {}) for group in earlier | changes}
    version = await builder.db.get_one(AgentVersion, source.version_id)
    # Builder runs no real tool on its own.
    tests = [test.row.id for test in await store.all_tests(builder.db, agent) if test.scenario.mode != "live"]
    if not tests:
        proposal.message += " It was not tried, since there are only live tests."
        return
    trial = {"version": version.number, "override": proposal.override, "tests": tests, "repeats": source.repeats}
    try:
        started = await test_runs.start_tests(builder, agent.name, NewTestRun.model_validate(trial))
    except DomainError as error:
        proposal.message += f" It was not tried: {error.message}"
    else:
        proposal.experiment_id = started.id


async def ask_for_tests(caller: Caller, agent: Agent, request: TestsWanted) -> Proposal:
    version = await test_runs.version_to_test(caller, agent, request.version)
    if not version.config["prompts"] and not version.tools:
        raise Invalid("The version has neither prompts nor tools for Builder to go by.", "version")
    return await _begin(caller, version, request.model, kind="tests")


async def ask_for_fix(caller: Caller, agent: Agent, request: FixWanted) -> Proposal:
    latest = reports.latest_first(caller, agent, await reports.fingerprint_under_test(caller, agent))
    latest = latest.where(ExperimentProgress.status == "completed").limit(1)
    source_id = request.test_run or await caller.db.scalar(latest.with_only_columns(col(Experiment.id)))
    if source_id is None:
        raise Conflict("Builder works from failures, and the tests have not run yet. Run them first.")
    source = await reports.find_test_run(caller, agent, source_id)
    if not await failures_in(as_builder(caller.db, caller.environment_id), source):
        raise Conflict(f"No test that Builder may read failed in {source.id}, so it has nothing to work from.")
    version = await caller.db.get_one(AgentVersion, source.version_id)
    return await _begin(caller, version, request.model, kind="fix", source_id=source.id)


async def _begin(caller: Caller, version: AgentVersion, model: str | None, **columns: Any) -> Proposal:
    registered = await registry.models_of(caller.db, caller.environment_id)
    own = version.config["models"].get("main")
    chosen = model or (next(iter(registered)) if len(registered) == 1 else own)
    if chosen not in registered:
        raise Invalid(f"Name a registered model for Builder; there are: {', '.join(registered) or 'none'}.", "model")
    proposal = await _save(caller, version.agent_id, status="drafting", version_id=version.id, model=chosen, **columns)
    after_commit(caller.db, lambda: _try_to_start(proposal.id))
    return proposal


async def _save(caller: Caller, agent_id: int, **columns: Any) -> Proposal:
    row = Proposal(environment_id=caller.environment_id, agent_id=agent_id, proposed_by=caller.name, **columns)
    return await save(caller.db, row)


async def _try_to_start(proposal_id: int) -> None:
    await temporal.try_to_start(contracts.BUILDER_WORKFLOW, proposal_id, f"proposal-{proposal_id}", again=True)


async def propose_tests(caller: Caller, agent: Agent, request: NewProposal) -> Proposal:
    """Store the tests that a builder of the user's own proposes."""
    tests = []
    for index, test in enumerate(request.tests):
        with within(f"tests.{index}"):
            tests.append(await edits.as_proposed(caller, agent, test))
    return await _save(caller, agent.id, kind="tests", status="ready", tests=tests)


async def find_proposal(caller: Caller, agent: Agent, proposal_id: int) -> Proposal:
    query = caller.own(Proposal).where(Proposal.agent_id == agent.id, Proposal.id == proposal_id)
    found = (await caller.db.exec(query.execution_options(populate_existing=True))).first()
    if found is None:
        raise NotFound(f"The agent {agent.name!r} has no proposal {proposal_id}.")
    return found


_DRAFTING = status_watch("proposals", status="drafting")


async def wait_for(caller: Caller, agent: Agent, proposal_id: int, seconds: float) -> Proposal:
    if (await find_proposal(caller, agent, proposal_id)).status == "drafting":
        # In case Temporal was away when it was asked for.
        await _try_to_start(proposal_id)
        await _DRAFTING.wait(caller.db, proposal_id, seconds)
    return await find_proposal(caller, agent, proposal_id)


async def list_proposals(caller: Caller, agent: Agent, paging: Paging) -> Page[ProposalView]:
    query = caller.own(Proposal).where(Proposal.agent_id == agent.id)
    rows, cursor = await read_page(caller.db, query, Proposal.id, paging, newest_first=True)
    return Page(items=[ProposalView.model_validate(row) for row in rows], next=cursor)


async def accept(
    caller: Caller, agent: Agent, proposal: Proposal, request: Acceptance, *, has_read_draft: bool = False
) -> Accepted:
    """Tests are saved, and a fix goes into the draft. The agent's row must be locked."""
    if proposal.status != "ready":
        raise Conflict(f"Only a proposal that is ready can be accepted, and this one is {proposal.status}.")
    chosen = range(len(proposal.tests)) if request.only is None else sorted(set(request.only))
    if not (chosen or proposal.override):
        raise Invalid("No test was chosen, so none was added. Choose at least one, or dismiss the proposal.")
    ids = []
    for index in chosen:
        if not 0 <= index < len(proposal.tests):
            raise Invalid(f"The proposal has {len(proposal.tests)} tests, counted from 0.", "only")
        ids.append((await edits.add_test(caller, agent, NewTest.model_validate(proposal.tests[index]))).row.id)
    if proposal.override:
        if not has_read_draft:
            await _require_same_draft(caller, agent, proposal, proposal.override)
        await drafts.change_draft(caller, agent.name, DraftChange.model_validate({"config": proposal.override}))
    # From here on the tests are the only copy, so holding one out or removing it leaves nothing behind.
    proposal.status, proposal.tests = "accepted", []
    return Accepted(**dict(ProposalView.model_validate(proposal)), test_ids=ids)


async def _require_same_draft(caller: Caller, agent: Agent, fix: Proposal, override: dict[str, Any]) -> None:
    """Builder rewrote the values that it was shown, so its fix would undo any edit that they have had since."""
    source = await caller.db.get_one(Experiment, fix.source_id)
    version = await caller.db.get_one(AgentVersion, source.version_id)
    draft = await drafts.view(caller, agent)
    preconditions.require_unchanged(
        draft,
        drafts.as_known_to(draft, override, source.config, version.config),
        "The draft has changed since the test run that this fix was written from, and the fix would undo that. "
        "Run the tests and ask again, or accept it with the draft's ETag.",
    )


def dismiss(proposal: Proposal) -> Proposal:
    if proposal.status == "accepted":
        raise Conflict("This proposal was already accepted.")
    proposal.status, proposal.tests = "dismissed", []
    return proposal
