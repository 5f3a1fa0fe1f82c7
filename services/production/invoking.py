"""Asking for a run of an agent's live version, waiting for it, and cancelling it."""

import asyncio

from sqlmodel import col, select

from models.shapes.agents import DEFAULT_CAPABILITY
from models.shapes.production import NewRun
from models.tables.agents import Agent, AgentVersion
from models.tables.production import UNFINISHED, Invocation, ProductionRun
from scoring.values import json_equal
from services import items, versions
from services.caller import Caller, save
from services.database import after_commit, lock, sql, wait_while
from services.errors import Conflict, Invalid
from services.experiments.planning import agent_needs_model
from services.production import names, orchestration, reading, steps, storing
from services.secrets import hider


async def invoke(caller: Caller, name: str, request: NewRun, key: str | None) -> ProductionRun:
    """Once this commits the run will happen, whatever is down at the moment."""
    db, agent = caller.db, await caller.find(Agent, name)
    stem = names.PREFIX if key is None else names.id_stem(caller.environment_id, name, key)
    if key is not None and (earlier := await _sent_before(caller, stem, key, request)):
        return earlier
    run_id = names.new_run_id(stem)
    if agent.live is None:
        raise Conflict(f"The agent {name!r} has no live version to run yet.")
    version = await versions.find_version(db, agent, agent.live)
    capability = await _capability(version, request)
    if request.session is not None:
        await _require_turn(caller, agent, request.session)
    run = ProductionRun(
        id=run_id,
        environment_id=caller.environment_id,
        agent_id=agent.id,
        version=version.number,
        capability=capability,
        source="invoked",
        key=key,
        session=request.session,
        status="running",
        token_id=caller.token_id,
        account_id=caller.account_id,
        meta=hider(caller.environment_id)(request.metadata),
    )
    storing.set_content(run, "input", request.input)
    # All that a prompt agent does goes through the gateway, which runs no tool twice.
    db.add(
        Invocation(run_id=run_id, version_id=version.id, repeatable=request.idempotent or agent_needs_model(version))
    )
    after_commit(db, lambda: orchestration.try_to_start(run_id, version))
    return await save(db, run)


async def _sent_before(caller: Caller, stem: str, key: str, request: NewRun) -> ProductionRun | None:
    await lock(caller.db, stem)
    has_stem = col(ProductionRun.id).between(stem.ljust(names.ID_LENGTH, "0"), stem.ljust(names.ID_LENGTH, "f"))
    query = select(ProductionRun).filter_by(environment_id=caller.environment_id, key=key).where(has_stem)
    run = (await caller.db.exec(query)).first()
    if run is None:
        return None
    stored = [storing.original_content(run)["input"], run.session, request.capability and run.capability]
    if not json_equal([request.input, request.session, request.capability], stored):
        raise Conflict("This key was already used for another request.", "Idempotency-Key")
    return run


async def _capability(version: AgentVersion, request: NewRun) -> str:
    only = version.capabilities[0]["name"] if len(version.capabilities) == 1 else DEFAULT_CAPABILITY
    name = request.capability or only
    schema = versions.compiled(versions.capability_of(version, name)["input_schema"])
    if schema and (problems := await asyncio.to_thread(items.problems_with, schema, request.input)):
        raise Invalid(f"It does not fit the capability's input schema: {'; '.join(problems)}", "input")
    return name


async def _require_turn(caller: Caller, agent: Agent, session: str) -> None:
    await lock(caller.db, f"turn {agent.id} {session}")
    query = "SELECT id FROM production_runs WHERE session = :session AND agent_id = :agent AND status = ANY(:open)"
    if other := (await sql(caller.db, query, session=session, agent=agent.id, open=list(UNFINISHED))).scalar():
        raise Conflict(f"A session takes one turn at a time; wait for {other} to end, or cancel it.", "session")


async def wait_for(caller: Caller, run_id: str, seconds: float) -> ProductionRun:
    """The run, as soon as it has ended or waits for a person, or after `seconds`."""
    run = await reading.find_run(caller, run_id)
    if run.status != "running" or not seconds:
        return run

    async def is_running() -> bool:
        query = "SELECT status = 'running' FROM production_runs WHERE id = :id"
        return bool((await sql(caller.db, query, id=run_id)).scalar_one())

    await wait_while(caller.db, is_running, seconds)
    return await reading.find_run(caller, run_id)


async def cancel(caller: Caller, run_id: str) -> ProductionRun:
    """Needs no worker. A call that is under way loses the gateway, and its answer is not kept."""
    await reading.find_run(caller, run_id)
    if await steps.end(caller.db, run_id, "cancelled"):
        after_commit(caller.db, lambda: orchestration.try_to_wake(run_id))
    return await reading.find_run(caller, run_id)
