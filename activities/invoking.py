"""One call of the agent for a production run."""

import asyncio
from contextlib import suppress

from temporalio import activity

from activities import contracts
from activities.agents.connect import connect
from activities.definition import HandOver, define
from services.database import patiently
from services.production import steps

# The runs whose agents this worker is calling.
calls_in_flight: set[str] = set()
_steps: dict[str, asyncio.Task[None]] = {}


class _Superseded(Exception):
    """The run was cancelled, or another worker has taken it over."""


@define(contracts.INVOKE_AGENT, repeatable=False)
async def invoke_agent(run_id: str) -> bool:
    """True once the run is over; until then it waits for a person."""
    # Temporal gives up on a worker that was frozen, and may then hand it the same run again. Its call goes on.
    if run_id not in _steps:
        _steps[run_id] = asyncio.create_task(_step(run_id))
    await asyncio.shield(_steps[run_id])
    return await patiently(lambda db: steps.is_over(db, run_id))


async def finish_steps() -> None:
    """For a worker that is stopping: wait for the calls that have outlived their activities."""
    await asyncio.gather(*_steps.values(), return_exceptions=True)


async def _step(run_id: str) -> None:
    try:
        if call := await patiently(lambda db: steps.begin(db, run_id)):
            with suppress(_Superseded):
                await _make(run_id, call)
    finally:
        del _steps[run_id]


async def _make(run_id: str, call: steps.Call) -> None:
    async def set_calling(calling: bool) -> None:
        if not await patiently(lambda db: steps.set_calling(db, run_id, call.attempt, calling)):
            raise _Superseded

    async def pause(_reason: str, seconds: float) -> None:
        # No request is with the agent meanwhile, so a crash or a stop now costs the run nothing.
        if seconds > 0:
            await set_calling(False)
            with suppress(TimeoutError):
                await asyncio.wait_for(activity.wait_for_worker_shutdown(), seconds)
                raise HandOver
            await set_calling(True)

    if activity.is_worker_shutdown():
        await set_calling(False)
        raise HandOver
    calls_in_flight.add(run_id)
    try:
        answer = await connect(call.agent, call.version, pause).call(call.request, call.idempotency_key)
    finally:
        calls_in_flight.remove(run_id)
    await patiently(lambda db: steps.record(db, run_id, call, answer))
