"""A fix is written from the tests that failed, and can quote them. It goes when one is removed or held out."""

from collections.abc import Collection

from sqlmodel import col, select

from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import Proposal
from models.tables.experiments import Experiment
from scoring.readiness import result_of
from scoring.rollups import read_rollup
from services.database import Session, sql
from services.errors import Conflict

FORGOTTEN = "The fix was erased, because a test that it was written from has been removed or held out."


async def forget_fixes(db: Session, agent: Agent, tests: Collection[int]) -> None:
    """What was accepted into the draft or made a version stays there: it is the agent's prompt by then."""
    fixes = select(Proposal).where(Proposal.agent_id == agent.id, Proposal.kind == "fix").order_by(col(Proposal.id))
    erased_trials: set[str | None] = set()
    for fix in (await db.exec(fixes)).all():
        # A fix that starts from another's trial carries that one's override.
        if fix.source_id in erased_trials or await _failed_in(db, fix.source_id, tests):
            erased_trials.add(fix.experiment_id)
            await _erase_trial(db, fix)
            fix.override, fix.message = None, FORGOTTEN
            fix.status = fix.status if fix.status in ("accepted", "dismissed") else "failed"


async def _failed_in(db: Session, experiment_id: str | None, tests: Collection[int]) -> bool:
    query = "SELECT rollup FROM experiment_items WHERE experiment_id = :id AND item_id = ANY(CAST(:tests AS bigint[]))"
    rollups = (await sql(db, query, id=experiment_id, tests=list(tests))).scalars()
    return any(result_of(read_rollup(rollup), 1) == "failed" for rollup in rollups)


async def _erase_trial(db: Session, fix: Proposal) -> None:
    if fix.experiment_id is None:
        return
    trial = await db.get_one(Experiment, fix.experiment_id)
    if trial.status == "running":
        raise Conflict(f"{trial.id} is trying a fix that was written from this test. Wait for that, or cancel it.")
    # Empty and not null: it did run with an override, and must never count towards the publish requirement.
    trial.override, trial.config = {}, (await db.get_one(AgentVersion, trial.version_id)).config
