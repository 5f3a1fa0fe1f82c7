"""Memory: through the gateway for agents, and by the agent's name for people."""

from typing import Annotated

from fastapi import Path

from api.auth import Member, Reader
from api.exact import make_router
from api.gateway_auth import CurrentAttempt
from api.params import Paged
from models.shapes.base import Label, Page
from models.shapes.memory import MemoryValue, MemoryView
from models.tables.agents import Agent
from services import memory

router = make_router("Memory")

Key = Annotated[Label, Path()]


@router.get("/gateway/memory")
async def list_own_memory(attempt: CurrentAttempt, paging: Paged) -> Page[MemoryView]:
    """In an experiment it starts empty, and no other run sees it."""
    return await memory.list_entries(attempt.db, memory.owner_for(attempt), paging)


@router.get("/gateway/memory/{key:path}")
async def recall(attempt: CurrentAttempt, key: Key) -> MemoryView:
    return await memory.recall(attempt.db, memory.owner_for(attempt), key)


@router.put("/gateway/memory/{key:path}", status_code=204)
async def remember(attempt: CurrentAttempt, key: Key, body: MemoryValue) -> None:
    await memory.remember(attempt, key, body.value)


@router.delete("/gateway/memory/{key:path}", status_code=204)
async def forget(attempt: CurrentAttempt, key: Key) -> None:
    await memory.forget(attempt.db, memory.owner_for(attempt), key)


@router.get("/agents/{agent}/memory")
async def list_memory(caller: Reader, agent: str, paging: Paged) -> Page[MemoryView]:
    """What the agent remembers in production, with passwords and keys hidden. A builder is refused."""
    return await memory.list_for_people(caller, agent, paging)


@router.delete("/agents/{agent}/memory/{key:path}", status_code=204)
async def erase_memory(caller: Member, agent: str, key: Key) -> None:
    await memory.forget(caller.db, memory.of_agent((await caller.find(Agent, agent)).id), key)
