"""Deleted conversations stay deleted, tests know their session, and invoked runs know who invoked them."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Every session with a completed run has a conversation, unless someone deleted it. Their runs keep their content.
_DELETED_TURNS = """
    UPDATE production_runs run SET conversation_deleted = true
    WHERE session IS NOT NULL AND status = 'completed' AND NOT EXISTS (
        SELECT FROM conversations WHERE agent_id = run.agent_id AND session_id = run.session
    )
"""
_SESSIONS_OF_TESTS = """
    UPDATE agent_tests test SET session_id = conversation.session_id
    FROM conversations conversation WHERE conversation.id = test.conversation_id
"""
_WITHOUT_CONVERSATION = """
    SELECT agent_id, id, created_at, recording FROM agent_tests test
    WHERE recording IS NOT NULL AND NOT EXISTS (SELECT FROM conversations WHERE id = test.conversation_id)
"""
# A conversation that came back is newer than the test, while its session is older.
_CAME_BACK = """
    SELECT session_id, messages FROM conversations conversation
    WHERE agent_id = :agent AND created_at > :saved AND EXISTS (
        SELECT FROM production_runs WHERE session = conversation.session_id AND agent_id = :agent
            AND status = 'completed' AND created_at < :saved
    ) ORDER BY id
"""


def upgrade() -> None:
    op.add_column("agent_tests", sa.Column("session_id", sa.String(), nullable=True))
    op.add_column(
        "production_runs", sa.Column("conversation_deleted", sa.Boolean(), server_default="false", nullable=False)
    )
    op.add_column("production_runs", sa.Column("token_id", sa.BigInteger(), nullable=True))
    op.add_column("production_runs", sa.Column("account_id", sa.BigInteger(), nullable=True))
    op.add_column("production_runs", sa.Column("encrypted", sa.String(), nullable=True))
    op.execute(_DELETED_TURNS)
    op.execute(_SESSIONS_OF_TESTS)
    _find_sessions_that_came_back(op.get_bind())


def _find_sessions_that_came_back(connection: sa.Connection) -> None:
    """Tie each test to the session whose deleted conversation came back under a new id, so that it is held out too."""
    for test in connection.execute(sa.text(_WITHOUT_CONVERSATION)).all():
        recorded = _said(json.loads(test.recording)["transcript"])
        found = connection.execute(sa.text(_CAME_BACK), {"agent": test.agent_id, "saved": test.created_at}).all()
        shared = {each.session_id: len(recorded & _said(json.loads(each.messages))) for each in found}
        if any(shared.values()):
            connection.execute(
                sa.text("UPDATE agent_tests SET session_id = :session WHERE agent_id = :agent AND id = :id"),
                {"session": max(shared, key=shared.__getitem__), "agent": test.agent_id, "id": test.id},
            )


def _said(messages: list[dict[str, str]]) -> set[str]:
    return {message["content"] for message in messages if message["role"] == "user"}
