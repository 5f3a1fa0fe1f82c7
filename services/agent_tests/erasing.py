"""Removing a test erases its content everywhere. Its verdicts stay."""

from sqlmodel import col, delete

from activities.contracts import run_id
from models import jsontext
from models.tables.agents import Agent
from models.tables.conversations import AgentTest
from models.tables.holds import Hold
from services import items
from services.agent_tests import store
from services.agreement import marking
from services.builder.forgetting import forget_fixes
from services.database import Session, sql
from services.errors import Conflict

ERASED = "The test was removed."
_RUNS = """
    SELECT e.id, e.status, pin.turn * e.repeats AS first, (pin.turn + 1) * e.repeats AS end
    FROM experiments e, LATERAL (
        SELECT turn FROM experiment_items WHERE experiment_id = e.id AND item_id = :test AND item_id > 0 OFFSET 0
    ) pin
    WHERE e.agent_id = :agent AND e.dataset_id = :dataset
"""


async def remove_test(db: Session, agent: Agent, row: AgentTest) -> None:
    """The agent's row must be locked."""
    dataset = await store.own_dataset(db, agent)
    for found in (await sql(db, _RUNS, agent=agent.id, dataset=dataset.id, test=row.id)).all():
        if found.status == "running":
            raise Conflict(f"Test {row.id} is part of {found.id}, which is still running. Wait for that, or cancel it.")
        await _erase_runs(db, found.id, range(found.first, found.end))
    await items.remove_items(db, dataset, [row.id])
    query = (
        "UPDATE items SET input = NULL, expected = NULL, meta = NULL, extras = NULL WHERE dataset_id = :d AND id = :id"
    )
    await sql(db, query, d=dataset.id, id=row.id)
    await db.exec(delete(Hold).where(col(Hold.agent_id) == agent.id, col(Hold.test_id) == row.id))
    await forget_fixes(db, agent, [row.id])
    await marking.forget_test(db, agent.id, row.id)
    row.removed, row.name, row.recording, row.conversation_id = True, "", None, None


async def _erase_runs(db: Session, experiment_id: str, seqs: range) -> None:
    query = "SELECT seq, scores FROM runs WHERE experiment_id = :id AND seq >= :first AND seq < :end"
    for run in (await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop)).all():
        given = jsontext.stored(run.scores) or {}
        verdicts = {name: [score | {"reason": ERASED} for score in scores] for name, scores in given.items()}
        erase = """
            UPDATE runs SET output = NULL, details = NULL, used = NULL, scores = :scores,
                error = CASE WHEN error IS NOT NULL THEN :erased END
            WHERE experiment_id = :id AND seq = :seq
        """
        values = {"scores": jsontext.to_store(verdicts or None), "erased": jsontext.dumps(ERASED)}
        await sql(db, erase, id=experiment_id, seq=run.seq, **values)
    for table in ("tool_calls", "checkpoints"):
        await sql(db, f"DELETE FROM {table} WHERE run_id = ANY(:ids)", ids=[run_id(experiment_id, seq) for seq in seqs])
