"""Applying a whole eval file, in the caller's one transaction."""

import re
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

from models.shapes.agent_tests import TestFile
from models.shapes.agents import DEFAULT_CAPABILITY, VersionSpec, VersionView
from models.shapes.applying import Applied, AppliedEval, EvalFile, FileEval
from models.shapes.evals import EvalChange, NewEval, NewEvaluator
from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from models.tables.registry import Model
from scoring.values import digest
from services import agents, evals, evaluators, registry, releases
from services.agent_tests import editing
from services.applying.cases import apply_cases
from services.applying.members import check_role
from services.applying.naming import claim, within
from services.caller import Caller
from services.database import lock
from services.errors import Invalid


async def apply_file(caller: Caller, file: EvalFile) -> Applied:
    check_role(caller, file)
    await lock(caller.db, f"apply {caller.environment_id}")
    for index, model in enumerate(file.models):
        with within(f"models.{index}"):
            if await caller.lookup(Model, model.name):
                await registry.replace_model(caller, model.name, model)
            else:
                await registry.create_model(caller, model)
    with within("agent"):
        agent = await caller.lookup(Agent, file.agent.name) or await agents.create_agent(caller, file.agent.name)
        spec = VersionSpec.model_construct(**{key: value for key, value in file.agent if key != "name"})
        version = await releases.add_version(caller, agent.name, spec)
    applying = _Applying(caller, file.origin, agent, version)
    applied = []
    for index, wanted in enumerate(file.evals):
        with within(f"evals.{index}"):
            applied.append(await applying.eval(wanted))
    tests = await editing.apply_file(caller, agent, TestFile(origin=file.origin, tests=file.tests))
    return Applied(agent=agent.name, version=version, evals=applied, tests=tests.ids)


@dataclass
class _Applying:
    caller: Caller
    origin: str
    agent: Agent
    version: VersionView
    _meanings: dict[tuple[str, str], str] = field(default_factory=dict)

    async def eval(self, wanted: FileEval) -> AppliedEval:
        dataset, notes = await self._dataset(wanted)
        names = []
        for index, evaluator in enumerate(wanted.evaluators):
            with within(f"evaluators.{index}"):
                names.append(evaluator if isinstance(evaluator, str) else await self._evaluator(evaluator, wanted.name))
        settings: dict[str, Any] = wanted.settings.model_dump() | {"evaluators": names}
        capability = self._capability(wanted.capability)
        name, row = await claim(self.caller, Eval, wanted.name, self.origin)
        if row is None:
            request = NewEval(name=name, agent=self.agent.name, dataset=dataset.name, capability=capability, **settings)
            await evals.create_eval(self.caller, request, self.origin)
        else:
            row = await evals.change_eval(self.caller, name, EvalChange(**settings))
            row.agent_id, row.dataset_id, row.capability = self.agent.id, dataset.id, capability
        return AppliedEval(
            name=name, dataset=dataset.name, evaluators=names, origin=self.origin if wanted.file else None, notes=notes
        )

    def _capability(self, wanted: str | None) -> str:
        offered = [capability["name"] for capability in self.version.capabilities]
        name = wanted or (offered[0] if len(offered) == 1 else DEFAULT_CAPABILITY)
        if name not in offered:
            raise Invalid(f"Name one of the agent's capabilities: {', '.join(offered)}.", "capability")
        return str(name)

    async def _dataset(self, wanted: FileEval) -> tuple[Dataset, list[str]]:
        if wanted.file is None:
            return await self.caller.find(Dataset, wanted.dataset or "", field="dataset"), []
        stem = "-".join(re.findall(r"\w+", PurePath(wanted.file.filename).stem))[:100] or wanted.name
        name = self._distinct("dataset", stem, wanted.file.model_dump(exclude={"content"}), wanted.name)
        return await apply_cases(self.caller, name, wanted.file, self.origin)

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
