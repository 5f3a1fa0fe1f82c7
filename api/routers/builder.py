"""Builder and its proposals."""

from typing import Annotated

from fastapi import Query, Request

from api.auth import Member, Reader, Runner
from api.exact import make_router
from api.params import Paged, PathId
from api.preconditions import edits
from api.routers.drafts import get_draft
from models.shapes.agent_tests import Acceptance, Accepted, FixWanted, NewProposal, ProposalView, TestsWanted
from models.shapes.base import Page
from models.tables.agents import Agent
from services.builder import proposals

router = make_router("Builder", "/agents/{agent}")


@router.post("/builder/tests", status_code=202)
async def ask_builder_for_tests(caller: Runner, agent: str, body: TestsWanted | None = None) -> ProposalView:
    """A first set of tests, from the agent's instructions and tools."""
    found = await caller.find(Agent, agent, locked=True)
    return ProposalView.model_validate(await proposals.ask_for_tests(caller, found, body or TestsWanted()))


@router.post("/builder/fix", status_code=202)
async def ask_builder_for_a_fix(caller: Runner, agent: str, body: FixWanted | None = None) -> ProposalView:
    """An override, written from a test run's failures and tried as a new test run."""
    found = await caller.find(Agent, agent)
    return ProposalView.model_validate(await proposals.ask_for_fix(caller, found, body or FixWanted()))


@router.post("/proposals", status_code=201)
async def propose_tests(caller: Runner, agent: str, body: NewProposal) -> ProposalView:
    """How a token with the `builder` role offers tests."""
    return ProposalView.model_validate(await proposals.propose_tests(caller, await caller.find(Agent, agent), body))


@router.get("/proposals")
async def list_proposals(caller: Reader, agent: str, paging: Paged) -> Page[ProposalView]:
    return await proposals.list_proposals(caller, await caller.find(Agent, agent), paging)


@router.get("/proposals/{proposal}")
async def get_proposal(
    caller: Reader, agent: str, proposal: PathId, wait: Annotated[float, Query(ge=0, le=3600)] = 0
) -> ProposalView:
    """With `wait`, answers as soon as Builder has finished, or after that many seconds."""
    return ProposalView.model_validate(
        await proposals.wait_for(caller, await caller.find(Agent, agent), proposal, wait)
    )


@router.post("/proposals/{proposal}/accept")
@edits(get_draft, locks=Agent)
async def accept_proposal(
    caller: Member, agent: str, proposal: PathId, request: Request, body: Acceptance | None = None
) -> Accepted:
    """Tests are saved; a fix goes into the agent's draft.

    A fix that would undo an edit which Builder never saw is refused, unless `If-Match` holds the draft's ETag.
    """
    found = await caller.find(Agent, agent, locked=True)
    chosen = await proposals.find_proposal(caller, found, proposal)
    has_read_draft = "If-Match" in request.headers
    return await proposals.accept(caller, found, chosen, body or Acceptance(), has_read_draft=has_read_draft)


@router.post("/proposals/{proposal}/dismiss")
async def dismiss_proposal(caller: Member, agent: str, proposal: PathId) -> ProposalView:
    found = await caller.find(Agent, agent, locked=True)
    return ProposalView.model_validate(proposals.dismiss(await proposals.find_proposal(caller, found, proposal)))
