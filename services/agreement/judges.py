"""Whose scores are marked: an `ai_judge` evaluator, or the judged checks of one agent's conversation tests."""

from dataclasses import dataclass

from models.tables.agents import Agent
from models.tables.evals import Evaluator
from services.caller import Caller
from services.errors import Forbidden, Invalid

KIND = "ai_judge"
# A check has no versions: with another rubric or model it is another criterion.
CHECKS_VERSION = 1


@dataclass(frozen=True)
class Subject:
    key: str
    version: int
    evaluator: Evaluator | None = None
    agent: Agent | None = None


def evaluator_key(name: str) -> str:
    return f"evaluator {name}"


def checks_key(agent_id: int) -> str:
    return f"checks {agent_id}"


async def find_subject(caller: Caller, evaluator: str | None = None, agent: str | None = None) -> Subject:
    if evaluator is not None and agent is None:
        row = await caller.find(Evaluator, evaluator)
        if row.kind != KIND:
            raise Invalid(f"{row.name!r} is of kind {row.kind}; only an {KIND} has scores to mark.", "evaluator")
        return Subject(evaluator_key(row.name), row.version, evaluator=row)
    if agent is None or evaluator is not None:
        raise Invalid("Name either an `evaluator`, or an `agent` for the judged checks of its tests.", "evaluator")
    if not caller.reads_held_out:
        raise Forbidden("A builder cannot read the marks on tests, since any of them may be held out.")
    owner = await caller.find(Agent, agent)
    return Subject(checks_key(owner.id), CHECKS_VERSION, agent=owner)
