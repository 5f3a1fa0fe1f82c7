"""Find the production runs of part of an hour quickly."""

from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.create_index(op.f("ix_production_runs_started_at"), "production_runs", ["started_at"], postgresql_using="brin")
