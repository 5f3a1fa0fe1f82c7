"""Say in columns which run a trace belongs to, which experiment a checkpoint, and whose a memory entry is."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"

_TRACES = """
    UPDATE traces SET run_id = run.id, attempt = 0 FROM production_runs run
    WHERE run.source = 'trace' AND run.environment_id = traces.environment_id AND run.key = traces.id
"""
# An owner was `agent ID`, or a run's id and its attempt.
_MEMORY = """
    UPDATE memory SET
        agent_id = CASE WHEN experiment_id IS NULL THEN CAST(split_part(owner, ' ', 2) AS bigint) END,
        run_id = CASE WHEN experiment_id IS NOT NULL THEN split_part(owner, ' ', 1) END,
        attempt = CASE WHEN experiment_id IS NOT NULL THEN CAST(split_part(owner, ' ', 2) AS int) END
"""


def upgrade() -> None:
    for table in ("traces", "memory"):
        op.add_column(table, sa.Column("run_id", sa.String(), nullable=True))
        op.add_column(table, sa.Column("attempt", sa.Integer(), nullable=True))

    op.execute(_TRACES)
    op.create_index(op.f("ix_traces_run_id"), "traces", ["run_id"], postgresql_where="run_id IS NOT NULL")
    op.create_check_constraint(op.f("ck_traces_run"), "traces", "(run_id IS NULL) = (attempt IS NULL)")

    op.add_column("checkpoints", sa.Column("experiment_id", sa.String(), nullable=True))
    op.execute("UPDATE checkpoints SET experiment_id = substring(run_id FROM '^(.*)-run-')")

    op.add_column("memory", sa.Column("agent_id", sa.BigInteger(), nullable=True))
    op.execute(_MEMORY)
    op.drop_column("memory", "owner")
    op.create_unique_constraint(op.f("uq_memory_agent_id_key"), "memory", ["agent_id", "key"])
    op.create_unique_constraint(op.f("uq_memory_run_id_attempt_key"), "memory", ["run_id", "attempt", "key"])
    op.create_index(op.f("ix_memory_agent_id_id"), "memory", ["agent_id", "id"])
    owner = "num_nonnulls(experiment_id, run_id, attempt) = CASE WHEN agent_id IS NULL THEN 3 ELSE 0 END"
    op.create_check_constraint(op.f("ck_memory_owner"), "memory", owner)
