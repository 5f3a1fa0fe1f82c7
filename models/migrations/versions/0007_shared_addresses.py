"""A version that was made from another shares that one's address, and no longer takes the newest one for its code."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

WITHOUT_ADDRESS = """
    SELECT id, agent_id, image, target FROM agent_versions
    WHERE NOT EXISTS (SELECT 1 FROM endpoints WHERE version_id = agent_versions.id)
"""
# Its origin was never stored. It keeps the address that it has been using, unless that is only a later candidate's.
SHARE = """
    UPDATE agent_versions SET shares_address_with = (
        SELECT holder.id FROM endpoints JOIN agent_versions holder ON holder.id = endpoints.version_id
        WHERE endpoints.agent_id = :agent AND code = :code AND NOT lent
        ORDER BY holder.candidate AND holder.id > :id, updated_at DESC LIMIT 1
    ) WHERE id = :id
"""


def upgrade() -> None:
    table, column = "agent_versions", "shares_address_with"
    op.add_column(table, sa.Column(column, sa.BigInteger(), nullable=True))
    op.create_foreign_key(op.f(f"fk_{table}_{column}"), table, table, [column], ["id"])
    connection = op.get_bind()
    for version in connection.execute(sa.text(WITHOUT_ADDRESS)).all():
        if url := json.loads(version.target).get("url"):
            code = f"image {version.image}" if version.image else f"url {url}"
            connection.execute(sa.text(SHARE), {"id": version.id, "agent": version.agent_id, "code": code})
