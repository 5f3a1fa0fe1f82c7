"""Note which eval file each snapshot is of."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("origin", sa.String))
