"""Live tests that wait for a person. Meanwhile their runs are `held`: they have no attempt, and take no slot."""

from dataclasses import replace

from models.tables.agents import Agent
from services.core.database import Session, sql
from services.experiments import run_store
from services.gateway import attempts
from services.runs import holds, traces
from services.runs.answers import Answer
from services.runs.ids import split_run_id

CHECKPOINT = "spent"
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
    await attempts.store_checkpoint(attempt, CHECKPOINT, {"usage": answer.usage, "duration": answer.duration})
    await traces.carry_over(db, attempt.environment_id, traces.TraceKey(run_id, number), answer.spans or ())
    so_far = run_store.answer_row(seq, number, replace(answer, hold=None, spans=None), cost)
    await sql(db, _HOLD, id=experiment_id, **so_far)
    links = {"workflow_id": workflow_id, "experiment_id": experiment_id, "test_id": attempt.item and attempt.item[1]}
    await holds.open_hold(db, await db.get_one(Agent, attempt.agent_id), run_id, answer.hold or {}, **links)
    return True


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
