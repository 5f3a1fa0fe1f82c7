"""Finding an agent's tests."""

from dataclasses import dataclass
from typing import Any

from sqlmodel import col, select
from sqlmodel.sql.expression import SelectOfScalar

from models.tables.agents import Agent
from models.tables.conversations import AgentTest
from models.tables.datasets import Dataset
from models.tables.evals import Evaluator
from services.core.caller import save
from services.core.database import Session
from services.core.errors import NotFound
from services.datasets import items
from services.evaluators.evaluators import pinned_copy
from services.experiments.cases import Scenario
from services.experiments.experiment_items import key_of_test


@dataclass
class Test:
    row: AgentTest
    scenario: Scenario
    origin: str | None = None

    @property
    def key(self) -> int:
        return key_of_test(self.row.id, self.scenario)


async def find_dataset(db: Session, agent: Agent) -> Dataset | None:
    return (await db.exec(select(Dataset).filter_by(agent_id=agent.id, purpose="tests"))).first()


async def own_dataset(db: Session, agent: Agent) -> Dataset:
    """Made at first use. The agent's row must be locked; that lock orders all edits, test runs and releases."""
    found = await find_dataset(db, agent)
    return found or await save(db, Dataset(environment_id=agent.environment_id, agent_id=agent.id, purpose="tests"))


def current_rows(agent: Agent, *, branch_only: bool = False) -> SelectOfScalar[AgentTest]:
    """The agent's tests or, instead, those that only its branches have."""
    return select(AgentTest).filter_by(agent_id=agent.id, removed=False, branch_only=branch_only)


async def with_scenarios(db: Session, agent: Agent, rows: list[AgentTest]) -> list[Test]:
    dataset = await find_dataset(db, agent)
    stored = await items.items_by_id(db, dataset, [row.id for row in rows]) if dataset else {}
    tests = [Test(row, Scenario.of(item.content()), item.origin) for row in rows if (item := stored.get(row.id))]
    await _follow_evaluators(
        db, agent, [check for test in tests for check in test.scenario.checks if "pinned" in check]
    )
    return tests


async def _follow_evaluators(db: Session, agent: Agent, checks: list[dict[str, Any]]) -> None:
    """A check reads as its evaluator now does, so editing that changes the test, and old results no longer count."""
    if names := {check["pinned"]["name"] for check in checks}:
        query = select(Evaluator).where(
            Evaluator.environment_id == agent.environment_id, Evaluator.is_listed(), Evaluator.answers_to(names)
        )
        current = {evaluator.first_name: pinned_copy(evaluator) for evaluator in await db.exec(query)}
        for check in checks:
            check["pinned"] = current.get(check["pinned"]["name"], check["pinned"])


async def all_tests(db: Session, agent: Agent) -> list[Test]:
    return await with_scenarios(db, agent, list(await db.exec(current_rows(agent).order_by(col(AgentTest.id)))))


async def find_test(db: Session, agent: Agent, test_id: int) -> Test:
    found = await with_scenarios(db, agent, list(await db.exec(current_rows(agent).where(AgentTest.id == test_id))))
    if not found:
        raise NotFound(f"The agent {agent.name!r} has no test {test_id}.")
    return found[0]


async def names_of(db: Session, agent_id: int, redacted: set[int]) -> dict[int, str]:
    """What to call each test that the agent has ever had, before a caller who may not read those in `redacted`."""
    query = select(AgentTest.id, AgentTest.name, AgentTest.removed).where(AgentTest.agent_id == agent_id)
    return {
        number: f"Removed test {number}" if removed else f"Held-out test {number}" if number in redacted else name
        for number, name, removed in await db.exec(query)
    }
