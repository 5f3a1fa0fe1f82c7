"""Give models a price for cached tokens, and count the known cost of runs that also used an unpriced model."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"

# The cell of whole runs has an empty model. Each model's own cell already holds what is known of its cost.
_KNOWN_COSTS = """
    UPDATE metric_cells AS whole SET cost = known.cost
    FROM (
        SELECT environment_id, grain, start, agent_id, band, sum(cost) AS cost
        FROM metric_cells WHERE model <> '' GROUP BY 1, 2, 3, 4, 5
    ) AS known
    WHERE whole.model = '' AND whole.priced < whole.runs
        AND (whole.environment_id, whole.grain, whole.start, whole.agent_id, whole.band)
            = (known.environment_id, known.grain, known.start, known.agent_id, known.band)
"""


def upgrade() -> None:
    op.add_column("models", sa.Column("cached_input_price", sa.Float(), nullable=True))
    op.execute(_KNOWN_COSTS)
