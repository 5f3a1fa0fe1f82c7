"""Applying an eval file's plan, in the caller's one transaction.

The main branch stores all of it. Any other branch stores only what its experiments need, where nobody else sees it.
"""

from typing import Any

from sqlmodel import select

from models.schemas.datasets import NewDataset
from models.schemas.eval_files import Applied, AppliedEval, AppliedMonitor, EvalFile
from models.schemas.evals import NewEval
from models.schemas.targets import given_headers
from models.tables.agents import Agent, AgentVersion, Model
from models.tables.base import now
from models.tables.conversations import AgentTest
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Snapshot, SnapshotEval
from scoring.values import digest
from services.agents import endpoints, registry, versions
from services.agents.endpoints import Address
from services.conversation_tests import edits, store
from services.core.caller import Caller, save
from services.core.database import Session
from services.core.errors import within
from services.datasets import datasets, items
from services.eval_files import monitors, ownership
from services.eval_files.dropped import dropped_by
from services.eval_files.file_cases import FileCases, apply_cases
from services.eval_files.plan import Plan, PlannedEval, check_role, plan_file
from services.evaluators import evals, evaluators
from services.releases import deployments


async def apply_file(caller: Caller, file: EvalFile) -> Applied:
    check_role(caller, file)
    await ownership.lock_eval_files(caller.db, caller.environment_id)
    with within("agent"):
        name = file.agent.name
        agent = await caller.lookup(Agent, name, locked=True) or await versions.create_agent(caller, name)
    plan = await plan_file(caller, file, agent)
    return await (_apply_to_main if file.branch is None else _apply_to_branch)(caller, plan)


async def _apply_to_main(caller: Caller, plan: Plan) -> Applied:
    db, agent, origin = caller.db, plan.agent, plan.file.origin
    await ownership.adopt(caller, agent, plan.origins)
    for model in plan.file.models:
        if await caller.lookup(Model, model.name):
            await registry.replace_model(caller, model.name, model)
        else:
            await registry.create_model(caller, model)
    with within("agent"):
        added = await deployments.add_version(caller, agent.name, plan.spec, plan.file.saved_versions.values())
    for each in plan.evaluators.values():
        await evaluators.save_evaluator(caller, each.row, each.address, each.stored)
    applied = await _store_cases(caller, plan)
    for planned, each_applied in zip(plan.evals, applied, strict=True):
        await _store_eval(caller, plan, planned, each_applied)
    await ownership.retire_evals(caller, origin, but=[planned.name for planned in plan.evals])
    await ownership.name_project(caller, origin, plan.file.project)
    await edits.apply_plan(caller, agent, plan.tests, origin)
    await edits.follow_worlds(caller, agent, _worlds_in(plan))
    stored_monitors = await monitors.store(caller, agent, plan.monitors, plan.origins)

    version = await versions.find_version(db, agent, added.version)
    tests = await store.own_dataset(db, agent) if plan.tests.tests else None
    snapshot = await _snapshot(caller, plan, version, applied, tests.revision if tests else 0)
    if tests is not None:
        snapshot.test_dataset_id, snapshot.test_revision = tests.id, tests.revision
    reply = await _reply(caller, plan, version, snapshot)
    reply.monitors = [AppliedMonitor.model_validate(each) for each in stored_monitors]
    return reply


def _worlds_in(plan: Plan) -> list[dict[str, Any]]:
    of_evals = [each.settings.world.model_dump() for each in plan.evals if each.settings.world]
    return of_evals + [test.scenario.world for test, _ in plan.tests.tests if test.scenario.world]


async def _store_eval(caller: Caller, plan: Plan, planned: PlannedEval, applied: SnapshotEval) -> None:
    """Create or change the eval, and note its id on `applied`."""
    agent, row = plan.agent, planned.stored or await caller.holder(Eval, planned.name)
    if row is None:
        names: dict[str, Any] = {"name": planned.name, "agent": agent.name, "dataset": planned.dataset}
        request = NewEval(**names, capability=planned.capability, **dict(planned.settings))
        row = await evals.create_eval(caller, request, plan.file.origin)
    else:
        row.sqlmodel_update(planned.settings.model_dump(exclude_unset=True))
        row.agent_id, row.dataset_id, row.capability = agent.id, applied["dataset_id"], planned.capability
        row.rename(planned.name)
    applied["eval_id"] = row.id


async def _apply_to_branch(caller: Caller, plan: Plan) -> Applied:
    db = caller.db
    applied = await _store_cases(caller, plan)
    version, endpoint = await _store_branch_version(caller, plan)
    await _lend_evaluator_addresses(db, plan)
    await _reserve_test_ids(db, plan)
    tests = {test.row.id: test.scenario.item() for test, _ in plan.tests.tests}
    snapshot = await _snapshot(caller, plan, version, applied, list(map(items.encoded_content, tests.values())))
    if tests and snapshot.test_dataset_id is None:
        dataset = Dataset(environment_id=caller.environment_id, purpose="branch_tests", agent_id=plan.agent.id)
        await items.add_with_ids(db, await save(db, dataset), tests, plan.file.origin)
        snapshot.test_dataset_id, snapshot.test_revision = dataset.id, dataset.revision
    return await _reply(caller, plan, version, snapshot, endpoint)


async def _store_branch_version(caller: Caller, plan: Plan) -> tuple[AgentVersion, int | None]:
    """The version, and the endpoint to try first. A version that exists keeps its status, address and headers."""
    db, agent, spec = caller.db, plan.agent, plan.spec
    models = await registry.models_of(db, caller.environment_id) | registry.by_name(plan.models)
    fingerprint = versions.fingerprint_with(plan.version_content, models)
    known = await versions.with_fingerprint(db, agent, fingerprint)
    version = known or await save(db, await versions.next_version(caller, agent, plan.version_content, fingerprint))
    await versions.store_tool_headers(db, agent.id, spec.tools, replace=False)
    if (url := spec.target.address()) is None:
        return version, None
    address = Address(url, await endpoints.headers_for(db, version, url, given_headers(spec.target)))
    if known is None:
        await endpoints.set_address(db, version, address.url, address.headers, lent=True)
    if address == await endpoints.own_address(db, version):
        return version, None
    return version, (await endpoints.lend_address(db, agent, address, version)).id


async def _lend_evaluator_addresses(db: Session, plan: Plan) -> None:
    """Keep with the agent the address of each evaluator that the branch calls: the file's, or else the stored one."""
    given = {name: each.address for name, each in plan.evaluators.items() if each.address}
    others = [each["name"] for planned in plan.evals for each in planned.evaluators if each["name"] not in given]
    stored = await endpoints.evaluator_urls(db, plan.agent.environment_id, others)
    for address in (*stored, *(Address(each.url, each.headers) for each in given.values())):
        await endpoints.lend_address(db, plan.agent, address)


async def _reserve_test_ids(db: Session, plan: Plan) -> None:
    """Give a row to each test that no branch has had before, so that no other test gets its id."""
    for row in (test.row for test, stored in plan.tests.tests if stored is None):
        if await db.get(AgentTest, (row.agent_id, row.id)) is None:
            (await store.own_dataset(db, plan.agent)).last_item_id = row.id
            db.add(AgentTest(agent_id=row.agent_id, id=row.id, name=row.name, branch_only=True))


async def _store_cases(caller: Caller, plan: Plan) -> list[SnapshotEval]:
    """Bring each eval's dataset up to date, and give the evals as a snapshot keeps them."""
    applied, origin = [], plan.file.origin
    for index, planned in enumerate(plan.evals):
        with within(f"evals.{index}"):
            if planned.cases is None:
                dataset = await caller.find(Dataset, planned.dataset, field="dataset")
            else:
                dataset = await _dataset_for(caller, plan, planned.dataset, planned.cases)
                await apply_cases(caller.db, dataset, planned.cases, origin)
        settings = planned.settings
        applied.append(
            SnapshotEval(
                name=planned.name,
                eval_id=planned.stored.id if planned.stored else None,
                capability=planned.capability,
                evaluators=planned.evaluators,
                mapping=settings.mapping,
                repeats=settings.repeats,
                live_tools=settings.live_tools,
                world=settings.world.model_dump() if settings.world else None,
                require=settings.model_dump(include={"require"})["require"],
                goal=settings.goal,
                user=settings.model_dump(include={"user"})["user"],
                dataset_id=dataset.id,
                dataset=dataset.name,
                revision=dataset.revision,
                origin=origin if planned.cases else None,
                notes=planned.cases.notes if planned.cases else [],
            )
        )
    return applied


async def _dataset_for(caller: Caller, plan: Plan, name: str, cases: FileCases) -> Dataset:
    """All branches of a file share one unlisted dataset of each name. Each snapshot keeps to a revision of it."""
    origin = plan.file.origin
    if plan.file.branch is None:
        if await caller.holder(Dataset, name):
            return await caller.find(Dataset, name, locked=True)
        return await datasets.create_dataset(caller, NewDataset(name=name), origin)
    columns: dict[str, Any] = {"environment_id": caller.environment_id, "origin": origin, "name": name}
    dataset = (await caller.db.exec(select(Dataset).filter_by(**columns, purpose="branch_cases"))).first()
    dataset = dataset or await save(caller.db, Dataset(**columns, purpose="branch_cases"))
    dataset.item_schema = cases.item_schema
    return dataset


async def _snapshot(
    caller: Caller, plan: Plan, version: AgentVersion, applied: list[SnapshotEval], tests: Any
) -> Snapshot:
    """The same file gives the same snapshot. `tests` stands for the content of its tests."""
    test_ids = [test.row.id for test, _ in plan.tests.tests]
    columns: dict[str, Any] = {
        "origin": plan.file.origin,
        "branch": plan.file.branch,
        "version_id": version.id,
        "evals": applied,
        "test_ids": test_ids,
    }
    # A key is encrypted differently each time, so the models count as they were given.
    content = digest([columns, tests, [model.model_dump() for model in plan.file.models]])
    snapshot = (await caller.db.exec(caller.own(Snapshot).where(Snapshot.digest == content))).first()
    snapshot = snapshot or Snapshot(environment_id=caller.environment_id, digest=content, **columns)
    snapshot.applied_at, snapshot.closed = now(), False
    snapshot.models = [model.model_dump(exclude={"id", "created_at"}) for model in plan.models]
    return await save(caller.db, snapshot)


async def _reply(
    caller: Caller, plan: Plan, version: AgentVersion, snapshot: Snapshot, endpoint: int | None = None
) -> Applied:
    dropped = await dropped_by(caller, plan, version, snapshot)
    return Applied(
        branch=snapshot.branch,
        agent=plan.agent.name,
        version=versions.view(plan.agent, version),
        evals=[
            AppliedEval.model_validate({**each, "evaluators": [pinned["name"] for pinned in each["evaluators"]]})
            for each in snapshot.evals
        ],
        tests=snapshot.test_ids,
        dropped=dropped.names,
        had_no_regression=dropped.had_no_regression,
        snapshot=snapshot.id,
        endpoint=endpoint,
    )
