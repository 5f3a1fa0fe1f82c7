"""Add monitors, their queue, their results and backfills."""

import sqlalchemy as sa
from alembic import op
from sqlalchemy.dialects.postgresql import JSONB

revision = "0026"
down_revision = "0025"

_SKIP_REASONS = ("cost_limit", "cost_unknown", "too_late", "erased")


def _one_of(*values: str) -> sa.Enum:
    return sa.Enum(*values, native_enum=False, create_constraint=True, length=None)


def upgrade() -> None:
    op.create_table(
        "monitor_cells",
        sa.Column("monitor_id", sa.BigInteger(), nullable=False),
        sa.Column("start", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.Integer(), nullable=False),
        sa.Column("evaluator", sa.String(), nullable=False),
        sa.Column("evaluator_version", sa.Integer(), nullable=False),
        sa.Column("score", sa.String(), nullable=False),
        sa.Column("state", sa.String(), nullable=False),
        sa.Column("runs", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("valued", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("total", sa.Float(), nullable=False),
        sa.Column("squares", sa.Float(), nullable=False),
        sa.Column("least", sa.Float(), nullable=True),
        sa.Column("most", sa.Float(), nullable=True),
        sa.PrimaryKeyConstraint(
            "monitor_id",
            "start",
            "version",
            "evaluator",
            "evaluator_version",
            "score",
            "state",
            name=op.f("pk_monitor_cells"),
        ),
    )
    op.create_table(
        "monitor_queue",
        sa.Column("monitor_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("backfill_id", sa.BigInteger(), nullable=True),
        sa.PrimaryKeyConstraint("monitor_id", "key", name=op.f("pk_monitor_queue")),
    )
    op.create_index(op.f("ix_monitor_queue_monitor_id_due_at"), "monitor_queue", ["monitor_id", "due_at"])
    op.create_table(
        "monitored_runs",
        sa.Column("monitor_id", sa.BigInteger(), nullable=False),
        sa.Column("key", sa.String(), nullable=False),
        sa.Column("run_id", sa.String(), nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("started_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("version", sa.Integer(), nullable=True),
        sa.Column("session", sa.String(), nullable=True),
        sa.Column("user", sa.String(), nullable=True),
        sa.Column("scored_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("backfill_id", sa.BigInteger(), nullable=True),
        sa.Column(
            "outcome",
            _one_of("passed", "failed", "scored", "incomplete", "no_scores", "error", "skipped"),
            nullable=False,
        ),
        sa.Column("skipped", _one_of(*_SKIP_REASONS), nullable=True),
        sa.Column("broke", sa.Boolean(), nullable=False),
        sa.Column("evaluators", sa.Text(), nullable=False),
        sa.Column("results", JSONB(), nullable=False),
        sa.PrimaryKeyConstraint("monitor_id", "key", name=op.f("pk_monitored_runs")),
    )
    op.create_index(
        op.f("ix_monitored_runs_monitor_id_started_at_number"),
        "monitored_runs",
        ["monitor_id", "started_at", "number"],
    )
    op.create_table(
        "monitors",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("environment_id", sa.BigInteger(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("agent_id", sa.BigInteger(), nullable=False),
        sa.Column("evaluators", sa.Text(), nullable=False),
        sa.Column("sample", sa.Float(), nullable=False),
        sa.Column("filter", sa.Text(), nullable=False),
        sa.Column("daily_cost_limit", sa.Float(), nullable=True),
        sa.Column("unit", _one_of("run", "session"), nullable=False),
        sa.Column("idle_seconds", sa.Integer(), nullable=False),
        sa.Column("paused", sa.Boolean(), nullable=False),
        sa.Column("origin", sa.String(), nullable=True),
        sa.Column("created_by", sa.String(), nullable=False),
        sa.Column("last_scored_at", sa.DateTime(timezone=True), nullable=True),
        sa.ForeignKeyConstraint(["agent_id"], ["agents.id"], name=op.f("fk_monitors_agent_id")),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_monitors_environment_id")),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_monitors")),
        sa.UniqueConstraint("agent_id", "name", name=op.f("uq_monitors_agent_id_name")),
    )
    op.create_table(
        "backfills",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("environment_id", sa.BigInteger(), nullable=False),
        sa.Column("monitor_id", sa.BigInteger(), nullable=False),
        sa.Column("since", sa.DateTime(timezone=True), nullable=False),
        sa.Column("until", sa.DateTime(timezone=True), nullable=False),
        sa.Column("sample", sa.Float(), nullable=False),
        sa.Column("max_cost", sa.Float(), nullable=True),
        sa.Column("created_by", sa.String(), nullable=False),
        sa.Column("status", _one_of("running", "completed", "cancelled", "stopped"), nullable=False),
        sa.Column("stop_reason", _one_of(*_SKIP_REASONS), nullable=True),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("runs", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("done", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("matched", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("cost", sa.Float(), nullable=False),
        sa.Column("priced", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unpriced", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("reached_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("reached_number", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(["environment_id"], ["environments.id"], name=op.f("fk_backfills_environment_id")),
        sa.ForeignKeyConstraint(
            ["monitor_id"], ["monitors.id"], name=op.f("fk_backfills_monitor_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_backfills")),
    )
    op.create_index(
        op.f("ix_backfills_monitor_id"),
        "backfills",
        ["monitor_id"],
        unique=True,
        postgresql_where=sa.text("status = 'running'"),
    )
    op.create_table(
        "monitor_spending",
        sa.Column("monitor_id", sa.BigInteger(), nullable=False),
        sa.Column("day", sa.Date(), nullable=False),
        sa.Column("cost", sa.Float(), nullable=False),
        sa.Column("priced", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("unpriced", sa.BigInteger(), server_default="0", nullable=False),
        sa.ForeignKeyConstraint(
            ["monitor_id"], ["monitors.id"], name=op.f("fk_monitor_spending_monitor_id"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("monitor_id", "day", name=op.f("pk_monitor_spending")),
    )
