"""What the `builder` role may not read. Of a held-out test it learns only whether it passed."""

from typing import Any

from sqlalchemy import ColumnElement, exists, true
from sqlalchemy.orm import aliased
from sqlmodel import and_, col, or_, select

from models.tables.conversations import AgentTest, Conversation
from models.tables.experiments import Experiment
from models.tables.production import ProductionRun
from services.core.caller import Caller
from services.core.database import Session


def _saved_from(test: Any, agent_id: Any, conversation_id: Any, session_id: Any) -> ColumnElement[bool]:
    """A condition on a test: it came from that conversation, or from another of that session.

    A session goes on after its conversation is deleted, and its agent may repeat what was said before.
    """
    same_conversation = and_(test.conversation_id.is_not(None), test.conversation_id == conversation_id)
    same_session = and_(test.session_id.is_not(None), test.session_id == session_id)
    return and_(test.agent_id == agent_id, or_(same_conversation, same_session))


def _is_redacted() -> ColumnElement[bool]:
    """A condition on tests: it is held out, or has the same source as one that is and would give that away."""
    twin = aliased(AgentTest)
    same = _saved_from(twin, AgentTest.agent_id, AgentTest.conversation_id, AgentTest.session_id)
    return or_(col(AgentTest.held_out), exists(select(twin.id).where(same, twin.held_out).correlate(AgentTest)))


async def redacted_tests(caller: Caller, agent_id: int) -> set[int]:
    """The ids of the agent's tests that this caller may not read."""
    if caller.reads_held_out:
        return set()
    return set(await caller.db.exec(select(AgentTest.id).where(AgentTest.agent_id == agent_id, _is_redacted())))


async def redacted_with(db: Session, test: AgentTest) -> set[int]:
    """The ids of the tests that a builder loses by holding this one out."""
    if test.conversation_id is None:
        return {test.id}
    same = _saved_from(AgentTest, test.agent_id, test.conversation_id, test.session_id)
    return set(await db.exec(select(AgentTest.id).where(same)))


def test_is_open(caller: Caller, agent_id: Any, test_id: Any) -> ColumnElement[bool]:
    """A condition on rows that may belong to a test, given their two columns."""
    redacted = select(AgentTest.id).where(AgentTest.agent_id == agent_id, AgentTest.id == test_id, _is_redacted())
    return true() if caller.reads_held_out else ~exists(redacted)


def branch_is_open(caller: Caller, experiment_id: Any) -> ColumnElement[bool]:
    """A condition on rows that may belong to a test run. Any test of a branch may be held out there."""
    on_branch = select(Experiment.id).where(Experiment.id == experiment_id, col(Experiment.branch).is_not(None))
    return true() if caller.reads_held_out else ~exists(on_branch)


def conversation_is_open(caller: Caller) -> ColumnElement[bool]:
    """A condition on conversations: no held-out test was saved from it, or from its session."""
    saved = _saved_from(AgentTest, Conversation.agent_id, Conversation.id, Conversation.session_id)
    return true() if caller.reads_held_out else ~exists(select(AgentTest.id).where(saved, AgentTest.held_out))


def run_is_open(caller: Caller, run_id: Any) -> ColumnElement[bool]:
    """A condition on rows that may belong to a production run. Any session can be the source of a held-out test."""
    run = aliased(ProductionRun)
    in_session = select(run.id).where(run.id == run_id, col(run.session).is_not(None))
    return true() if caller.reads_held_out else ~exists(in_session)


async def session_is_held_out(db: Session, agent_id: int, session: str) -> bool:
    query = select(AgentTest.id).filter_by(agent_id=agent_id, session_id=session, held_out=True)
    return (await db.exec(query)).first() is not None
