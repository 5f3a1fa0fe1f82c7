"""Planning an eval file: checking all of it, and working out the rows that it stands for. Nothing is written here.

The plan is the same for the main branch and for any other, so a file is checked and named alike on both.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Any

import regex

from models.schemas.agents import DEFAULT_CAPABILITY, NewModel, VersionSpec
from models.schemas.base import name_from
from models.schemas.eval_files import EvalFile, FileEval, FileMonitor
from models.schemas.evals import CodeAddress, EvalChange, NewEvaluator
from models.schemas.monitors import NewMonitor
from models.schemas.targets import given_headers
from models.tables.agents import Agent, Model
from models.tables.base import Named
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from scoring.evaluators.base import PinnedEvaluator
from scoring.simulated_user import Brief
from scoring.values import digest
from services.agents import registry, versions
from services.conversation_tests import edits, store
from services.core.caller import Caller
from services.core.errors import Conflict, Forbidden, Invalid, within
from services.eval_files import ownership
from services.eval_files.file_cases import FileCases, read_cases
from services.eval_files.monitors import own_monitors, require_same_unit
from services.eval_files.ownership import Row, claim
from services.evaluators import evals, evaluators
from services.monitors.monitors import checked


@dataclass
class PlannedEvaluator:
    row: Evaluator
    # Of the user's code, if the file gives a new one.
    address: CodeAddress | None
    stored: Evaluator | None


@dataclass
class PlannedEval:
    name: str
    stored: Eval | None
    capability: str
    settings: EvalChange
    evaluators: list[PinnedEvaluator]
    dataset: str
    # None for an eval that names a stored dataset.
    cases: FileCases | None


@dataclass
class Plan:
    """Its rows are unsaved, but for those called `stored`, which are locked."""

    file: EvalFile
    agent: Agent
    # See `ownership.origins_of`.
    origins: list[str]
    models: list[Model]
    spec: VersionSpec
    version_content: dict[str, Any]
    # By name.
    evaluators: dict[str, PlannedEvaluator]
    evals: list[PlannedEval]
    tests: edits.FilePlan
    monitors: list[NewMonitor]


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


async def plan_file(caller: Caller, file: EvalFile, agent: Agent) -> Plan:
    """The agent's row must be locked."""
    return await _Planner(caller, file, await ownership.origins_of(caller, file)).plan(agent)


class _Planner:
    def __init__(self, caller: Caller, file: EvalFile, origins: list[str]) -> None:
        self._file, self._origins = file, origins
        self._rows: dict[tuple[type[Named], str], Named] = {}
        # One finds what is stored. The other finds what is planned so far, since later parts of the file may name that.
        self._stored, self._planned = caller, replace(caller, planned=self._rows)
        self._evaluators: dict[str, PlannedEvaluator] = {}
        self._cases: dict[str, FileCases] = {}
        self._claims: dict[tuple[type, int], str] = {}
        self._meanings: dict[tuple[str, str], str] = {}

    async def plan(self, agent: Agent) -> Plan:
        file, models, names, planned = self._file, [], [], []
        for index, model in enumerate(file.models):
            with within(f"models.{index}"):
                models.append(await self._model(model))
        spec = VersionSpec.model_construct(**{key: value for key, value in file.agent if key != "name"})
        with within("agent"):
            content = await versions.checked_content(self._planned, spec)
        for index, wanted in enumerate(file.evals):
            with within(f"evals.{index}"):
                names.append(await self._evaluators_of(wanted))
        monitors = await self._monitors(agent)
        if file.branch is not None:
            await self._unnumber_evaluators()
        for index, wanted in enumerate(file.evals):
            with within(f"evals.{index}"):
                planned.append(await self._eval(wanted, names[index], content["capabilities"]))
        tests = await self._tests(agent)
        return Plan(file, agent, self._origins, models, spec, content, self._evaluators, planned, tests, monitors)

    async def _model(self, wanted: NewModel) -> Model:
        before = await self._planned.lookup(Model, wanted.name, locked=True)
        model = await registry.planned_model(self._stored, wanted, before)
        self._rows[Model, model.name] = model
        if before is not None and registry.meaning(before) != registry.meaning(model):
            for stored in await registry.judges_calling(self._stored, before):
                judge = await self._planned.find(Evaluator, stored.name)
                self._rows[Evaluator, judge.name] = Evaluator(
                    **judge.model_dump(exclude={"version"}), version=judge.version + 1
                )
        return model

    async def _evaluators_of(self, wanted: FileEval | FileMonitor) -> list[str]:
        names = []
        for index, each in enumerate(wanted.evaluators):
            with within(f"evaluators.{index}"):
                names.append(each if isinstance(each, str) else await self._evaluator(each, wanted.name))
        return names

    async def _evaluator(self, wanted: NewEvaluator, eval_name: str) -> str:
        own_name = self._distinct("evaluator", wanted.name, wanted.model_dump(), eval_name)
        name, stored = self._once(own_name, *await claim(self._stored, Evaluator, own_name, self._origins))
        if name not in self._evaluators:
            before = await self._planned.lookup(Evaluator, name)
            row, address = await evaluators.planned_evaluator(self._planned, name, wanted.kind, wanted.config, before)
            evaluators.refuse_ignored(row)
            row.origin = self._file.origin
            self._rows[Evaluator, name], self._evaluators[name] = row, PlannedEvaluator(row, address, stored)
            # The rest of the file calls it so, even if another's evaluator has that name on the server.
            self._rows[Evaluator, own_name] = row
        return name

    async def _monitors(self, agent: Agent) -> list[NewMonitor]:
        own, planned = await own_monitors(self._stored, agent, self._origins), list[NewMonitor]()
        for index, wanted in enumerate(self._file.monitors):
            with within(f"monitors.{index}"):
                if wanted.name in [each.name for each in planned]:
                    raise Invalid("Another monitor has this name.", "name")
                monitor = NewMonitor.model_validate(dict(wanted) | {"evaluators": await self._evaluators_of(wanted)})
                monitor.evaluators = (await checked(self._planned, monitor))["evaluators"]
                require_same_unit(monitor, own.get(monitor.name))
                planned.append(monitor)
        return planned

    async def _unnumber_evaluators(self) -> None:
        for row in (each for each in self._rows.values() if isinstance(each, Evaluator)):
            stored = await self._stored.lookup(Evaluator, row.name)
            if stored is None or stored.version != row.version:
                row.version = evaluators.BRANCH_VERSION

    async def _eval(self, wanted: FileEval, names: list[str], capabilities: list[dict[str, Any]]) -> PlannedEval:
        capability = _capability([each["name"] for each in capabilities], wanted.capability)
        input_schema = next(each.get("input_schema") for each in capabilities if each["name"] == capability)
        inputs = list(input_schema.get("properties", ())) if isinstance(input_schema, dict) else []
        dataset, cases = await self._dataset(wanted, list(Brief.model_fields) if wanted.settings.user else inputs)
        settings = EvalChange.model_validate(wanted.settings.model_dump() | {"evaluators": names})
        await evals.check(self._planned, settings)
        name, stored = self._once(wanted.name, *await ownership.claim_eval(self._stored, wanted.name, self._origins))
        pinned = await evaluators.pin_evaluators(self._planned, names)
        return PlannedEval(name, stored, capability, settings, pinned, dataset, cases)

    async def _dataset(self, wanted: FileEval, agent_inputs: list[str]) -> tuple[str, FileCases | None]:
        if wanted.file is None:
            return (await self._planned.find(Dataset, wanted.dataset or "", field="dataset")).name, None
        words = regex.findall(r"\w+", PurePath(wanted.file.filename).stem)
        stem = name_from("-".join(words)[:100]) or wanted.name
        name = self._distinct("dataset", stem, wanted.file.model_dump(exclude={"content"}), wanted.name)
        claimed, stored = self._once(name, *await claim(self._stored, Dataset, name, self._origins))
        if self._file.branch is None:
            name = claimed
            self._rows[Dataset, name] = Dataset(environment_id=self._stored.environment_id, name=name)
        # Evals that share a file share one reading of it.
        content = digest([name, wanted.file.content])
        if content not in self._cases:
            self._cases[content] = await read_cases(wanted.file, stored.item_schema if stored else None, agent_inputs)
        return name, self._cases[content]

    async def _tests(self, agent: Agent) -> edits.FilePlan:
        """Runs pair by a test's id, so a test that only branches have keeps the id that it first got."""
        on_branches = store.current_rows(agent, branch_only=True)
        known = {row.name: row.id for row in await self._stored.db.exec(on_branches)} if self._file.branch else {}
        return await edits.plan_file(self._planned, agent, self._file.tests, self._origins, known)

    def _once(self, wanted: str, name: str, stored: Row | None) -> tuple[str, Row | None]:
        """A renamed row answers to two names, and a file that has both would else write two things over it."""
        if stored is not None and (other := self._claims.setdefault((type(stored), stored.id), wanted)) != wanted:
            raise Conflict(f"{other!r} and {wanted!r} are both names of {name!r}. Give one of them a new name.", "name")
        return name, stored

    def _distinct(self, kind: str, name: str, meaning: Any, eval_name: str) -> str:
        """Two evals may use one name for different things; the later one's then takes its eval's name too."""
        same = self._meanings.setdefault((kind, name), digest(meaning)) == digest(meaning)
        return name if same else f"{name}.{eval_name}"


def _capability(offered: list[str], wanted: str | None) -> str:
    name = wanted or (offered[0] if len(offered) == 1 else DEFAULT_CAPABILITY)
    if name not in offered:
        raise Invalid(f"Name one of the agent's capabilities: {', '.join(offered)}.", "capability")
    return name
