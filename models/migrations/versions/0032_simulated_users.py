"""Let a model play the user of an eval or a test, and count what it uses apart."""

import sqlalchemy as sa
from alembic import op

revision = "0032"
down_revision = "0031"


def upgrade() -> None:
    op.add_column("evals", sa.Column("user", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("user", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("user_models", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("user_tokens", sa.BigInteger(), server_default="0", nullable=False))
    op.add_column("runs", sa.Column("user_cost", sa.Float(), server_default="0", nullable=True))
    op.add_column("runs", sa.Column("out_of_turns", sa.Boolean(), server_default="false", nullable=False))
