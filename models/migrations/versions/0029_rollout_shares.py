"""Keep the shares that a rollout has had."""

import sqlalchemy as sa
from alembic import op

revision = "0029"
down_revision = "0028"


def upgrade() -> None:
    op.add_column("rollouts", sa.Column("earlier_shares", sa.Text(), server_default="[]", nullable=False))
    op.alter_column("rollouts", "earlier_shares", server_default=None)
