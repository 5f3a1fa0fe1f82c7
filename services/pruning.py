"""The end of what is kept only for a while: snapshots of eval files, branches, fills and trials.

An experiment goes whole or stays whole, and the main branch's always stay.
"""

from collections import defaultdict
from datetime import timedelta

from sqlmodel import col, select

from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment
from models.tables.snapshots import Snapshot
from services.database import Session, lock, sql
from services.retention import KEPT_FOR

OPEN_FOR = timedelta(days=7)
BATCH = 100

# A branch goes all at once, as does a fill with its retries, since these experiments refer to each other.
_IDLE = """
    SELECT array_agg(id) FROM experiments WHERE branch IS NOT NULL OR kind IN ('fill', 'trial')
    GROUP BY environment_id, branch, CASE WHEN branch IS NULL THEN dataset_id END
    HAVING max(coalesce(finished_at, now())) < :before AND NOT bool_or(id IN (
        SELECT experiment_id FROM marks UNION SELECT source_id FROM proposals WHERE source_id IS NOT NULL
    )) LIMIT 1
"""
_OF_EXPERIMENTS = (
    ("comparisons", "baseline_id"),
    ("comparisons", "experiment_id"),
    ("experiment_indexes", "experiment_id"),
    ("holds", "experiment_id"),
    ("runs", "experiment_id"),
    ("experiment_items", "experiment_id"),
    ("experiments", "id"),
)
_UNUSED_SNAPSHOTS = """
    DELETE FROM snapshots WHERE environment_id = :environment AND closed
        AND NOT EXISTS (SELECT FROM experiments WHERE snapshot_id = snapshots.id)
    RETURNING version_id, test_revision
"""
_TESTS_ASIDE = """
    DELETE FROM items WHERE added_in = :revision AND dataset_id = (
        SELECT datasets.id FROM datasets, agent_versions version
        WHERE version.id = :version AND environment_id = :environment AND name = 'tests/' || version.agent_id
    )
"""
_UNPINNED_ITEMS = """
    DELETE FROM items WHERE dataset_id = :dataset AND removed_in IS NOT NULL AND NOT EXISTS (
        SELECT FROM unnest(CAST(:revisions AS bigint[])) AS pinned WHERE added_in <= pinned AND pinned < removed_in
    )
"""


async def take_turn(db: Session, environment_id: int) -> None:
    """Applying a file takes this too, so nothing that it is about to use is pruned under it."""
    await lock(db, f"apply {environment_id}")


async def drop_idle_experiments(db: Session) -> int:
    """Those that a person's mark or one of Builder's fixes rests on are kept."""
    ids = (await sql(db, _IDLE, before=now() - KEPT_FOR)).scalar() or []
    for table, column in _OF_EXPERIMENTS if ids else ():
        await sql(db, f"DELETE FROM {table} WHERE {column} = ANY(:ids)", ids=ids)
    return len(ids)


async def close_snapshots(db: Session) -> int:
    running = select(Experiment.id).where(Experiment.snapshot_id == Snapshot.id, Experiment.status == "running")
    due = select(Snapshot).where(~col(Snapshot.closed), Snapshot.applied_at < now() - OPEN_FOR, ~running.exists())
    snapshots = (await db.exec(due.limit(BATCH).with_for_update(key_share=True, skip_locked=True))).all()
    for snapshot in snapshots:
        snapshot.closed = True
        snapshot.models = [model | {"sealed_credentials": None} for model in snapshot.models]
    return len(snapshots)


async def drop_unused(db: Session, environment_id: int) -> None:
    """The snapshots, and the rows of unlisted datasets, that no experiment reads and none can start from."""
    await take_turn(db, environment_id)
    for version, revision in (await sql(db, _UNUSED_SNAPSHOTS, environment=environment_id)).all():
        if revision < 0:
            await sql(db, _TESTS_ASIDE, environment=environment_id, version=version, revision=revision)
    # A fill that commits meanwhile must not be seen without its experiment, so the datasets are read first.
    scratch = select(Dataset.id).where(Dataset.environment_id == environment_id, ~col(Dataset.listed))
    datasets = (await db.exec(scratch.where(col(Dataset.name).regexp_match("^(branches|fill|trial)/")))).all()
    pinned = await _pinned_revisions(db, environment_id)
    for dataset in datasets:
        if dataset in pinned:
            await sql(db, _UNPINNED_ITEMS, dataset=dataset, revisions=list(pinned[dataset]))
        else:
            for table, column in (("items", "dataset_id"), ("dataset_versions", "dataset_id"), ("datasets", "id")):
                await sql(db, f"DELETE FROM {table} WHERE {column} = :dataset", dataset=dataset)


async def _pinned_revisions(db: Session, environment_id: int) -> dict[int, set[int]]:
    pinned = defaultdict(set)
    run = select(Experiment.dataset_id, Experiment.dataset_revision).where(Experiment.environment_id == environment_id)
    for dataset, revision in await db.exec(run.distinct()):
        pinned[dataset].add(revision)
    for plans in await db.exec(select(Snapshot.evals).filter_by(environment_id=environment_id, closed=False)):
        for plan in plans:
            pinned[plan["dataset_id"]].add(plan["revision"])
    return pinned
