"""Removing a test erases its content everywhere, Builder's fixes included, which can quote it. Its verdicts stay."""

from collections.abc import Collection

from sqlmodel import col, select

from activities.contracts import run_id
from models import jsontext
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import AgentTest, Proposal
from models.tables.experiments import Experiment
from scoring.aggregate import read_item_result
from scoring.readiness import result_of
from services.conversation_tests import store
from services.core.database import Session, sql
from services.core.errors import Conflict
from services.datasets import items
from services.runs.erasure import erase_records

FORGOTTEN = "The fix was erased, because a test that it was written from has been removed or held out."
ERASED = "The test was removed."


async def forget_fixes(db: Session, agent: Agent, tests: Collection[int]) -> None:
    """Erase Builder's fixes that were written from these tests. One that is in the draft or a version stays there."""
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
    query = (
        "SELECT item_result FROM experiment_items WHERE experiment_id = :id AND item_id = ANY(CAST(:tests AS bigint[]))"
    )
    item_results = (await sql(db, query, id=experiment_id, tests=list(tests))).scalars()
    return any(result_of(read_item_result(item_result), 1) == "failed" for item_result in item_results)


async def _erase_trial(db: Session, fix: Proposal) -> None:
    if fix.experiment_id is None:
        return
    trial = await db.get_one(Experiment, fix.experiment_id)
    if trial.progress.status == "running":
        raise Conflict(f"{trial.id} is trying a fix that was written from this test. Wait for that, or cancel it.")
    # Empty and not null: it did run with an override, and must never count towards the publish requirement.
    trial.override, trial.config = {}, (await db.get_one(AgentVersion, trial.version_id)).config


_RUNS = """
    SELECT e.id, p.status, ei.position * e.repeats AS first, (ei.position + 1) * e.repeats AS end
    FROM experiments e JOIN experiment_progress p ON p.experiment_id = e.id, LATERAL (
        SELECT position FROM experiment_items WHERE experiment_id = e.id AND item_id = :test AND item_id > 0 OFFSET 0
    ) ei
    WHERE e.agent_id = :agent AND e.kind = 'tests'
"""


_OF_AGENT = "dataset_id IN (SELECT id FROM datasets WHERE agent_id = :agent)"


async def remove_by_id(db: Session, agent: Agent, test_id: int) -> None:
    """One of the agent's tests, or one that only branches have. Like all here, it needs the agent's row locked."""
    if row := (await db.exec(store.current_rows(agent, branch_only=True).where(AgentTest.id == test_id))).first():
        await _erase(db, agent, row)
    else:
        await remove_test(db, agent, await store.find_test(db, agent, test_id))


async def remove_test(db: Session, agent: Agent, test: store.Test) -> None:
    for row in await _before_merging(db, agent, test):
        await _erase(db, agent, row)
    await items.remove_items(db, await store.own_dataset(db, agent), [test.row.id])
    await _erase(db, agent, test.row)


async def _before_merging(db: Session, agent: Agent, test: store.Test) -> list[AgentTest]:
    """The rows that a file's test had while only branches had it, unless a newer test goes on by its name."""
    named = AgentTest.name == test.row.name
    rows = (await db.exec(store.current_rows(agent, branch_only=True).where(named))).all()
    if not rows or (await db.exec(store.current_rows(agent).where(named, AgentTest.id > test.row.id))).first():
        return []
    query = f"SELECT id FROM items WHERE {_OF_AGENT} AND id = ANY(:ids) AND origin = :origin"
    of_file = set((await sql(db, query, agent=agent.id, ids=[row.id for row in rows], origin=test.origin)).scalars())
    return [row for row in rows if row.id in of_file]


async def _erase(db: Session, agent: Agent, row: AgentTest) -> None:
    test_id = row.id
    for found in (await sql(db, _RUNS, agent=agent.id, test=test_id)).all():
        if found.status == "running":
            raise Conflict(
                f"Test {test_id} is part of {found.id}, which is still running. Wait for that, or cancel it."
            )
        await _erase_runs(db, found.id, range(found.first, found.end))
    query = (
        f"UPDATE items SET (input, expected, meta, extras) = (NULL, NULL, NULL, NULL) WHERE {_OF_AGENT} AND id = :id"
    )
    await sql(db, query, agent=agent.id, id=test_id)
    await forget_fixes(db, agent, [test_id])
    row.removed, row.name, row.recording, row.conversation_id, row.session_id = True, "", None, None, None


async def _erase_runs(db: Session, experiment_id: str, seqs: range) -> None:
    query = """
        UPDATE runs SET output = NULL, details = NULL, used = NULL, error = CASE WHEN error IS NOT NULL THEN :erased END
        WHERE experiment_id = :id AND seq >= :first AND seq < :end
    """
    await sql(db, query, id=experiment_id, first=seqs.start, end=seqs.stop, erased=jsontext.dumps(ERASED))
    await erase_records(db, [run_id(experiment_id, seq) for seq in seqs], ERASED)
