"""The gateway's tools and memory. People read memory by the agent's name."""

from typing import Annotated, Any

from fastapi import Body, Path

from api.auth import CurrentAttempt, Database, GatewayToken, Member, Reader
from api.routes import Paged, PathId, make_router
from models.schemas.base import Label, Page
from models.schemas.gateway import ToolAnswer, ToolOutcome, ToolRequest
from models.schemas.production import MemoryValue, MemoryView
from models.tables.agents import Agent
from services.core.database import commit
from services.gateway import memory, tools, world_calls
from services.gateway.spans import add_to_trace

Key = Annotated[Label, Path()]
SentSpans = Annotated[list[dict[str, Any]], Body(embed=True, description="As in a reply by the agent contract.")]

router = make_router("Gateway", "/gateway")


@router.post("/tools", response_model=ToolAnswer)
async def call_tool(attempt: CurrentAttempt, body: ToolRequest) -> dict[str, Any]:
    """Ask before running any tool, and run it only if the answer says so."""
    given = await tools.call_tool(attempt, body.name, body.arguments, body.requires_approval)
    await commit(attempt.db)
    return await world_calls.answered(attempt.run_id, attempt.number, given)


@router.post("/tools/{call}/result")
async def report_tool_result(attempt: CurrentAttempt, call: PathId, body: ToolOutcome) -> dict[str, Any]:
    await tools.settle(attempt, call, {"result": body.result} if body.error is None else {"error": body.error})
    return {}


@router.post("/spans")
async def add_spans(db: Database, token: GatewayToken, spans: SentSpans) -> dict[str, Any]:
    """Adds to the run's trace. Unlike the gateway's other routes, it also works after a time-out or a cancel."""
    await add_to_trace(db, token, spans)
    return {}


memory_router = make_router("Memory")


@memory_router.get("/gateway/memory")
async def list_own_memory(attempt: CurrentAttempt, paging: Paged) -> Page[MemoryView]:
    """In an experiment it starts empty, and no other run sees it."""
    return await memory.list_entries(attempt.db, memory.owner_for(attempt), paging)


@memory_router.get("/gateway/memory/{key:path}")
async def recall(attempt: CurrentAttempt, key: Key) -> MemoryView:
    return await memory.recall(attempt.db, memory.owner_for(attempt), key)


@memory_router.put("/gateway/memory/{key:path}", status_code=204)
async def remember(attempt: CurrentAttempt, key: Key, body: MemoryValue) -> None:
    await memory.remember(attempt, key, body.value)


@memory_router.delete("/gateway/memory/{key:path}", status_code=204)
async def forget(attempt: CurrentAttempt, key: Key) -> None:
    await memory.forget(attempt.db, memory.owner_for(attempt), key)


@memory_router.get("/agents/{agent}/memory")
async def list_memory(caller: Reader, agent: str, paging: Paged) -> Page[MemoryView]:
    """What the agent remembers in production, with passwords and keys hidden. A builder is refused."""
    return await memory.list_for_people(caller, agent, paging)


@memory_router.delete("/agents/{agent}/memory/{key:path}", status_code=204)
async def erase_memory(caller: Member, agent: str, key: Key) -> None:
    await memory.forget(caller.db, memory.of_agent((await caller.find(Agent, agent)).id), key)
