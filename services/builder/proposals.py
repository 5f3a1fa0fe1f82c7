"""Asking for proposals, and accepting or dismissing them."""

from typing import Any

from sqlmodel import col

from activities import contracts
from models.shapes.agent_tests import Acceptance, Accepted, FixWanted, NewProposal, NewTest, ProposalView, TestsWanted
from models.shapes.base import Page, Paging
from models.shapes.drafts import DraftChange
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import Proposal
from models.tables.experiments import Experiment
from services import drafts, preconditions, registry, temporal
from services.agent_tests import composing, editing, reports, running
from services.applying.naming import within
from services.builder import drafting
from services.caller import Caller, read_page, save
from services.database import after_commit, wait_while
from services.errors import Conflict, Invalid, NotFound


async def ask_for_tests(caller: Caller, agent: Agent, request: TestsWanted) -> Proposal:
    version = await running.version_to_test(caller, agent, request.version)
    if not version.config["prompts"] and not version.tools:
        raise Invalid("The version has neither prompts nor tools for Builder to go by.", "version")
    return await _begin(caller, version, request.model, kind="tests")


async def ask_for_fix(caller: Caller, agent: Agent, request: FixWanted) -> Proposal:
    latest = reports.latest_first(caller, agent, await reports.fingerprint_under_test(caller, agent))
    latest = latest.where(Experiment.status == "completed").limit(1)
    source_id = request.test_run or await caller.db.scalar(latest.with_only_columns(col(Experiment.id)))
    if source_id is None:
        raise Conflict("Builder works from failures, and the tests have not run yet.")
    source = await reports.find_test_run(caller, agent, source_id)
    if not await drafting.failures_in(drafting.as_builder(caller.db, caller.environment_id), source):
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
    """For a builder of the user's own."""
    tests = []
    for index, test in enumerate(request.tests):
        with within(f"tests.{index}"):
            tests.append(await composing.as_proposed(caller, agent, test))
    return await _save(caller, agent.id, kind="tests", status="ready", tests=tests)


async def find_proposal(caller: Caller, agent: Agent, proposal_id: int) -> Proposal:
    query = caller.own(Proposal).where(Proposal.agent_id == agent.id, Proposal.id == proposal_id)
    found = (await caller.db.exec(query.execution_options(populate_existing=True))).first()
    if found is None:
        raise NotFound(f"The agent {agent.name!r} has no proposal {proposal_id}.")
    return found


async def wait_for(caller: Caller, agent: Agent, proposal_id: int, seconds: float) -> Proposal:
    async def is_drafting() -> bool:
        return (await find_proposal(caller, agent, proposal_id)).status == "drafting"

    if await is_drafting():
        # In case Temporal was away when it was asked for.
        await _try_to_start(proposal_id)
        await wait_while(caller.db, is_drafting, seconds)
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
    ids = []
    for index in chosen:
        if not 0 <= index < len(proposal.tests):
            raise Invalid(f"The proposal has {len(proposal.tests)} tests, counted from 0.", "only")
        ids.append((await editing.add_test(caller, agent, NewTest.model_validate(proposal.tests[index]))).row.id)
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
