"""Note which eval file each snapshot is of."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def upgrade() -> None:
    op.add_column("snapshots", sa.Column("origin", sa.String))
