"""Order production runs by their start, say whom each served, and index their words."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import TSVECTOR

revision = "0022"
down_revision = "0021"


def _index(table: str, *columns: str, where: str | None = None) -> None:
    op.create_index(op.f(f"ix_{table}_{'_'.join(columns)}"), table, list(columns), postgresql_where=where)


def upgrade() -> None:
    op.add_column("production_runs", sa.Column("user", sa.String(), nullable=True))
    op.drop_index(op.f("ix_production_runs_agent_id_number"))
    op.drop_index(op.f("ix_production_runs_status_environment_id_number"))
    _index("production_runs", "environment_id", "started_at", "number")
    _index("production_runs", "agent_id", "started_at", "number")
    _index("production_runs", "status", "environment_id", "started_at", where="status <> 'completed'")
    _index("production_runs", "user", "environment_id", "started_at", where='"user" IS NOT NULL')
    _index("collected_runs", "run_id")
    _index("collected_runs", "dataset_id", "item_id")

    op.create_table(
        "run_terms",
        sa.Column("number", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("terms", TSVECTOR(), nullable=False),
        sa.PrimaryKeyConstraint("number", name=op.f("pk_run_terms")),
    )
    op.create_index(op.f("ix_run_terms_terms"), "run_terms", ["terms"], postgresql_using="gin")
    # Workers index the stored runs afterwards: only they can redact them, and it would take minutes here.
    op.execute("CREATE TABLE unindexed_runs AS SELECT number, environment_id, started_at FROM production_runs")
    for column in ("environment_id", "started_at"):
        op.alter_column("unindexed_runs", column, nullable=False)
    op.create_primary_key(op.f("pk_unindexed_runs"), "unindexed_runs", ["number"])
