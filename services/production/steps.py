"""An invoked run, one call of the agent at a time. Each function is safe to repeat after a crash."""

from dataclasses import dataclass
from typing import Any

from models.tables.agents import Agent, AgentVersion
from models.tables.base import now
from models.tables.holds import Hold
from models.tables.production import Invocation, ProductionRun
from services import holds
from services.database import Session, sql
from services.experiments.results import Answer, Failure
from services.gateway import checkpoints, journal, tokens
from services.production import asking, finishing, sessions, storing, usage

MOST_HOLDS = 100
INTERRUPTED = Failure(
    "may_have_run",
    "platform",
    "The agent may have run: its worker stopped in the middle of the call, so the call was not sent again.",
)
ASKS_FOR_EVER = Failure("too_many_holds", "agent", f"A run may ask a person at most {MOST_HOLDS} times.")


@dataclass(frozen=True)
class Call:
    agent: Agent
    version: AgentVersion
    attempt: int
    request: dict[str, Any]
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
    if failure := await journal.unsettled(db, run_id) or cut_off:
        await end(db, run_id, "failed", failure)
        return None
    invocation.attempt, invocation.calling, invocation.called_at = invocation.attempt + 1, True, now()
    version, decisions = await db.get_one(AgentVersion, invocation.version_id), await holds.decisions_of(db, run_id)
    gateway = tokens.access(run_id, invocation.attempt)
    context = {"run_id": run_id, "config": version.config, "eval": None, "holds": decisions, "gateway": gateway}
    request = {"capability": run.capability, "input": storing.original_content(run)["input"], "context": context}
    if run.session is not None:
        request["messages"] = await sessions.messages_for(db, run, run.session)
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
    run.usage = usage.by_model(run.usage + answer.usage, await usage.prices_of(db, run.environment_id))
    if answer.duration is not None:
        run.duration = (run.duration or 0) + answer.duration
    endless = ASKS_FOR_EVER if answer.hold and len(run.holds) >= MOST_HOLDS else None
    if failure := await journal.unsettled(db, run_id) or answer.failure or endless:
        await end(db, run_id, "failed", failure)
    elif answer.hold:
        run.status = "waiting"
        await asking.announce(db, await holds.open_hold(db, call.agent, run_id, answer.hold, workflow_id=run_id))
    else:
        storing.set_content(run, "output", answer.output)
        await end(db, run_id, "completed")


async def end(db: Session, run_id: str, status: str, failure: Failure | None = None) -> bool:
    """The first ending stands; False means that there was one already."""
    await db.flush()
    if (invocation := await _locked(db, run_id)) is None:
        return False
    # Holds before the run's own row: a decision locks them in that order too.
    await holds.cancel_holds(db, Hold.run_id == run_id)
    run = await db.get_one(ProductionRun, run_id, populate_existing=True)
    run.status, run.finished_at = status, now()
    if failure is not None:
        run.error_code, run.error = failure.code, failure.message
    await db.delete(invocation)
    await journal.move_on(db, run_id)
    await checkpoints.forget(db, run_id)
    await finishing.finished(db, run.environment_id, [run])
    return True


async def is_over(db: Session, run_id: str) -> bool:
    await db.flush()
    return (await sql(db, "SELECT 1 FROM invocations WHERE run_id = :run", run=run_id)).first() is None
