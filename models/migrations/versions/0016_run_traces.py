"""Keep judges' traces and invoked runs' tracebacks, and note which agents export the spans of our calls."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.add_column("traces", sa.Column("evaluator", sa.String(), nullable=True))
    op.add_column("agents", sa.Column("exports_spans", sa.Boolean(), nullable=False, server_default="false"))
    op.add_column("production_runs", sa.Column("traceback", sa.Text(), nullable=True))
