"""Runs of an agent's live version that we call ourselves: asking for one, each of its calls, and its end.

Each step is safe to repeat after a crash, and the reconciler keeps a workflow behind every unfinished run.
"""

import asyncio
from dataclasses import dataclass

from sqlmodel import col, select
from temporalio.client import WorkflowExecutionStatus

from activities import contracts
from models.agent_contract import AgentRequest
from models.enums import RunStatus
from models.schemas.agents import DEFAULT_CAPABILITY
from models.schemas.production import NewRun
from models.tables.agents import Agent, AgentVersion
from models.tables.base import now
from models.tables.production import UNFINISHED, Invocation, ProductionRun
from models.tables.runs import Hold
from scoring.values import json_equal
from services.agents import traffic, versions
from services.agents.versions import agent_needs_model
from services.core import temporal
from services.core.caller import Caller
from services.core.database import Session, after_commit, lock, sql, transaction
from services.core.errors import Conflict, Invalid, isolated
from services.core.secrets import redactor
from services.core.waiting import status_watch
from services.datasets import items
from services.gateway import attempts, tools
from services.production import conversations, reports, runs
from services.production.traces import exported_usage
from services.runs import holds, traces
from services.runs.answers import LOST, Answer, Failure

MOST_HOLDS = 100
INTERRUPTED = Failure(
    "may_have_run",
    "platform",
    "The agent may have run: its worker stopped in the middle of the call, so the call was not sent again.",
)
ASKS_FOR_EVER = Failure("too_many_holds", "agent", f"A run may ask a person at most {MOST_HOLDS} times.")
CHECK_SECONDS = 10


@dataclass(frozen=True)
class Call:
    agent: Agent
    version: AgentVersion
    attempt: int
    request: AgentRequest
    # The same when a cut-off call is sent again, and another after each decision.
    idempotency_key: str


async def _locked(db: Session, run_id: str) -> Invocation | None:
    return await db.get(Invocation, run_id, with_for_update=True, populate_existing=True)


async def begin(db: Session, run_id: str) -> Call | None:
    """Note that a call is about to be sent. None if there is none to send: the run waits, or is over."""
    if (invocation := await _locked(db, run_id)) is None:
        return None
    run = await db.get_one(ProductionRun, run_id)
    if run.status != "running":
        return None
    cut_off = INTERRUPTED if invocation.calling and not invocation.repeatable else None
    if failure := await tools.unsettled(db, run_id) or cut_off:
        await end(db, run_id, "failed", failure)
        return None
    invocation.attempt, invocation.calling, invocation.called_at = invocation.attempt + 1, True, now()
    version, decisions = await db.get_one(AgentVersion, invocation.version_id), await holds.decisions_of(db, run_id)
    context = attempts.context_of(run_id, invocation.attempt, version.config, None, decisions)
    request = AgentRequest(capability=run.capability, input=runs.original_content(run)["input"], context=context)
    if run.session is not None:
        request["messages"] = await conversations.messages_for(db, run, run.session)
    agent = await db.get_one(Agent, run.agent_id)
    return Call(agent, version, invocation.attempt, request, f"{run_id}-{len(decisions) + 1}")


async def set_calling(db: Session, run_id: str, attempt: int, calling: bool) -> bool:
    """False if the attempt is no longer the current one."""
    query = "UPDATE invocations SET calling = :calling, called_at = now() WHERE run_id = :run AND attempt = :attempt"
    return bool((await sql(db, query, calling=calling, run=run_id, attempt=attempt)).rowcount)


async def record(db: Session, run_id: str, call: Call, answer: Answer) -> None:
    invocation = await _locked(db, run_id)
    if invocation is None or invocation.attempt != call.attempt:
        return
    # Raising the attempt ends its gateway token.
    invocation.attempt, invocation.calling = call.attempt + 1, False
    run = await db.get_one(ProductionRun, run_id)
    await traces.carry_over(db, run.environment_id, traces.TraceKey(run_id, call.attempt), answer.spans or ())
    run.usage = runs.by_model(run.usage + answer.usage, await runs.prices_of(db, run.environment_id))
    if answer.time_to_first_token is not None:
        run.time_to_first_token = (run.duration or 0) + answer.time_to_first_token
    if answer.duration is not None:
        run.duration = (run.duration or 0) + answer.duration
    endless = ASKS_FOR_EVER if answer.hold and len(run.holds) >= MOST_HOLDS else None
    if failure := await tools.unsettled(db, run_id) or answer.failure or endless:
        await end(db, run_id, "failed", failure)
    elif answer.hold:
        run.status = "waiting"
        await holds.announce(db, await holds.open_hold(db, call.agent, run_id, answer.hold, workflow_id=run_id))
    else:
        runs.set_content(run, "output", answer.output)
        await end(db, run_id, "completed")


async def end(db: Session, run_id: str, status: RunStatus, failure: Failure | None = None) -> bool:
    """End the run. The first ending stands; False means that there was one already."""
    await db.flush()
    if (invocation := await _locked(db, run_id)) is None:
        return False
    # Holds before the run's own row: a decision locks them in that order too.
    await holds.cancel_holds(db, Hold.run_id == run_id)
    run = await db.get_one(ProductionRun, run_id, populate_existing=True)
    run.status, run.finished_at = status, now()
    if failure is not None:
        run.error_code, run.error, run.traceback = failure.code, failure.message, failure.traceback
    if invocation.calling:
        await traces.carry_over(db, run.environment_id, traces.TraceKey(run_id, invocation.attempt))
    await db.delete(invocation)
    await db.flush()  # This locks the run, so spans that come meanwhile are counted either here or when they come.
    run.usage = run.usage or await exported_usage(db, run)
    await tools.move_on(db, run_id)
    await attempts.forget_checkpoints(db, run_id)
    await reports.finished(db, run.environment_id, [run])
    return True


async def is_over(db: Session, run_id: str) -> bool:
    await db.flush()
    return (await sql(db, "SELECT 1 FROM invocations WHERE run_id = :run", run=run_id)).first() is None


_DUE = """
    UPDATE invocations SET checked_at = now() WHERE run_id = ANY(ARRAY(
        SELECT run_id FROM invocations JOIN production_runs ON id = run_id
        WHERE status = 'running' AND checked_at < now() - make_interval(secs => :seconds)
        ORDER BY checked_at LIMIT 200 FOR NO KEY UPDATE OF invocations SKIP LOCKED
    )) RETURNING run_id, version_id, attempt > 0 AND NOT calling
"""


async def try_to_start(run_id: str, version: AgentVersion) -> None:
    queue = contracts.MODEL_QUEUE if agent_needs_model(version) else contracts.ENGINE_QUEUE
    await temporal.try_to_start(contracts.INVOKE_WORKFLOW, contracts.Invoke(run_id, queue), run_id)


async def try_to_wake(run_id: str) -> None:
    await temporal.try_to_signal(run_id, contracts.DECIDED_SIGNAL)


async def reconcile_invocations() -> None:
    async with transaction() as db:
        due = (await sql(db, _DUE, seconds=CHECK_SECONDS)).all()
    for run_id, version_id, between_calls in due:
        with isolated(f"reconcile {run_id}"):
            await _reconcile(run_id, version_id, between_calls)


async def _reconcile(run_id: str, version_id: int, between_calls: bool) -> None:
    status = await temporal.workflow_status(run_id)
    if status is None:
        async with transaction() as db:
            version = await db.get_one(AgentVersion, version_id)
        await try_to_start(run_id, version)
    elif status != WorkflowExecutionStatus.RUNNING:
        async with transaction() as db:
            await end(db, run_id, "failed", LOST)
    elif between_calls:
        await try_to_wake(run_id)


async def invoke(caller: Caller, name: str, request: NewRun, key: str | None) -> ProductionRun:
    """Once this commits the run will happen, whatever is down at the moment."""
    db, agent = caller.db, await caller.find(Agent, name)
    stem = runs.PREFIX if key is None else runs.id_stem(caller.environment_id, name, key)
    if key is not None and (earlier := await _sent_before(caller, stem, key, request)):
        return earlier
    run_id = runs.new_run_id(stem)
    if agent.live is None:
        raise Conflict(f"The agent {name!r} has no live version to run yet. An admin can add or promote one.")
    version = await versions.find_version(db, agent, agent.live)
    capability = await _capability(version, request)
    # The live version says what callers may send, so a canary that cannot take it fails in the open.
    rollout = await traffic.serving_rollout(db, agent)
    if rollout and traffic.in_share(rollout.id, request.user or request.session or run_id, rollout.share):
        version = await versions.find_version(db, agent, rollout.version)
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
        user=request.user,
        status="running",
        token_id=caller.token_id,
        account_id=caller.account_id,
        meta=redactor(caller.environment_id)(request.metadata),
    )
    runs.set_content(run, "input", request.input)
    # All that a prompt agent does goes through the gateway, which runs no tool twice.
    db.add(
        Invocation(run_id=run_id, version_id=version.id, repeatable=request.idempotent or agent_needs_model(version))
    )
    after_commit(db, lambda: try_to_start(run_id, version))
    db.add(run)
    await runs.unindex(db, [run_id])
    return run


async def _sent_before(caller: Caller, stem: str, key: str, request: NewRun) -> ProductionRun | None:
    await lock(caller.db, stem)
    has_stem = col(ProductionRun.id).between(stem.ljust(runs.ID_LENGTH, "0"), stem.ljust(runs.ID_LENGTH, "f"))
    query = select(ProductionRun).filter_by(environment_id=caller.environment_id, key=key).where(has_stem)
    run = (await caller.db.exec(query)).first()
    if run is None:
        return None
    stored = [runs.original_content(run)["input"], run.session, request.capability and run.capability]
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
    await lock(caller.db, f"session {agent.id} {session}")
    query = "SELECT id FROM production_runs WHERE session = :session AND agent_id = :agent AND status = ANY(:open)"
    if other := (await sql(caller.db, query, session=session, agent=agent.id, open=list(UNFINISHED))).scalar():
        raise Conflict(f"A session takes one turn at a time; wait for {other} to end, or cancel it.", "session")


_RUNNING = status_watch("production_runs")


async def wait_for(caller: Caller, run_id: str, seconds: float) -> ProductionRun:
    """The run, as soon as it has ended or waits for a person, or after `seconds`."""
    run = await runs.find_run(caller, run_id)
    if run.status != "running" or not seconds:
        return run
    await _RUNNING.wait(caller.db, run_id, seconds)
    return await runs.find_run(caller, run_id)


async def cancel(caller: Caller, run_id: str) -> ProductionRun:
    """Cancel without a worker's help. A call that is under way loses the gateway, and its answer is not kept."""
    await runs.find_run(caller, run_id)
    if await end(caller.db, run_id, "cancelled"):
        after_commit(caller.db, lambda: try_to_wake(run_id))
    return await runs.find_run(caller, run_id)
