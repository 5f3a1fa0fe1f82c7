"""Split experiments into what was asked, which stays as it is, and how far each is and what it came to."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    moved: list[sa.Column[Any]] = [
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("stop_reason", sa.String(), nullable=True),
        sa.Column("partial", sa.Boolean(), nullable=False),
        sa.Column("dataset_version", sa.Integer(), nullable=True),
        sa.Column("finished", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("frontier", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("bets", sa.Text(), nullable=True),
        sa.Column("calls", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("call_seconds", sa.Float(), nullable=False),
        sa.Column("spent", sa.Float(), nullable=False),
        sa.Column("unpriced", sa.BigInteger(), server_default="0", nullable=False),
        sa.Column("finished_at", sa.DateTime(timezone=True), nullable=True),
        sa.Column("summary", sa.Text(), nullable=True),
        sa.Column("baseline_id", sa.String(), nullable=True),
        sa.Column("verdict", sa.String(), nullable=True),
        sa.Column("gate", sa.Text(), nullable=True),
        sa.Column("barred", sa.Boolean(), nullable=True),
        sa.Column("accepted_by", sa.String(), nullable=True),
    ]
    op.create_table(
        "experiment_progress",
        sa.Column("experiment_id", sa.String(), nullable=False),
        *moved,
        sa.PrimaryKeyConstraint("experiment_id", name=op.f("pk_experiment_progress")),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("fk_experiment_progress_experiment_id"), ondelete="CASCADE"
        ),
    )
    names = ", ".join(column.name for column in moved)
    op.execute(f"INSERT INTO experiment_progress (experiment_id, {names}) SELECT id, {names} FROM experiments")
    op.create_index(op.f("ix_experiment_progress_status"), "experiment_progress", ["status"])
    for column in moved:
        op.drop_column("experiments", column.name)
