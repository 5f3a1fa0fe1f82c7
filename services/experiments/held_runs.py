"""Live tests that wait for a person, and how they go on after that or after a crash.

While they wait their runs are `held`: they have no attempt, and take no slot.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from models.agent_contract import Message
from models.tables.agents import Agent
from services.core.database import Session, sql
from services.experiments import run_store
from services.gateway import attempts, tools
from services.runs import holds, traces
from services.runs.answers import Answer
from services.runs.ids import split_run_id

# Two checkpoints: what the run has cost, and the messages that the agent has finished with.
SPENT, ANSWERED = "spent", "answered"
_KEPT_OF_ANSWER = ("transcript", "rounds", "time_to_first_token", "notes", "read", "refused")
# What the run has done and cost so far goes on its row, where it stays if the run is cancelled.
_HOLD = """
    UPDATE runs SET state = 'held', details = :details, duration = :duration, input_tokens = :input_tokens,
        output_tokens = :output_tokens, cost = :cost
    WHERE experiment_id = :id AND seq = :seq
"""


async def hold_run(
    db: Session, run_id: str, number: int, answer: Answer, cost: float | None, workflow_id: str | None
) -> bool:
    """False if the attempt is no longer the current one."""
    experiment_id, seq = split_run_id(run_id)
    await run_store.lock_progress(db, experiment_id)
    try:
        attempt = await attempts.current(db, run_id, number)
    except attempts.Over:
        return False
    await _keep_spending(attempt, answer)
    so_far = run_store.answer_row(seq, number, replace(answer, hold=None, spans=None), cost)
    await sql(db, _HOLD, id=experiment_id, **so_far)
    links = {"workflow_id": workflow_id, "experiment_id": experiment_id, "test_id": attempt.item and attempt.item[1]}
    await holds.open_hold(db, await db.get_one(Agent, attempt.agent_id), run_id, answer.hold or {}, **links)
    return True


async def _keep_spending(attempt: attempts.Attempt, answer: Answer) -> None:
    await attempts.store_checkpoint(attempt, SPENT, {"usage": answer.usage, "duration": answer.duration})
    trace = traces.TraceKey(attempt.run_id, attempt.number)
    await traces.carry_over(attempt.db, attempt.environment_id, trace, answer.spans or ())


async def keep_progress(db: Session, run_id: str, number: int, so_far: Answer, messages: list[Message]) -> None:
    """Close the messages that have their replies. Their tool calls and decisions count for no later message."""
    with suppress(attempts.Over):  # Its token is refused from here on, and so is its answer.
        attempt = await attempts.current(db, run_id, number)
        await attempts.forget_checkpoints(db, run_id)
        await tools.move_on(db, run_id)
        await _keep_spending(attempt, so_far)
        answer = {name: getattr(so_far, name) for name in _KEPT_OF_ANSWER}
        decisions = len(await holds.decisions_of(db, run_id))
        await attempts.store_checkpoint(
            attempt, ANSWERED, {"answer": answer, "messages": messages, "decisions": decisions}
        )


async def resume(db: Session, run_id: str, so_far: Answer) -> tuple[list[Message], list[dict[str, Any]]]:
    """Fills in `so_far` from earlier attempts. Gives the closed messages, and the decisions on the open one."""
    answered = await attempts.load_checkpoint(db, run_id, ANSWERED)
    for name, value in (answered.get("answer", {}) | await attempts.load_checkpoint(db, run_id, SPENT)).items():
        setattr(so_far, name, value)
    return answered.get("messages", []), (await holds.decisions_of(db, run_id))[answered.get("decisions", 0) :]


_HELD = "experiment_id = :id AND seq >= :first AND seq < :end AND state = 'held'"


async def release_decided(db: Session, experiment_id: str, seqs: range) -> None:
    """Make the held runs whose holds have been decided ready for their next attempt."""
    if (await run_store.lock_progress(db, experiment_id)).closed:
        return
    waiting = await sql(
        db, "SELECT run_id FROM holds WHERE experiment_id = :id AND status = 'pending'", id=experiment_id
    )
    undecided = [split_run_id(run_id)[1] for run_id in waiting.scalars()]
    # The attempt moves on at once, so that the token from before the pause does not come back to life.
    query = f"""
        UPDATE runs SET state = 'pending', attempt = attempt + 1
        WHERE {_HELD} AND seq <> ALL(CAST(:undecided AS int[]))
    """
    await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop, undecided=undecided)


async def count_held(db: Session, experiment_id: str, seqs: range) -> int:
    query = f"SELECT count(*) FROM runs WHERE {_HELD}"
    return int((await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop)).scalar_one())
