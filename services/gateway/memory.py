"""Memory: JSON values by key. In production it is the agent's; in an experiment, one attempt's own."""

from typing import Any

from sqlalchemy.dialects.postgresql import insert
from sqlmodel import delete, select

from models import jsontext
from models.schemas.base import Page, Paging
from models.schemas.production import MemoryView
from models.tables.agents import Agent
from models.tables.base import now
from models.tables.runs import MemoryEntry
from services.core.caller import Caller, read_page
from services.core.database import Session, sql
from services.core.errors import Forbidden, NotFound, TooLarge
from services.core.secrets import redactor
from services.gateway.attempts import Attempt

MAX_VALUE_BYTES = 2**20


# The columns of an entry that say whose it is.
Owner = dict[str, Any]


def of_agent(agent_id: int) -> Owner:
    return {"agent_id": agent_id}


def owner_for(attempt: Attempt) -> Owner:
    is_production = attempt.experiment_id is None
    return of_agent(attempt.agent_id) if is_production else {"run_id": attempt.run_id, "attempt": attempt.number}


async def remember(attempt: Attempt, key: str, value: Any) -> None:
    if jsontext.is_larger(MAX_VALUE_BYTES, jsontext.dumps(value)):
        raise TooLarge(f"A value may hold at most {MAX_VALUE_BYTES // 2**20} MB of JSON.", "value")
    owner, changed = owner_for(attempt), {"value": value, "updated_at": now()}
    entry = insert(MemoryEntry).values(
        **owner, **changed, key=key, experiment_id=attempt.experiment_id, created_at=now()
    )
    await attempt.db.exec(entry.on_conflict_do_update(index_elements=[*owner, "key"], set_=changed))


async def recall(db: Session, owner: Owner, key: str) -> MemoryView:
    entry = (await db.exec(select(MemoryEntry).filter_by(**owner, key=key))).first()
    if entry is None:
        raise NotFound(f"The memory holds nothing under {key!r}.")
    return MemoryView.model_validate(entry)


async def forget(db: Session, owner: Owner, key: str) -> None:
    await db.exec(delete(MemoryEntry).filter_by(**owner, key=key))


async def list_entries(db: Session, owner: Owner, paging: Paging) -> Page[MemoryView]:
    rows, cursor = await read_page(db, select(MemoryEntry).filter_by(**owner), MemoryEntry.id, paging)
    return Page(items=[MemoryView.model_validate(row) for row in rows], next=cursor)


async def list_for_people(caller: Caller, agent_name: str, paging: Paging) -> Page[MemoryView]:
    """An agent's production memory, with passwords and keys redacted."""
    if not caller.reads_held_out:
        raise Forbidden("A builder cannot read production memory, which may hold what a held-out test says.")
    agent = await caller.find(Agent, agent_name)
    page, redact = await list_entries(caller.db, of_agent(agent.id), paging), redactor(agent.environment_id)
    for entry in page.items:
        entry.value = redact({entry.key: entry.value})[entry.key]
    return page


async def purge_some(db: Session) -> int:
    """An experiment deletes its runs' memory as it ends. This takes what was written in that same moment."""
    query = """
        DELETE FROM memory WHERE experiment_id IS NOT NULL
            AND experiment_id NOT IN (SELECT experiment_id FROM experiment_progress WHERE status = 'running')
    """
    return (await sql(db, query)).rowcount
