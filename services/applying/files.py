"""Applying a whole eval file, in the caller's one transaction."""

from dataclasses import asdict, dataclass
from typing import Any

from models.shapes.agent_tests import TestFile
from models.shapes.agents import VersionSpec
from models.shapes.applying import Applied, AppliedEval, EvalFile
from models.tables.agents import Agent, AgentVersion
from models.tables.base import now
from models.tables.registry import Model
from models.tables.snapshots import Snapshot
from scoring.values import digest
from services import agents, endpoints, items, pruning, registry, releases, versions
from services.agent_tests import editing, store
from services.applying import branches, naming
from services.applying.members import check_role
from services.applying.naming import within
from services.applying.plans import Cases, EvalPlan, Planner
from services.caller import Caller, save


@dataclass
class _Stored:
    models: list[dict[str, Any]]
    version: AgentVersion
    plans: list[EvalPlan]
    test_ids: list[int]


async def apply_file(caller: Caller, file: EvalFile) -> Applied:
    check_role(caller, file)
    await pruning.take_turn(caller.db, caller.environment_id)
    with within("agent"):
        name = file.agent.name
        agent = await caller.lookup(Agent, name, locked=True) or await agents.create_agent(caller, name)
    return await (_apply_to_main if file.branch is None else _apply_to_branch)(caller, file, agent)


async def _apply_to_main(caller: Caller, file: EvalFile, agent: Agent) -> Applied:
    planner = Planner(caller, file.origin, on_branch=False)
    await naming.adopt(caller, agent, file.origin, file.former_origins)
    stored = await _store(planner, file, agent, await _cases(planner, file))
    await naming.retire_evals(caller, file.origin, but=[plan.name for plan in stored.plans])
    revision = (await store.own_dataset(caller.db, agent)).revision if stored.test_ids else 0
    snapshot, _ = await _snapshot(caller, file, stored, revision, test_revision=revision)
    return _reply(agent, stored, snapshot)


async def _apply_to_branch(caller: Caller, file: EvalFile, agent: Agent) -> Applied:
    """The file is stored as on the main branch, so that it is checked and named alike, and then all that is undone."""
    db, planner = caller.db, Planner(caller, file.origin, on_branch=True)
    cases = await _cases(planner, file)
    shared_tests = await store.own_dataset(db, agent)
    tests_id, last_shared_id = shared_tests.id, shared_tests.last_item_id
    async with db.begin_nested() as rehearsal:
        await naming.adopt(caller, agent, file.origin, file.former_origins)
        stored = await _store(planner, file, agent, cases)
        names = dict(zip(stored.test_ids, (test.name for test in file.tests), strict=True))
        tests = await branches.read_tests(db, agent, names, last_shared_id)
        used = [each["name"] for plan in stored.plans for each in plan.evaluators]
        addresses = await endpoints.evaluator_urls(db, caller.environment_id, used)
        columns = stored.version.model_dump(exclude={"id", "candidate"})
        await rehearsal.rollback()
    db.expire_all()
    await db.refresh(agent)

    stored.version, endpoint = await branches.keep_version(caller, agent, columns, _spec(file))
    stored.test_ids = [row.id for row in tests.rows]
    await branches.keep_addresses(db, agent, addresses)
    await branches.unnumber_evaluators(caller, stored.plans)
    content = [[row.input, row.expected, row.meta, row.extras] for row in tests.rows]
    snapshot, is_new = await _snapshot(caller, file, stored, content, test_names=tests.own_names)
    if is_new:
        snapshot.test_revision = await items.add_aside(db, tests_id, snapshot.id, tests.rows)
    return _reply(agent, stored, snapshot, endpoint)


def _spec(file: EvalFile) -> VersionSpec:
    return VersionSpec.model_construct(**{key: value for key, value in file.agent if key != "name"})


async def _cases(planner: Planner, file: EvalFile) -> list[Cases]:
    found = []
    for index, wanted in enumerate(file.evals):
        with within(f"evals.{index}"):
            found.append(await planner.cases(wanted))
    return found


async def _store(planner: Planner, file: EvalFile, agent: Agent, cases: list[Cases]) -> _Stored:
    caller, models, plans = planner.caller, [], []
    for index, model in enumerate(file.models):
        with within(f"models.{index}"):
            if await caller.lookup(Model, model.name):
                row = await registry.replace_model(caller, model.name, model)
            else:
                row = await registry.create_model(caller, model)
            models.append(row.model_dump(exclude={"id", "created_at"}))
    with within("agent"):
        version = await releases.add_version(caller, agent.name, _spec(file))
    for index, wanted in enumerate(file.evals):
        with within(f"evals.{index}"):
            plans.append(await planner.eval(wanted, cases[index], agent, version))
    wanted_tests = TestFile(origin=file.origin, tests=file.tests)
    tests = await editing.apply_file(caller, agent, wanted_tests, remove_others=not planner.on_branch)
    return _Stored(models, await versions.find_version(caller.db, agent, version.version), plans, tests.ids)


async def _snapshot(
    caller: Caller, file: EvalFile, stored: _Stored, tests: Any, **columns: Any
) -> tuple[Snapshot, bool]:
    """The same file gives the same snapshot. `tests` stands for the content of its tests. Also: whether it is new."""
    evals = [asdict(plan) for plan in stored.plans]
    columns |= {"branch": file.branch, "version_id": stored.version.id, "evals": evals, "test_ids": stored.test_ids}
    # A key is sealed differently each time, so the models count as they were given.
    content = digest([columns, tests, [model.model_dump() for model in file.models]])
    if known := (await caller.db.exec(caller.own(Snapshot).where(Snapshot.digest == content))).first():
        known.applied_at, known.closed, known.models = now(), False, stored.models
        return known, False
    snapshot = Snapshot(environment_id=caller.environment_id, digest=content, models=stored.models, **columns)
    return await save(caller.db, snapshot), True


def _reply(agent: Agent, stored: _Stored, snapshot: Snapshot, endpoint: int | None = None) -> Applied:
    return Applied(
        branch=snapshot.branch,
        agent=agent.name,
        version=versions.view(agent, stored.version),
        evals=[
            AppliedEval.model_validate(vars(plan) | {"evaluators": [each["name"] for each in plan.evaluators]})
            for plan in stored.plans
        ],
        tests=stored.test_ids,
        snapshot=snapshot.id,
        endpoint=endpoint,
    )
