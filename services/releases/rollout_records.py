"""Finding and showing rollouts, and recording how one ended."""

from sqlmodel import select

from models.enums import RolloutStatus
from models.schemas.base import Page, Paging
from models.schemas.rollouts import RolloutView
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.rollouts import Rollout
from services.alerts import incidents
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import NotFound
from services.core.waiting import status_watch
from services.webhooks import messages, outbox

_RUNNING = status_watch("rollouts")


async def find(caller: Caller, rollout_id: str, *, locked: bool = False) -> Rollout:
    query = select(Rollout).filter_by(environment_id=caller.environment_id, id=rollout_id)
    if (rollout := (await caller.db.exec(query.execution_options(populate_existing=True))).first()) is None:
        raise NotFound(f"There is no rollout with id {rollout_id!r}.")
    if locked:
        await lock_with_agent(caller.db, rollout)
    return rollout


async def lock_with_agent(db: Session, rollout: Rollout) -> Agent:
    """Both rows are read afresh."""
    agent = await db.get_one(Agent, rollout.agent_id, with_for_update={"key_share": True}, populate_existing=True)
    await db.refresh(rollout)
    return agent


async def wait_for(caller: Caller, rollout_id: str, seconds: float) -> Rollout:
    if (await find(caller, rollout_id)).status == "running":
        await _RUNNING.wait(caller.db, rollout_id, seconds)
    return await find(caller, rollout_id)


async def view(db: Session, rollout: Rollout) -> RolloutView:
    return RolloutView(
        **rollout.model_dump(), **rollout.evidence, agent=(await db.get_one(Agent, rollout.agent_id)).name
    )


async def list_rollouts(caller: Caller, paging: Paging, agent: str | None = None) -> Page[RolloutView]:
    query = select(Rollout).filter_by(environment_id=caller.environment_id)
    if agent is not None:
        query = query.filter_by(agent_id=(await caller.find(Agent, agent)).id)
    rows, cursor = await read_page(caller.db, query, Rollout.number, paging, newest_first=True)
    return Page(items=[await view(caller.db, row) for row in rows], next=cursor)


async def end(db: Session, agent: Agent, rollout: Rollout, status: RolloutStatus, message: str) -> None:
    """From the commit on, the canary gets no more traffic. The agent's row must be locked."""
    rollout.status, rollout.message, rollout.finished_at = status, message, now()
    shown = await view(db, rollout)
    url = await messages.page_url(db, agent.environment_id, "rollouts", rollout.id)
    told = shown.model_dump(mode="json") | {"text": f"{agent.name}: {message}", "url": url}
    await outbox.emit(db, agent.environment_id, "rollout.finished", [told])
    if status == "rolled_back":
        about = {"kind": "rollout", "rollout": rollout.id, "monitor": rollout.monitor, "runs": shown.runs}
        await incidents.open_incident(
            db, agent, message, ended_at=now(), ending=f"Everyone gets v{rollout.live} again.", **about
        )
