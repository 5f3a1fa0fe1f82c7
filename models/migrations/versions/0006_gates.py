"""Keep what an eval requires, and each experiment's gate and verdict.

Experiments that have ended get no gate, since what they had to meet was never stored. They remain baselines.
"""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.add_column("evals", sa.Column("require", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("require", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("verdict", sa.String(), nullable=True))
    op.add_column("experiments", sa.Column("gate", sa.Text(), nullable=True))
    op.add_column("experiments", sa.Column("barred", sa.Boolean(), nullable=True))
    op.add_column("experiments", sa.Column("accepted_by", sa.String(), nullable=True))
    op.create_table(
        "given_baselines",
        sa.Column("line", sa.BigInteger(), nullable=False),
        sa.Column("content", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["line"], ["experiments.number"], name=op.f("fk_given_baselines_line"), ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("line", name=op.f("pk_given_baselines")),
    )
    # These are a cache, and their verdicts lack the correction for the number of scores.
    op.execute("DELETE FROM comparisons")
