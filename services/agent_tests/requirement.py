"""The publish requirement: may this content go live?"""

from collections.abc import Iterable
from typing import Any

from sqlmodel import col, select

from models.shapes.agent_tests import Obstacle, Readiness
from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from scoring.readiness import Trial, failures, has_a_gap, obstacles, result_in
from services import held_out, items, versions
from services.agent_tests import store
from services.agent_tests.scenario import KIND
from services.caller import Caller
from services.database import Session, sql


async def readiness(caller: Caller, agent: Agent, content: dict[str, Any]) -> Readiness:
    """The fingerprint is taken afresh, so results on a model that has since been pointed elsewhere do not count."""
    fingerprint = await versions.fingerprint(caller.db, caller.environment_id, content)
    tests = {test.key: test for test in await store.all_tests(caller.db, agent)}
    has_checks = {key: bool(test.scenario.checks) for key, test in tests.items()}
    trials = await _trials(caller.db, agent, fingerprint)
    reasons, any_passed = obstacles(has_checks, trials)
    failed = {tests[key].row.id for key in failures(tests, trials)}
    sealed = await held_out.sealed_tests(caller, agent.id)
    names = await store.names_of(caller.db, agent.id, sealed)
    ids = {tests[key].row.id: reason for key, reason in reasons.items()}
    in_the_way = [
        Obstacle(
            id=number,
            name=names[number],
            reason="has not passed" if number in sealed else reason,
            failed=number in failed and number not in sealed,
        )
        for number, reason in ids.items()
    ]
    if in_the_way:
        message = "; ".join(f"{test.name!r} (test {test.id}) {test.reason}" for test in in_the_way) + "."
    else:
        message = "The tests pass." if any_passed else "At least one test with checks must pass, and none has."
    ready = any_passed and not in_the_way
    return Readiness(required=agent.require_passing_tests, ready=ready, message=message, tests=in_the_way)


async def failing_tests(caller: Caller, agent: Agent, of: Iterable[AgentVersion]) -> dict[int, list[str]]:
    """By version number, the names of the tests that fail on it, whether or not the agent requires them to pass."""
    ids = {test.key: test.row.id for test in await store.all_tests(caller.db, agent)}
    if not ids:
        return {}
    names = await store.names_of(caller.db, agent.id, await held_out.sealed_tests(caller, agent.id))
    found = {}
    for version in of:
        trials = await _trials(caller.db, agent, await versions.current_fingerprint(caller.db, agent, version))
        found[version.number] = [names[ids[key]] for key in failures(ids, trials)]
    return found


async def _trials(db: Session, agent: Agent, fingerprint: str) -> list[Trial]:
    query = select(Experiment).where(Experiment.agent_id == agent.id, Experiment.kind == KIND)
    query = query.where(Experiment.fingerprint == fingerprint, col(Experiment.override).is_(None))
    query = query.where(col(Experiment.branch).is_(None))
    return [await _trial(db, each) for each in (await db.exec(query.order_by(col(Experiment.number)))).all()]


async def _trial(db: Session, experiment: Experiment) -> Trial:
    query = "SELECT pair_key, rollup FROM experiment_items WHERE experiment_id = :id"
    rows = (await sql(db, query, id=experiment.id)).all()
    return Trial(
        id=experiment.id,
        number=experiment.number,
        began=experiment.line,
        repeats=experiment.repeats,
        whole=experiment.status == "completed" and not experiment.partial,
        of_all_tests=experiment.items
        == await items.count_items(db, experiment.dataset_id, experiment.dataset_revision),
        results={row.pair_key: result_in(row.rollup, experiment.repeats) for row in rows},
        revision=experiment.dataset_revision,
        gaps=frozenset(row.pair_key for row in rows if has_a_gap(row.rollup)),
    )
