"""Which version serves a request in production: the live one, or the candidate of a rollout."""

import hashlib
from datetime import timedelta

from sqlmodel import select

from models.tables.agents import Agent
from models.tables.base import now
from models.tables.rollouts import Rollout
from services.core.database import Session

LONGEST_UNWATCHED = timedelta(minutes=5)


async def running_rollout(db: Session, agent: Agent) -> Rollout | None:
    query = select(Rollout).filter_by(agent_id=agent.id, status="running")
    return (await db.exec(query.execution_options(populate_existing=True))).first()


async def serving_rollout(db: Session, agent: Agent) -> Rollout | None:
    """While no worker looks at the evidence, nothing could take the canary out, so it gets no traffic."""
    rollout = await running_rollout(db, agent)
    return rollout if rollout and now() - (rollout.checked_at or rollout.created_at) < LONGEST_UNWATCHED else None


def in_share(rollout_id: str, key: str, share: float) -> bool:
    """Whether this user, session or run gets the candidate. The SDK has the same rule, and the manual states it."""
    digest = hashlib.sha256(f"{rollout_id}:{key}".encode(errors="replace")).digest()
    return int.from_bytes(digest[:8], "big") < share * 2**64
