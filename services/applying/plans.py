"""An eval file's evals, each resolved to all that an experiment needs."""

from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any

import regex

from models.shapes.agents import DEFAULT_CAPABILITY, VersionView
from models.shapes.applying import FileEval
from models.shapes.base import name_from
from models.shapes.evals import EvalChange, NewEval, NewEvaluator
from models.tables.agents import Agent
from models.tables.datasets import Dataset
from models.tables.evals import Evaluator
from scoring.values import digest
from services import evals, evaluators
from services.applying import cases, naming
from services.applying.naming import claim, within
from services.caller import Caller
from services.errors import Invalid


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
    evaluators: list[dict[str, Any]]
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
        find = cases.unlisted_dataset if self.on_branch else cases.listed_dataset
        dataset = await find(self.caller, name, self.origin)
        notes = await cases.apply_cases(self.caller, dataset, wanted.file, self.origin)
        return Cases(dataset.id, dataset.name, dataset.revision, self.origin, notes)

    async def eval(self, wanted: FileEval, found: Cases, agent: Agent, version: VersionView) -> EvalPlan:
        names = []
        for index, evaluator in enumerate(wanted.evaluators):
            with within(f"evaluators.{index}"):
                names.append(evaluator if isinstance(evaluator, str) else await self._evaluator(evaluator, wanted.name))
        settings = EvalChange.model_validate(wanted.settings.model_dump() | {"evaluators": names})
        capability = _capability(version, wanted.capability)
        name, row = await naming.claim_eval(self.caller, wanted.name, self.origin)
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
