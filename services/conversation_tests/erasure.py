"""Removing a test erases its content everywhere, Builder's fixes included, which can quote it. Its verdicts stay."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sqlmodel import col, delete, select

from activities.contracts import run_id
from models import jsontext
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import AgentTest, Proposal
from models.tables.evals import Snapshot
from models.tables.experiments import Experiment
from models.tables.runs import Hold
from scoring.aggregate import read_rollup
from scoring.readiness import result_of
from services.annotations import annotations
from services.conversation_tests import store
from services.core.database import Session, sql
from services.core.errors import Conflict
from services.datasets import items

FORGOTTEN = "The fix was erased, because a test that it was written from has been removed or held out."
ERASED = "The test was removed."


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


_RUNS = """
    SELECT e.id, e.status, pin.turn * e.repeats AS first, (pin.turn + 1) * e.repeats AS end
    FROM experiments e, LATERAL (
        SELECT turn FROM experiment_items WHERE experiment_id = e.id AND item_id = :test AND item_id > 0 OFFSET 0
    ) pin
    WHERE e.agent_id = :agent AND e.dataset_id = :dataset
"""


async def remove_by_id(db: Session, agent: Agent, test_id: int) -> None:
    """One of the agent's tests, or one that only branches have. Like all here, it needs the agent's row locked."""
    if snapshots := [each for each in await _branch_snapshots(db, agent) if str(test_id) in each.test_names]:
        await _remove_from_branches(db, agent, test_id, snapshots)
    else:
        await remove_test(db, agent, await store.find_test(db, agent, test_id))


async def remove_test(db: Session, agent: Agent, test: store.Test) -> None:
    row = test.row
    for test_id, snapshots in (await _before_merging(db, agent, test)).items():
        await _remove_from_branches(db, agent, test_id, snapshots)
    await items.remove_items(db, await store.own_dataset(db, agent), [row.id])
    await _erase(db, agent, row.id)
    row.removed, row.name, row.recording, row.conversation_id, row.session_id = True, "", None, None, None


async def _branch_snapshots(db: Session, agent: Agent) -> Sequence[Snapshot]:
    query = select(Snapshot).join(AgentVersion).where(AgentVersion.agent_id == agent.id, Snapshot.test_names != {})
    return (await db.exec(query)).all()


async def _before_merging(db: Session, agent: Agent, test: store.Test) -> dict[int, list[Snapshot]]:
    """The ids that a file's test had while only branches had it, unless a newer test goes on by its name."""
    query = "SELECT id FROM items WHERE dataset_id = :dataset AND added_in < 0 AND origin = :origin"
    dataset = await store.own_dataset(db, agent)
    of_file = set((await sql(db, query, dataset=dataset.id, origin=test.origin)).scalars())
    newer = store.current_rows(agent).where(AgentTest.id > test.row.id, AgentTest.name == test.row.name)
    found = defaultdict(list)
    if of_file and not (await db.exec(newer)).first():
        for snapshot in await _branch_snapshots(db, agent):
            for test_id, name in snapshot.test_names.items():
                if name == test.row.name and int(test_id) in of_file:
                    found[int(test_id)].append(snapshot)
    return found


async def _remove_from_branches(db: Session, agent: Agent, test_id: int, snapshots: list[Snapshot]) -> None:
    await _erase(db, agent, test_id)
    for snapshot in snapshots:
        snapshot.test_names = snapshot.test_names | {str(test_id): store.removed_name(test_id)}
        # A file that still has the test now makes a snapshot of its own.
        snapshot.digest = f"erased {snapshot.id}"


async def _erase(db: Session, agent: Agent, test_id: int) -> None:
    dataset = await store.own_dataset(db, agent)
    for found in (await sql(db, _RUNS, agent=agent.id, dataset=dataset.id, test=test_id)).all():
        if found.status == "running":
            raise Conflict(
                f"Test {test_id} is part of {found.id}, which is still running. Wait for that, or cancel it."
            )
        await _erase_runs(db, found.id, range(found.first, found.end))
    query = (
        "UPDATE items SET input = NULL, expected = NULL, meta = NULL, extras = NULL WHERE dataset_id = :d AND id = :id"
    )
    await sql(db, query, d=dataset.id, id=test_id)
    await db.exec(delete(Hold).where(col(Hold.agent_id) == agent.id, col(Hold.test_id) == test_id))
    await forget_fixes(db, agent, [test_id])
    await annotations.forget_test(db, agent.id, test_id)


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
