"""Say which experiments ran only what was picked, and keep the themes that a model finds in failures."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    op.add_column("experiments", sa.Column("selected_from", sa.Integer(), nullable=True))
    op.create_table(
        "theme_analyses",
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("experiment_id", sa.String(), nullable=False),
        sa.Column("model", sa.String(), nullable=False),
        sa.Column("max_cost", sa.Float(), nullable=True),
        sa.Column("started_by", sa.String(), nullable=False),
        sa.Column("failures", sa.Integer(), nullable=False),
        sa.Column("runs", sa.Text(), nullable=False),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("message", sa.Text(), nullable=True),
        sa.Column("finished", sa.Integer(), nullable=False),
        sa.Column("cost", sa.Float(), nullable=True),
        sa.Column("themes", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name=op.f("pk_theme_analyses")),
        sa.ForeignKeyConstraint(
            ["experiment_id"], ["experiments.id"], name=op.f("fk_theme_analyses_experiment_id"), ondelete="CASCADE"
        ),
        sa.CheckConstraint(
            "status IN ('running', 'completed', 'cancelled', 'failed')", name=op.f("ck_theme_analyses_status")
        ),
    )
    for column in ("experiment_id", "status"):
        op.create_index(op.f(f"ix_theme_analyses_{column}"), "theme_analyses", [column])
