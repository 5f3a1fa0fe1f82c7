"""Let an eval have a world, and a tool call wait for one."""

import sqlalchemy as sa
from alembic import op

revision = "0031"
down_revision = "0030"


def upgrade() -> None:
    op.add_column("evals", sa.Column("world", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("world", sa.Text(), nullable=True))
    op.add_column("tool_calls", sa.Column("waiting", sa.Boolean(), nullable=False, server_default="false"))
