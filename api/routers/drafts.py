"""An agent's draft, and publishing it."""

from api.auth import Admin, Member, Reader
from api.exact import make_router
from api.preconditions import edits
from models.shapes.agents import VersionView
from models.shapes.drafts import DraftChange, DraftView, Publishing
from models.tables.agents import Agent
from services import drafts

router = make_router("Agents", "/agents")


@router.get("/{agent}/draft")
async def get_draft(caller: Reader, agent: str) -> DraftView:
    """The live version with the edits made so far. When another version goes live, the edits move on top of it."""
    return await drafts.view(caller, await caller.find(Agent, agent))


@router.patch("/{agent}/draft")
@edits(get_draft, locks=Agent)
async def change_draft(caller: Member, agent: str, body: DraftChange) -> DraftView:
    return await drafts.change_draft(caller, agent, body)


@router.delete("/{agent}/draft", status_code=204)
@edits(get_draft, locks=Agent)
async def discard_draft(caller: Member, agent: str) -> None:
    """Make the draft a copy of the live version again."""
    await drafts.discard_draft(caller, agent)


@router.post("/{agent}/publish")
async def publish_draft(caller: Admin, agent: str, body: Publishing | None = None) -> VersionView:
    """Freeze the draft into a version and make it live."""
    return await drafts.publish(caller, agent, body.fingerprint if body else None)
