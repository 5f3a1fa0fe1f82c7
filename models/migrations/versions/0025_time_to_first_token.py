"""Record how soon a streamed answer began."""

import sqlalchemy as sa
from alembic import op

revision = "0025"
down_revision = "0024"


def upgrade() -> None:
    for table in ("runs", "production_runs"):
        op.add_column(table, sa.Column("time_to_first_token", sa.Float(), nullable=True))
