"""One call of the agent for a production run."""

import asyncio
from contextlib import suppress

from activities import contracts
from activities.agents.connect import connect
from activities.definition import define
from services.database import patiently
from services.production import steps


class _Superseded(Exception):
    """The run was cancelled, or another worker has taken it over."""


@define(contracts.INVOKE_AGENT)
async def invoke_agent(run_id: str) -> bool:
    """True once the run is over; until then it waits for a person."""
    if call := await patiently(lambda db: steps.begin(db, run_id)):
        with suppress(_Superseded):
            await _make(run_id, call)
    return await patiently(lambda db: steps.is_over(db, run_id))


async def _make(run_id: str, call: steps.Call) -> None:
    async def set_calling(calling: bool) -> None:
        if not await patiently(lambda db: steps.set_calling(db, run_id, call.attempt, calling)):
            raise _Superseded

    async def pause(_reason: str, seconds: float) -> None:
        # No request is with the agent meanwhile, so a crash now costs the run nothing.
        if seconds > 0:
            await set_calling(False)
            await asyncio.sleep(seconds)
            await set_calling(True)

    answer = await connect(call.agent, call.version, pause).call(call.request, call.idempotency_key)
    await patiently(lambda db: steps.record(db, run_id, call, answer))
