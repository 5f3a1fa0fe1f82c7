"""A token may belong to a person. Who made the existing ones was never stored, so they belong to nobody."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("tokens", sa.Column("owner_id", sa.BigInteger(), nullable=True))
    op.create_foreign_key(op.f("fk_tokens_owner_id"), "tokens", "accounts", ["owner_id"], ["id"])
