"""Builder's own work. It reads as the `builder` role, whoever asked, so held-out tests never reach its model."""

from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from models.shapes.agent_tests import NewTest, NewTestRun
from models.shapes.base import Paging
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import Proposal
from models.tables.experiments import Experiment
from scoring import proposing
from scoring.errors import Malformed
from services.agent_tests import composing, running, store
from services.caller import Caller
from services.database import Session
from services.errors import Invalid, Refusal
from services.experiments import runs

MOST_TESTS = 20
MOST_FAILURES = 10


def as_builder(db: Session, environment_id: int) -> Caller:
    return Caller(db, environment_id, "builder", "Builder")


async def failures_in(builder: Caller, experiment: Experiment) -> list[dict[str, Any]]:
    """One failing run of each test that fell short."""
    failures: dict[int, dict[str, Any]] = {}
    cursor: str | None = "0"
    while cursor is not None and len(failures) < MOST_FAILURES:
        page = await runs.list_runs(builder, experiment, Paging(200, int(cursor)), runs.RunFilter())
        for run in page.items:
            problems = [score.reason for score in run.scores.values() if score.passed is False]
            problems += [run.error.message] if run.error and run.error.fault == "agent" else []
            if problems and run.transcript:
                failures.setdefault(run.item_id, {"conversation": run.transcript, "problems": problems})
        cursor = page.next
    return list(failures.values())[:MOST_FAILURES]


async def question_for(db: Session, proposal: Proposal) -> list[dict[str, Any]]:
    version = await db.get_one(AgentVersion, proposal.version_id)
    if proposal.source_id is None:
        return proposing.asking_for_tests(version.config, version.tools)
    source = await db.get_one(Experiment, proposal.source_id)
    failures = await failures_in(as_builder(db, proposal.environment_id), source)
    return proposing.asking_for_a_fix(source.config, version.tools, failures)


async def finish(db: Session, proposal_id: int, reply: str | None, failure: str | None) -> None:
    """Safe to repeat: the first ending stands."""
    proposal = await db.get_one(Proposal, proposal_id)
    builder = as_builder(db, proposal.environment_id)
    agent = await builder.find(Agent, (await db.get_one(Agent, proposal.agent_id)).name, locked=True)
    await db.refresh(proposal)
    if proposal.status != "drafting":
        return
    if failure is None:
        try:
            await (_take_tests if proposal.kind == "tests" else _take_fix)(builder, agent, proposal, reply)
        except Malformed as problem:
            failure = problem.message
    proposal.status, proposal.message = ("failed", failure) if failure else ("ready", proposal.message)


async def _take_tests(builder: Caller, agent: Agent, proposal: Proposal, reply: str | None) -> None:
    written, usable = proposing.read_tests(reply)[:MOST_TESTS], []
    for test in (each for each in written if isinstance(each, dict)):
        with suppress(ValidationError, Invalid):
            # Simulated whatever the model says, so that accepting a proposal never leads to a real tool.
            request = NewTest.model_validate(test | {"type": "simulated", "held_out": False})
            usable.append(await composing.as_proposed(builder, agent, request))
    if not usable:
        raise Malformed("", "The model wrote no test that could be saved. Try again, or name a stronger model.")
    proposal.tests = usable
    if len(usable) < len(written):
        proposal.message = f"{len(written) - len(usable)} of the model's tests could not be read, and were left out."


async def _take_fix(builder: Caller, agent: Agent, proposal: Proposal, reply: str | None) -> None:
    source = await builder.db.get_one(Experiment, proposal.source_id)
    changes, proposal.message = proposing.read_fix(reply, source.config)
    earlier = source.override or {}
    proposal.override = {group: earlier.get(group, {}) | changes.get(group, {}) for group in earlier | changes}
    version = await builder.db.get_one(AgentVersion, source.version_id)
    # Builder runs no real tool on its own.
    tests = [test.row.id for test in await store.all_tests(builder.db, agent) if test.scenario.mode != "live"]
    if not tests:
        proposal.message += " It was not tried, since there are only live tests."
        return
    trial = {"version": version.number, "override": proposal.override, "tests": tests, "repeats": source.repeats}
    try:
        started = await running.start_tests(builder, agent.name, NewTestRun.model_validate(trial))
    except Refusal as refusal:
        proposal.message += f" It was not tried: {refusal.message}"
    else:
        proposal.experiment_id = started.id
