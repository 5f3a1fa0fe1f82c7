"""Applying a whole eval file, in the caller's one transaction."""

import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import PurePath
from typing import Any

import regex

from models.schemas.agents import DEFAULT_CAPABILITY, VersionSpec, VersionView
from models.schemas.base import name_from
from models.schemas.conversation_tests import TestFile
from models.schemas.eval_files import Applied, AppliedEval, EvalFile, FileEval
from models.schemas.evals import EvalChange, NewEval, NewEvaluator
from models.schemas.targets import given_headers
from models.tables.agents import Agent, AgentVersion, Model
from models.tables.base import now
from models.tables.datasets import Dataset
from models.tables.evals import Evaluator, Snapshot
from scoring.evaluators.base import PinnedEvaluator
from scoring.values import digest
from services.agents import endpoints, registry, versions
from services.agents.endpoints import Address
from services.conversation_tests import edits, store
from services.core.caller import Caller, save
from services.core.database import Session
from services.core.errors import Forbidden, Invalid, within
from services.datasets import items
from services.datasets.items import StoredItem
from services.eval_files import ownership
from services.eval_files.ownership import claim
from services.evaluators import evals, evaluators
from services.releases import deployments

# Far above the ids that an agent's own tests will ever have.
_FIRST_OWN_ID = 2**30


def check_role(caller: Caller, file: EvalFile) -> None:
    if caller.role != "admin":
        for place, message in _for_admins(file):
            raise Forbidden(message, place)


def _for_admins(file: EvalFile) -> Iterator[tuple[str, str]]:
    target = file.agent.target
    if file.models:
        yield "models", "Only an admin may register a model. Have that done once, and leave `models` out of the file."
    if target.address() or given_headers(target):
        message = "Only an admin may give the server a URL or a key. Use python:, command: or a url: on 127.0.0.1."
        yield f"agent.{'url' if target.address() else 'headers'}", message
    for index, tool in enumerate(file.agent.tools):
        if tool.url or "headers" in tool.model_fields_set:
            yield f"agent.tools.{index}", "Only an admin may give a tool a URL or a key."


@dataclass
class Cases:
    dataset_id: int
    dataset: str
    revision: int
    # Set where only the items of the file are to run.
    origin: str | None
    notes: list[str]


@dataclass
class EvalPlan(Cases):
    name: str
    # The stored eval. On a branch it is the main branch's, if that has one.
    eval_id: int | None
    capability: str
    evaluators: list[PinnedEvaluator]
    mapping: dict[str, Any] | None
    repeats: int
    live_tools: bool
    require: dict[str, Any] | None = None


@dataclass
class Planner:
    caller: Caller
    origin: str
    on_branch: bool
    _meanings: dict[tuple[str, str], str] = field(default_factory=dict)

    async def cases(self, wanted: FileEval) -> Cases:
        if wanted.file is None:
            dataset = await self.caller.find(Dataset, wanted.dataset or "", field="dataset")
            return Cases(dataset.id, dataset.name, dataset.revision, None, [])
        words = regex.findall(r"\w+", PurePath(wanted.file.filename).stem)
        stem = name_from("-".join(words)[:100]) or wanted.name
        name = self._distinct("dataset", stem, wanted.file.model_dump(exclude={"content"}), wanted.name)
        find = ownership.unlisted_dataset if self.on_branch else ownership.listed_dataset
        dataset = await find(self.caller, name, self.origin)
        notes = await ownership.apply_cases(self.caller, dataset, wanted.file, self.origin)
        return Cases(dataset.id, dataset.name, dataset.revision, self.origin, notes)

    async def eval(self, wanted: FileEval, found: Cases, agent: Agent, version: VersionView) -> EvalPlan:
        names = []
        for index, evaluator in enumerate(wanted.evaluators):
            with within(f"evaluators.{index}"):
                names.append(evaluator if isinstance(evaluator, str) else await self._evaluator(evaluator, wanted.name))
        settings = EvalChange.model_validate(wanted.settings.model_dump() | {"evaluators": names})
        capability = _capability(version, wanted.capability)
        name, row = await ownership.claim_eval(self.caller, wanted.name, self.origin)
        if self.on_branch:
            await evals.check(self.caller, settings)
        elif row is None:
            request = NewEval(
                name=name, agent=agent.name, dataset=found.dataset, capability=capability, **dict(settings)
            )
            row = await evals.create_eval(self.caller, request, self.origin)
        else:
            row = await evals.change_eval(self.caller, name, settings)
            row.agent_id, row.dataset_id, row.capability = agent.id, found.dataset_id, capability
        return EvalPlan(
            **vars(found),
            **settings.model_dump(include={"mapping", "repeats", "live_tools", "require"}),
            name=name,
            eval_id=row.id if row else None,
            capability=capability,
            evaluators=await evaluators.pin_evaluators(self.caller, names),
        )

    async def _evaluator(self, wanted: NewEvaluator, eval_name: str) -> str:
        name = self._distinct("evaluator", wanted.name, wanted.model_dump(), eval_name)
        name, row = await claim(self.caller, Evaluator, name, self.origin)
        if row is None:
            await evaluators.create_evaluator(self.caller, wanted.model_copy(update={"name": name}), self.origin)
        else:
            await evaluators.change_evaluator(self.caller, name, wanted.config, wanted.kind)
        return name

    def _distinct(self, kind: str, name: str, meaning: Any, eval_name: str) -> str:
        """Two evals may use one name for different things; the later one's then takes its eval's name too."""
        same = self._meanings.setdefault((kind, name), digest(meaning)) == digest(meaning)
        return name if same else f"{name}.{eval_name}"


def _capability(version: VersionView, wanted: str | None) -> str:
    offered = [capability["name"] for capability in version.capabilities]
    name = wanted or (offered[0] if len(offered) == 1 else DEFAULT_CAPABILITY)
    if name not in offered:
        raise Invalid(f"Name one of the agent's capabilities: {', '.join(offered)}.", "capability")
    return str(name)


async def keep_version(
    caller: Caller, agent: Agent, columns: dict[str, Any], spec: VersionSpec
) -> tuple[AgentVersion, int | None]:
    """The version, and the endpoint to try first. A version that exists keeps its status, address and headers."""
    db = caller.db
    known = await versions.with_fingerprint(db, agent, columns["fingerprint"])
    version = known or await save(db, AgentVersion(**columns))
    await versions.store_tool_headers(db, agent.id, spec.tools, replace=False)
    if (url := spec.target.address()) is None:
        return version, None
    headers = await endpoints.headers_for(db, version, url, given_headers(spec.target))
    address = Address(url, headers)
    if known is None:
        await endpoints.set_address(db, version, address.url, address.headers, lent=True)
    if address == await endpoints.own_address(db, version):
        return version, None
    return version, (await endpoints.lend_address(db, agent, address, version)).id


async def keep_addresses(db: Session, agent: Agent, addresses: list[Address]) -> None:
    for address in addresses:
        await endpoints.lend_address(db, agent, address)


async def unnumber_evaluators(caller: Caller, plans: list[EvalPlan]) -> None:
    """An evaluator that the branch added or changed has version 0, since the main branch will use the next number."""
    for pinned in (each for plan in plans for each in plan.evaluators):
        stored = await caller.lookup(Evaluator, pinned["name"])
        if stored is None or stored.version != pinned["version"]:
            pinned["version"] = 0


@dataclass
class BranchTests:
    rows: list[StoredItem] = field(default_factory=list)
    own_names: dict[str, str] = field(default_factory=dict)


async def read_tests(db: Session, agent: Agent, ids: dict[int, str], last_shared_id: int) -> BranchTests:
    """A test that the main branch has keeps its id, and a new one gets an id from its name. Runs pair by id."""
    tests = BranchTests()
    stored = await items.items_by_id(db, await store.own_dataset(db, agent), ids) if ids else {}
    for test_id, name in ids.items():
        row = stored[test_id]
        if test_id > last_shared_id:
            row = row._replace(id=_FIRST_OWN_ID + zlib.crc32(name.encode(errors="replace")) // 4)
            while str(row.id) in tests.own_names:
                row = row._replace(id=row.id + 1)
            tests.own_names[str(row.id)] = name
        tests.rows.append(row)
    return tests


@dataclass
class _Stored:
    models: list[dict[str, Any]]
    version: AgentVersion
    plans: list[EvalPlan]
    test_ids: list[int]


async def apply_file(caller: Caller, file: EvalFile) -> Applied:
    check_role(caller, file)
    await ownership.lock_eval_files(caller.db, caller.environment_id)
    with within("agent"):
        name = file.agent.name
        agent = await caller.lookup(Agent, name, locked=True) or await versions.create_agent(caller, name)
    return await (_apply_to_main if file.branch is None else _apply_to_branch)(caller, file, agent)


async def _apply_to_main(caller: Caller, file: EvalFile, agent: Agent) -> Applied:
    planner = Planner(caller, file.origin, on_branch=False)
    await ownership.adopt(caller, agent, file.origin, file.former_origins)
    stored = await _store(planner, file, agent, await _cases(planner, file))
    await ownership.retire_evals(caller, file.origin, but=[plan.name for plan in stored.plans])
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
        await ownership.adopt(caller, agent, file.origin, file.former_origins)
        stored = await _store(planner, file, agent, cases)
        names = dict(zip(stored.test_ids, (test.name for test in file.tests), strict=True))
        tests = await read_tests(db, agent, names, last_shared_id)
        used = [each["name"] for plan in stored.plans for each in plan.evaluators]
        addresses = await endpoints.evaluator_urls(db, caller.environment_id, used)
        columns = stored.version.model_dump(exclude={"id", "candidate"})
        await rehearsal.rollback()
    db.expire_all()
    await db.refresh(agent)

    stored.version, endpoint = await keep_version(caller, agent, columns, _spec(file))
    stored.test_ids = [row.id for row in tests.rows]
    await keep_addresses(db, agent, addresses)
    await unnumber_evaluators(caller, stored.plans)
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
        version = await deployments.add_version(caller, agent.name, _spec(file))
    for index, wanted in enumerate(file.evals):
        with within(f"evals.{index}"):
            plans.append(await planner.eval(wanted, cases[index], agent, version))
    wanted_tests = TestFile(origin=file.origin, tests=file.tests)
    tests = await edits.apply_file(caller, agent, wanted_tests, remove_others=not planner.on_branch)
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
