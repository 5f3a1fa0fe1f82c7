"""Retention: deleting old tool calls, traces and documents, and the experiments of old branches, fills and trials.

Tests hold their own copies of tool calls, and are not touched. An experiment goes whole or stays whole, and the main
branch's always stay.
"""

from collections import defaultdict
from contextlib import suppress
from datetime import timedelta

from sqlmodel import col, select
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleIntervalSpec,
    SchedulePolicy,
    ScheduleSpec,
)

from activities import contracts
from models.tables.base import now
from models.tables.conversations import Conversation
from models.tables.datasets import Dataset
from models.tables.evals import Snapshot
from models.tables.experiments import Experiment, ExperimentProgress, select_experiments
from services.core import temporal
from services.core.database import Session, sql
from services.eval_files.ownership import lock_eval_files
from services.runs import scores
from services.runs.tool_calls import KEPT_FOR

# Existing installations have the Schedule under this name, though it purges more than tool calls.
SCHEDULE_ID = "purge-tool-calls"
BATCH = 1000
OPEN_FOR = timedelta(days=7)
SNAPSHOTS_AT_ONCE = 100
_OF_EXPERIMENTS = (
    ("comparisons", "baseline_id"),
    ("comparisons", "experiment_id"),
    ("experiment_indexes", "experiment_id"),
    ("holds", "experiment_id"),
    ("runs", "experiment_id"),
    ("experiment_items", "experiment_id"),
    ("experiments", "id"),
)
# A run that still waits for a person needs its record, or its tools would run again.
_PURGE = """
    DELETE FROM {0} WHERE ctid = ANY(ARRAY(
        SELECT ctid FROM {0} WHERE created_at < :before AND run_id NOT IN (
            SELECT run_id FROM holds WHERE status = 'pending' OR decided_at >= :before
        ) LIMIT :batch
    ))
"""


async def ensure_schedule() -> None:
    action = ScheduleActionStartWorkflow(contracts.PURGE_WORKFLOW, id=SCHEDULE_ID, task_queue=contracts.ENGINE_QUEUE)
    # Hourly, so that a server that runs only now and then still gets to it. After downtime it catches up once.
    spec = ScheduleSpec(intervals=[ScheduleIntervalSpec(every=timedelta(hours=1))])
    schedule = Schedule(action, spec, SchedulePolicy(catchup_window=timedelta(hours=1)))
    with suppress(ScheduleAlreadyRunningError):
        await (await temporal.client()).create_schedule(SCHEDULE_ID, schedule)


async def purge_some(db: Session) -> int:
    """Delete a batch of old tool calls, from the gateway's record and from conversations. Returns how many."""
    before, count = now() - KEPT_FOR, 0
    for table in ("tool_calls", "checkpoints"):
        count += (await sql(db, _PURGE.format(table), before=before, batch=BATCH)).rowcount
    old = select(Conversation).where(Conversation.tool_calls == "kept", Conversation.updated_at < before)
    for conversation in await db.exec(old.limit(BATCH // 10).with_for_update()):
        conversation.messages = [
            {name: value for name, value in message.items() if name != "tool_calls"}
            for message in conversation.messages
            if message["role"] != "tool" and (message.get("content") or not message.get("tool_calls"))
        ]
        conversation.tool_calls, count = "purged", count + 1
    return count


# The experiments that recent ones were compared with, and those that the next would be, also after a rollback. Each
# comes with its re-scores and retries, which share its traces.
_BASELINES = """
    WITH lines AS (
        SELECT coalesce(e.root_number, e.number) FROM experiment_progress p JOIN experiments e ON e.id = p.baseline_id
        WHERE coalesce(p.finished_at, now()) >= :before
        UNION SELECT max(coalesce(e.root_number, e.number))
        FROM experiments e JOIN experiment_progress p ON p.experiment_id = e.id JOIN agents a ON a.id = e.agent_id
        LEFT JOIN agent_versions v ON v.agent_id = a.id AND v.number IN (a.live, a.previous)
        WHERE e.kind IN ('eval', 'tests') AND e.branch IS NULL AND e.sample IS NULL
            AND p.status = 'completed' AND NOT p.partial AND p.barred IS NOT TRUE
            AND (e.fingerprint = v.fingerprint OR (e.override IS NULL AND coalesce(e.version_id = v.id, true)))
        GROUP BY e.agent_id, e.kind, e.eval_id, v.id
    )
    SELECT id FROM experiments WHERE coalesce(root_number, number) IN (SELECT * FROM lines)
"""
_OLD_TRACES = f"""
    WITH old AS (
        DELETE FROM traces WHERE (environment_id, id) IN (
            SELECT environment_id, id FROM traces
            WHERE created_at < :before AND split_part(coalesce(run_id, ''), '-run-', 1) NOT IN ({_BASELINES})
            LIMIT 20000 FOR UPDATE SKIP LOCKED
        ) RETURNING environment_id, id
    ), spans AS (
        DELETE FROM trace_spans span USING old
        WHERE span.environment_id = old.environment_id AND span.trace_id = old.id
    )
    SELECT count(*) FROM old
"""


async def purge_traces(db: Session) -> int:
    """Delete a batch of old traces, but not a baseline's: a broken item is explained by how it differs from that."""
    return int((await sql(db, _OLD_TRACES, before=now() - KEPT_FOR)).scalar_one())


# A branch goes all at once, as does a fill with its retries, since these experiments refer to each other.
_IDLE = """
    SELECT array_agg(id) FROM experiments JOIN experiment_progress ON experiment_id = id
    WHERE branch IS NOT NULL OR kind IN ('fill', 'trial')
    GROUP BY environment_id, branch, CASE WHEN branch IS NULL THEN dataset_id END
    HAVING max(coalesce(finished_at, now())) < :before AND NOT bool_or(id IN (
        SELECT experiment_id FROM scores WHERE id IS NOT NULL AND source = 'person' AND experiment_id IS NOT NULL
        UNION SELECT experiment_id FROM label_queues WHERE experiment_id IS NOT NULL
        UNION SELECT source_id FROM proposals WHERE source_id IS NOT NULL
    )) LIMIT 1
"""
_UNUSED_SNAPSHOTS = """
    DELETE FROM snapshots WHERE environment_id = :environment AND closed
        AND NOT EXISTS (SELECT FROM experiments WHERE snapshot_id = snapshots.id)
"""
_UNUSED_BRANCH_TESTS = """
    DELETE FROM agent_tests test USING agents
    WHERE agents.environment_id = :environment AND test.agent_id = agents.id AND branch_only AND NOT EXISTS (
        SELECT FROM datasets JOIN items ON dataset_id = datasets.id
        WHERE datasets.agent_id = test.agent_id AND items.id = test.id
    )
"""
_UNPINNED_ITEMS = """
    DELETE FROM items WHERE dataset_id = :dataset AND removed_in IS NOT NULL AND NOT EXISTS (
        SELECT FROM unnest(CAST(:revisions AS bigint[])) AS pinned WHERE added_in <= pinned AND pinned < removed_in
    )
"""


async def drop_idle_experiments(db: Session) -> int:
    """Delete one idle branch, fill or trial, unless labels, a queue of them or a fix of Builder's refers to it."""
    ids = (await sql(db, _IDLE, before=now() - KEPT_FOR)).scalar() or []
    for table, column in _OF_EXPERIMENTS if ids else ():
        await sql(db, f"DELETE FROM {table} WHERE {column} = ANY(:ids)", ids=ids)
    await scores.drop_experiments(db, ids)
    await sql(db, "DELETE FROM sweeps WHERE NOT EXISTS (SELECT FROM experiments WHERE sweep_id = sweeps.id)")
    return len(ids)


async def purge_documents(db: Session) -> int:
    """Delete a batch of old generations with their cases, and of the source documents that none has read of late."""
    count = 0
    for table, moment in (("generations", "created_at"), ("source_documents", "used_at")):
        old = f"SELECT id FROM {table} WHERE {moment} < :before LIMIT 20 FOR UPDATE SKIP LOCKED"
        count += (await sql(db, f"DELETE FROM {table} WHERE id IN ({old})", before=now() - KEPT_FOR)).rowcount
    return count


async def close_snapshots(db: Session) -> int:
    """Erase the model keys in a batch of snapshots that have not been applied for a while."""
    running = select_experiments().where(Experiment.snapshot_id == Snapshot.id, ExperimentProgress.status == "running")
    due = select(Snapshot).where(~col(Snapshot.closed), Snapshot.applied_at < now() - OPEN_FOR, ~running.exists())
    snapshots = (await db.exec(due.limit(SNAPSHOTS_AT_ONCE).with_for_update(key_share=True, skip_locked=True))).all()
    for snapshot in snapshots:
        snapshot.close()
    return len(snapshots)


async def drop_unused(db: Session, environment_id: int) -> None:
    """Delete the snapshots, and the rows of unlisted datasets, that no experiment reads or can start from."""
    await lock_eval_files(db, environment_id)
    await sql(db, _UNUSED_SNAPSHOTS, environment=environment_id)
    # A fill that commits meanwhile must not be seen without its experiment, so the datasets are read first.
    scratch = select(Dataset.id).filter_by(environment_id=environment_id)
    datasets = (await db.exec(scratch.where(col(Dataset.purpose).not_in(("user", "tests"))))).all()
    pinned = await _pinned_revisions(db, environment_id)
    for dataset in datasets:
        if dataset in pinned:
            await sql(db, _UNPINNED_ITEMS, dataset=dataset, revisions=list(pinned[dataset]))
        else:
            for table, column in (("items", "dataset_id"), ("dataset_versions", "dataset_id"), ("datasets", "id")):
                await sql(db, f"DELETE FROM {table} WHERE {column} = :dataset", dataset=dataset)
    await sql(db, _UNUSED_BRANCH_TESTS, environment=environment_id)


async def _pinned_revisions(db: Session, environment_id: int) -> dict[int, set[int]]:
    pinned = defaultdict(set)
    run = select(Experiment.dataset_id, Experiment.dataset_revision).where(Experiment.environment_id == environment_id)
    for dataset, revision in await db.exec(run.distinct()):
        pinned[dataset].add(revision)
    tests = select(Snapshot.test_dataset_id, Snapshot.test_revision).filter_by(environment_id=environment_id)
    for test_dataset, revision in await db.exec(tests):
        if test_dataset is not None:
            pinned[test_dataset].add(revision)
    for plans in await db.exec(select(Snapshot.evals).filter_by(environment_id=environment_id, closed=False)):
        for plan in plans:
            pinned[plan["dataset_id"]].add(plan["revision"])
    return pinned
