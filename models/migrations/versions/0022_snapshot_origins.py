"""Note which eval file each snapshot is of."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("origin", sa.String))
