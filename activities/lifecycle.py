"""The activities that start and end work: experiments, sweeps, schedules, invoked runs and Builder's proposals."""

import asyncio
from contextlib import suppress
from typing import Any

from temporalio import activity

from activities import contracts, metrics
from activities.contracts import Ending, Pack, Plan
from activities.definition import HandOver, define
from activities.targets.base import connect
from models.tables.agents import Model
from models.tables.conversations import Proposal
from models.tables.experiments import Experiment
from services.agents import registry
from services.conversation_tests import builder
from services.core.database import Session, with_db_retry
from services.experiments import lifecycle, run_store
from services.production import invocations
from services.runs import answers
from services.schedules import schedules
from services.sweeps import referee

# The runs whose agents this worker is calling.
calls_in_flight: set[str] = set()
_steps: dict[str, asyncio.Task[None]] = {}
MAX_TOKENS = 8192
REFEREE_SECONDS = 0.15


@define(contracts.PUBLISH)
async def publish(experiment_id: str) -> Plan:
    return await with_db_retry(lambda db: lifecycle.publish_and_plan(db, experiment_id))


@define(contracts.ABANDON)
async def abandon(pack: Pack) -> None:
    async def give_up(db: Session) -> None:
        experiment = await db.get_one(Experiment, pack.experiment_id)
        await run_store.give_up(db, experiment, range(pack.first, pack.end), answers.LOST, answered_too=True)

    await with_db_retry(give_up)


@define(contracts.FINISH)
async def finish(ending: Ending) -> None:
    if ending.status == "completed":
        await metrics.measure(ending.experiment_id)
    await with_db_retry(lambda db: lifecycle.close(db, ending.experiment_id, ending.status))


@define(contracts.REFEREE)
async def referee_sweep(sweep_id: str) -> None:
    """Until the sweep has ended. All that it knows is in Postgres, so any worker can take over."""
    while not await with_db_retry(lambda db: referee.step(db, sweep_id)):
        if activity.is_worker_shutdown():
            raise HandOver
        await asyncio.sleep(REFEREE_SECONDS)


@define(contracts.TICK_SCHEDULE)
async def tick_schedule(turn: contracts.Tick) -> None:
    # Temporal puts the turn's time in the workflow's id, so a retried activity starts nothing new.
    key = str(activity.info().workflow_id)
    await with_db_retry(lambda db: schedules.tick(db, turn, key))


class _Superseded(Exception):
    """The run was cancelled, or another worker has taken it over."""


@define(contracts.INVOKE_AGENT, repeatable=False)
async def invoke_agent(run_id: str) -> bool:
    """True once the run is over; until then it waits for a person."""
    # Temporal gives up on a worker that was frozen, and may then hand it the same run again. Its call goes on.
    if run_id not in _steps:
        _steps[run_id] = asyncio.create_task(_step(run_id))
    await asyncio.shield(_steps[run_id])
    return await with_db_retry(lambda db: invocations.is_over(db, run_id))


async def finish_steps() -> None:
    """For a worker that is stopping: wait for the calls that have outlived their activities."""
    await asyncio.gather(*_steps.values(), return_exceptions=True)


async def _step(run_id: str) -> None:
    try:
        if call := await with_db_retry(lambda db: invocations.begin(db, run_id)):
            with suppress(_Superseded):
                await _make(run_id, call)
    finally:
        del _steps[run_id]


async def _make(run_id: str, call: invocations.Call) -> None:
    async def set_calling(calling: bool) -> None:
        if not await with_db_retry(lambda db: invocations.set_calling(db, run_id, call.attempt, calling)):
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
    await with_db_retry(lambda db: invocations.record(db, run_id, call, answer))


@define(contracts.PROPOSE)
async def propose(proposal_id: int) -> None:
    from activities.llm import ModelClient, ModelFailure

    async def load(db: Session) -> tuple[Model, list[dict[str, Any]]] | None:
        proposal = await db.get_one(Proposal, proposal_id)
        if proposal.status != "drafting":
            return None
        models = await registry.models_of(db, proposal.environment_id)
        return models[proposal.model or ""], await builder.question_for(db, proposal)

    if not (loaded := await with_db_retry(load)):
        return
    model, messages = loaded
    reply = failure = None
    try:
        client = ModelClient(model, lambda _, seconds: asyncio.sleep(seconds))
        reply = (await client.complete(messages, response_format={"type": "json_object"}, max_tokens=MAX_TOKENS)).text
    except ModelFailure as problem:
        failure = str(problem)
    await with_db_retry(lambda db: builder.finish(db, proposal_id, reply, failure))
