"""Which version is live, and the publish requirement that a version must meet first."""

from collections.abc import Collection, Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from sqlalchemy import Row
from sqlmodel import select

from models.enums import DeploymentAction, RolloutStatus
from models.schemas.agents import DeploymentView, VersionSpec, VersionView
from models.schemas.base import Page, Paging
from models.schemas.conversation_tests import Obstacle, Readiness
from models.tables.agents import Agent, AgentVersion, Deployment
from models.tables.experiments import Experiment
from scoring.readiness import Trial, failures, has_a_gap, obstacles, result_in
from services.agents import drafts, registry, traffic, versions
from services.agents.drafts import Edits, _give_address, freeze_draft, view
from services.conversation_tests import store
from services.core import held_out
from services.core.caller import Caller, read_page, require_present
from services.core.database import Session, sql
from services.core.errors import Conflict, NotFound, page
from services.datasets import items
from services.experiments.cases import KIND
from services.releases import pass_rates, rollout_records


async def readiness(caller: Caller, agent: Agent, content: dict[str, Any]) -> Readiness:
    """The fingerprint is taken afresh, so results on a model that has since been pointed elsewhere do not count."""
    fingerprint = await versions.fingerprint(caller.db, caller.environment_id, content)
    tests = {test.key: test for test in await store.all_tests(caller.db, agent)}
    has_checks = {key: bool(test.scenario.checks) for key, test in tests.items()}
    trials = await _trials(caller.db, agent, fingerprint)
    reasons, any_passed = obstacles(has_checks, trials)
    failed = {tests[key].row.id for key in failures(tests, trials)}
    redacted = await held_out.redacted_tests(caller, agent.id)
    names = await store.names_of(caller.db, agent.id, redacted)
    ids = {tests[key].row.id: reason for key, reason in reasons.items()}
    in_the_way = [
        Obstacle(
            id=number,
            name=names[number],
            reason="has not passed" if number in redacted else reason,
            failed=number in failed and number not in redacted,
        )
        for number, reason in ids.items()
    ]
    if in_the_way:
        message = "; ".join(f"{test.name!r} (test {test.id}) {test.reason}" for test in in_the_way) + "."
    else:
        message = "The tests pass." if any_passed else "At least one test with checks must pass, and none has."
    ready = any_passed and not in_the_way
    unmet_gates = await pass_rates.unmet_gates(caller, agent, fingerprint)
    required = agent.require_passing_tests
    return Readiness(required=required, ready=ready, message=message, tests=in_the_way, unmet_gates=unmet_gates)


class Failing(NamedTuple):
    """By name: the tests that fail on a version, and the evals whose gates it has not passed."""

    tests: list[str]
    gates: list[str]


async def failing(caller: Caller, agent: Agent, of: Iterable[AgentVersion]) -> dict[int, Failing]:
    """By version number, whether or not the agent requires its tests to pass."""
    ids = {test.key: test.row.id for test in await store.all_tests(caller.db, agent)}
    names = await store.names_of(caller.db, agent.id, await held_out.redacted_tests(caller, agent.id)) if ids else {}
    found = {}
    for version in of:
        fingerprint = await versions.current_fingerprint(caller.db, agent, version)
        trials = await _trials(caller.db, agent, fingerprint) if ids else []
        tests = [names[ids[key]] for key in failures(ids, trials)]
        found[version.number] = Failing(tests, await pass_rates.unmet_gates(caller, agent, fingerprint))
    return found


# Not whole rows, since a test run's summary has an entry for each check of each test.
_TRIALS = """
    SELECT id, number, coalesce(root_number, number) AS began, repeats, items, dataset_id, dataset_revision,
        status = 'completed' AND NOT partial AS whole
    FROM experiments JOIN experiment_progress ON experiment_id = id
    WHERE agent_id = :agent AND kind = :kind AND fingerprint = :fingerprint AND override IS NULL AND branch IS NULL
    ORDER BY number
"""


async def _trials(db: Session, agent: Agent, fingerprint: str) -> list[Trial]:
    runs = await sql(db, _TRIALS, agent=agent.id, kind=KIND, fingerprint=fingerprint)
    return [await _trial(db, each) for each in runs.all()]


async def _trial(db: Session, run: Row[Any]) -> Trial:
    query = "SELECT pair_key, item_result FROM experiment_items WHERE experiment_id = :id"
    rows = (await sql(db, query, id=run.id)).tuples().all()
    return Trial(
        id=run.id,
        number=run.number,
        began=run.began,
        repeats=run.repeats,
        whole=run.whole,
        of_all_tests=run.items == await items.count_items(db, run.dataset_id, run.dataset_revision),
        results={key: result_in(item_result, run.repeats) for key, item_result in rows},
        revision=run.dataset_revision,
        gaps=frozenset(key for key, item_result in rows if has_a_gap(item_result)),
    )


async def add_version(
    caller: Caller, name: str, spec: VersionSpec, live_elsewhere: Collection[str | None] = ()
) -> VersionView:
    """An agent's first version is live, if an admin adds it; the others are candidates.

    `live_elsewhere` are the fingerprints in a saved report. A version that differs from them is not the first.
    """
    agent = await caller.find(Agent, name, locked=True)
    version = await versions.register(caller, agent, spec)
    if agent.live is None and caller.role == "admin" and set(live_elsewhere) <= {version.fingerprint}:
        # One that the publish requirement refuses stays a candidate, so that it can be tested.
        with suppress(Conflict):
            await go_live(caller, agent, version, "first")
    return versions.view(agent, version)


async def promote(caller: Caller, name: str, number: int) -> VersionView:
    agent = await caller.find(Agent, name, locked=True)
    version = await versions.find_version(caller.db, agent, number)
    await go_live(caller, agent, version, "promote")
    return versions.view(agent, version)


async def make_candidate(caller: Caller, experiment: Experiment) -> VersionView:
    """A version with the same image as the experiment's, and its override written into the config."""
    if experiment.override is None:
        raise Conflict(f"{experiment.id} has no override, so what it tested is a version already.")
    if not experiment.override:
        raise Conflict(f"The override of {experiment.id} was erased, with a test that it was written from.")
    agent = await caller.db.get_one(
        Agent, experiment.agent_id, with_for_update={"key_share": True}, populate_existing=True
    )
    require_present(agent)
    tested = await caller.db.get_one(AgentVersion, experiment.version_id)
    content = tested.model_dump(include=versions.CONTENT) | {"config": experiment.config}
    return versions.view(agent, await versions.freeze(caller, agent, content, tested))


async def live_version(caller: Caller, name: str) -> VersionView:
    agent = await caller.find(Agent, name)
    if agent.live is None:
        raise NotFound(f"The agent {name!r} has no live version yet.")
    return versions.view(agent, await versions.find_version(caller.db, agent, agent.live))


async def roll_back(caller: Caller, name: str, to: int | None = None) -> VersionView:
    """Make the previous version live. With `to`, that version is live afterwards or nothing has changed."""
    agent = await caller.find(Agent, name, locked=True)
    in_rollout = await traffic.running_rollout(caller.db, agent) is not None
    number = to or agent.previous or (agent.live if in_rollout else None)
    if number is None:
        raise Conflict(f"The agent {name!r} has no previous version to go back to. Promote another one.")
    version = await versions.find_version(caller.db, agent, number, field="to")
    if number not in (agent.previous, agent.live):
        # A rollback skips the publish requirement, so it reaches no further than the previous version.
        previous = f"v{agent.previous} is" if agent.previous else "there is none"
        raise Conflict(
            f"Nothing changed: v{number} is not the previous version ({previous}). Promote it instead.", "to"
        )
    await _switch(caller, agent, version, "rollback")
    return versions.view(agent, version)


async def go_live(caller: Caller, agent: Agent, version: AgentVersion, action: DeploymentAction) -> None:
    """Only a rollback changes the live version without this. The agent's row must be locked."""
    if version.number != agent.live:
        await require_ready(caller, agent, version)
    await _switch(caller, agent, version, action)


async def require_ready(caller: Caller, agent: Agent, version: AgentVersion) -> None:
    """What a version must meet before it gets any traffic."""
    versions.require_runnable(version, None, await registry.models_of(caller.db, agent.environment_id))
    if agent.require_passing_tests:
        found = await readiness(caller, agent, version.model_dump(include=versions.CONTENT))
        if not found.ready:
            advice = "Mend what fails, and run all its tests on this version."
            message = f"This agent requires passing tests to publish. {found.message} {advice}"
            raise Conflict(message, tests=found.tests, see=page("Run the tests", "agents", agent.name, "test-runs"))


async def _switch(caller: Caller, agent: Agent, version: AgentVersion, action: DeploymentAction) -> None:
    """Afterwards this version serves everyone, so any rollout ends, even if the version was live already."""
    if rollout := await traffic.running_rollout(caller.db, agent):
        status: RolloutStatus = (
            "promoted" if version.number == rollout.version and action != "rollback" else "cancelled"
        )
        did = "rolled back to" if action == "rollback" else "promoted"
        message = f"{caller.name} {did} v{version.number} by hand, before the evidence had decided."
        await rollout_records.end(caller.db, agent, rollout, status, message)
    if version.number == agent.live:
        return
    record = Deployment(agent_id=agent.id, version=version.number, replaced=agent.live, action=action, by=caller.name)
    caller.db.add(record)
    agent.previous, agent.live = agent.live, version.number
    version.candidate = False
    drafts.follow(agent, version)


async def list_deployments(caller: Caller, name: str, paging: Paging) -> Page[DeploymentView]:
    agent = await caller.find(Agent, name)
    query = select(Deployment).where(Deployment.agent_id == agent.id)
    rows, cursor = await read_page(caller.db, query, Deployment.id, paging, newest_first=True)
    return Page(items=[DeploymentView.model_validate(row) for row in rows], next=cursor)


async def publish(caller: Caller, name: str, fingerprint: str | None = None) -> VersionView:
    agent = await caller.find(Agent, name, locked=True)
    if fingerprint is not None and fingerprint != (await view(caller, agent)).fingerprint:
        raise Conflict("The draft has changed since you read it. Look at it again, then publish.", "fingerprint")
    version = await freeze_draft(caller, agent)
    if "target" in Edits.of(agent).parts:
        await _give_address(caller, agent, version)
    await go_live(caller, agent, version, "publish")
    agent.draft = None
    return versions.view(agent, version)
