"""Let an experiment name the only hosts that may run its code."""

import sqlalchemy as sa
from alembic import op

revision = "0030"
down_revision = "0029"


def upgrade() -> None:
    op.add_column("experiments", sa.Column("hosts", sa.Text(), nullable=True))
