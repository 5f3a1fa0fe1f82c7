"""Memory: JSON values by key. In production it is the agent's; in an experiment, one attempt's own."""

from typing import Any

from sqlmodel import col, delete, select

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.production import MemoryView
from models.tables.agents import Agent
from models.tables.runs import MemoryEntry
from services.core.caller import Caller, read_page
from services.core.database import Session, sql
from services.core.errors import Forbidden, NotFound, TooLarge
from services.core.secrets import redactor
from services.gateway.attempts import Attempt

MAX_VALUE_BYTES = 2**20


def of_agent(agent_id: int) -> str:
    return f"agent {agent_id}"


def owner_for(attempt: Attempt) -> str:
    return of_agent(attempt.agent_id) if attempt.experiment_id is None else f"{attempt.run_id} {attempt.number}"


async def remember(attempt: Attempt, key: str, value: Any) -> None:
    text = jsontext.dumps(value)
    if len(text) > MAX_VALUE_BYTES:
        raise TooLarge(f"A value may hold at most {MAX_VALUE_BYTES // 2**20} MB of JSON.", "value")
    query = """
        INSERT INTO memory (owner, experiment_id, key, value, created_at, updated_at)
        VALUES (:owner, :experiment, :key, :value, now(), now())
        ON CONFLICT (owner, key) DO UPDATE SET value = excluded.value, updated_at = excluded.updated_at
    """
    await sql(attempt.db, query, owner=owner_for(attempt), experiment=attempt.experiment_id, key=key, value=text)


async def recall(db: Session, owner: str, key: str) -> MemoryView:
    entry = (await db.exec(select(MemoryEntry).filter_by(owner=owner, key=key))).first()
    if entry is None:
        raise NotFound(f"The memory holds nothing under {key!r}.")
    return MemoryView.model_validate(entry)


async def forget(db: Session, owner: str, key: str) -> None:
    await db.exec(delete(MemoryEntry).where(col(MemoryEntry.owner) == owner, col(MemoryEntry.key) == key))


async def list_entries(db: Session, owner: str, paging: Paging) -> Page[MemoryView]:
    rows, cursor = await read_page(db, select(MemoryEntry).filter_by(owner=owner), MemoryEntry.id, paging)
    return Page(items=[MemoryView.model_validate(row) for row in rows], next=cursor)


async def list_for_people(caller: Caller, agent_name: str, paging: Paging) -> Page[MemoryView]:
    """Passwords and keys are for the agent alone."""
    if not caller.reads_held_out:
        raise Forbidden("A builder cannot read production memory, which may hold what a held-out test says.")
    agent = await caller.find(Agent, agent_name)
    page, hide = await list_entries(caller.db, of_agent(agent.id), paging), redactor(agent.environment_id)
    for entry in page.items:
        entry.value = hide({entry.key: entry.value})[entry.key]
    return page


async def purge_some(db: Session) -> int:
    """An experiment deletes its runs' memory as it ends. This takes what was written in that same moment."""
    query = """
        DELETE FROM memory WHERE experiment_id IS NOT NULL
            AND experiment_id NOT IN (SELECT id FROM experiments WHERE status = 'running')
    """
    return (await sql(db, query)).rowcount
