"""Conversations, the tests that belong to an agent, and what Builder proposes."""

from datetime import datetime
from typing import Any

from sqlalchemy import BigInteger, UniqueConstraint
from sqlmodel import Field, SQLModel

from models.enums import ProposalKind, ProposalStatus, ToolCallRetention
from models.tables.base import Owned, json_field, now, one_of, reference


class Conversation(Owned, table=True):
    __tablename__ = "conversations"
    __table_args__ = (UniqueConstraint("agent_id", "session_id"),)

    agent_id: int = reference("agents")
    # Shared by the production runs that it is made of. Null for one that was sent whole.
    session_id: str | None = None
    messages: list[dict[str, Any]] = json_field(list)
    # Decisions on the holds that it asked; a test saved from it gets them as `recorded_holds`.
    holds: list[dict[str, Any]] = json_field(list)
    updated_at: datetime = Field(default_factory=now, index=True)
    # Whether its messages have tool calls, or had some that have aged out.
    tool_calls: ToolCallRetention = one_of(ToolCallRetention, default="none")


class AgentTest(SQLModel, table=True):
    """A conversation test's name and standing. Its scenario and checks are the dataset item with the same id."""

    __tablename__ = "agent_tests"

    agent_id: int = reference("agents", primary_key=True)
    id: int = Field(primary_key=True, sa_type=BigInteger)
    created_at: datetime = Field(default_factory=now)
    name: str = json_field(str)
    held_out: bool = False
    # No foreign key: the test outlives the conversation.
    conversation_id: int | None = Field(default=None, sa_type=BigInteger)
    # That conversation's session. Once it is deleted, the session can go on in a new one.
    session_id: str | None = None
    # Its own copy of that conversation, as `{transcript, rounds}`.
    recording: dict[str, Any] | None = json_field()
    last_check: int = 0
    removed: bool = False
    # Only branches have it. Its row keeps its id and name from one of their snapshots to the next.
    branch_only: bool = Field(default=False, sa_column_kwargs={"server_default": "false"})


class Proposal(Owned, table=True):
    """Tests, or a fix, that change nothing until someone accepts them."""

    __tablename__ = "proposals"

    agent_id: int = reference("agents", index=True)
    version_id: int | None = reference("agent_versions", default=None)
    kind: ProposalKind = one_of(ProposalKind)
    status: ProposalStatus = one_of(ProposalStatus)
    proposed_by: str
    model: str | None = None
    # The test run that a fix starts from, and the one that tries it.
    source_id: str | None = None
    experiment_id: str | None = None
    tests: list[dict[str, Any]] = json_field(list)
    override: dict[str, Any] | None = json_field()
    message: str | None = json_field()
