"""Record when a host renews, freezes and drains, and when a production call was sent."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    for name in ("renewed_at", "stalled_until", "draining_since"):
        op.add_column("endpoints", sa.Column(name, sa.DateTime(timezone=True), nullable=True))
    op.add_column("endpoints", sa.Column("stalled_seconds", sa.Float(), nullable=True))
    op.add_column("invocations", sa.Column("called_at", sa.DateTime(timezone=True), nullable=True))
