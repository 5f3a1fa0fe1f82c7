"""The ids of runs, and the names that arrive with them."""

import hashlib
import re
import secrets
from collections.abc import Iterable
from typing import Any

from sqlmodel import col, select

from models import jsontext
from models.shapes.base import name_from
from models.tables.agents import Agent
from services.caller import Caller
from services.database import Session, lock

PREFIX = "run_"
ID_LENGTH = len(PREFIX) + 32


def new_run_id(stem: str = PREFIX) -> str:
    """An invoked run's id ends at random: it proves that a call was ours, so nobody may be able to work it out."""
    return (stem + secrets.token_hex(16))[:ID_LENGTH]


def id_stem(environment_id: int, agent: str, idempotency_key: str) -> str:
    """How the id of the run that was invoked with this key begins, so that the primary key finds it again."""
    return run_id_for(environment_id, "invoked", agent, idempotency_key)[: len(PREFIX) + 16]


def run_id_for(environment_id: int, source: str, *key: str) -> str:
    """The same for every resend of one run, so the primary key is what stores it once."""
    return PREFIX + hashlib.sha256(jsontext.dumps([environment_id, source, *key]).encode()).hexdigest()[:32]


def as_label(value: Any) -> str | None:
    """For a name that we cannot refuse: one short line that Postgres can hold."""
    return None if value is None else re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", "?", str(value))[:200] or None


def as_name(value: Any) -> str | None:
    """For an agent's or a capability's name that we cannot refuse."""
    return name_from(str(value or "")) or None


async def agent_ids(db: Session, environment_id: int, names: Iterable[str]) -> dict[str, int]:
    """Unknown agents are created: traffic that is sent in the background has nobody to hear a refusal."""
    caller, ids = Caller(db, environment_id, "member", "production"), {}
    for name in sorted(set(names)):
        if (agent := await caller.lookup(Agent, name)) is None:
            await lock(db, f"new agents {environment_id}")
            agent = await caller.lookup(Agent, name) or await caller.create(Agent, name)
        ids[name] = agent.id
    return ids


async def agent_names(db: Session, ids: Iterable[int]) -> dict[int, str]:
    return dict((await db.exec(select(Agent.id, Agent.name).where(col(Agent.id).in_(set(ids))))).all())
