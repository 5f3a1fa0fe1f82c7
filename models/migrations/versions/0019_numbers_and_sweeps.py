"""Keep the numbers and labels of runs, an eval's goal, and sweeps."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0019"
down_revision = "0018"

_COLUMNS: dict[str, dict[str, Any]] = {
    "evals": {"goal": sa.Text},
    "experiments": {"goal": sa.Text, "label": sa.String, "opponent_id": sa.String, "sweep_id": sa.String},
    "experiment_progress": {"allowed": sa.BigInteger, "own_metrics": sa.Text},
    "runs": {"measures": sa.Text},
}
_CHOICES = {
    ("runs", "outcome"): "'passed', 'failed', 'scored', 'incomplete', 'asked', 'error', 'no_scores'",
    ("experiment_progress", "stop_reason"): "'cancelled', 'max_cost', 'cost_unknown', 'settled', 'failed', 'raced'",
}


def upgrade() -> None:
    for table, columns in _COLUMNS.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind()))
    for (table, column), values in _CHOICES.items():
        name = f"ck_{table}_{column}"
        op.execute(f"ALTER TABLE {table} DROP CONSTRAINT {name}, ADD CONSTRAINT {name} CHECK ({column} IN ({values}))")
    op.create_table(
        "experiment_measures",
        sa.Column("experiment_id", sa.String, sa.ForeignKey("experiments.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("layout", sa.Text, nullable=False),
        sa.Column("numbers", sa.LargeBinary, nullable=False),
    )
    # Floats hardly compress, and trying takes longer than writing them.
    op.execute("ALTER TABLE experiment_measures ALTER numbers SET STORAGE EXTERNAL")
    _create_sweeps()


def _create_sweeps() -> None:
    op.create_table(
        "sweeps",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("number", sa.BigInteger, sa.Identity(), nullable=False, unique=True),
        sa.Column("environment_id", sa.BigInteger, sa.ForeignKey("environments.id"), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("status", sa.String, nullable=False, index=True),
        sa.Column("race", sa.Text),
        sa.Column("best", sa.Text),
        sa.Column("finished_at", sa.DateTime(timezone=True)),
        sa.CheckConstraint("status IN ('running', 'completed', 'cancelled', 'failed')", name=op.f("ck_sweeps_status")),
    )
    op.create_foreign_key(None, "experiments", "sweeps", ["sweep_id"], ["id"])
    op.create_index(None, "experiments", ["sweep_id"], postgresql_where=sa.text("sweep_id IS NOT NULL"))
