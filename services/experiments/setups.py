"""Setting up an eval: its cases, its evaluators and its first experiment, in one transaction."""

import re
from collections import defaultdict
from typing import Any

from models.schemas.datasets import NewDataset
from models.schemas.evals import NewEval, NewEvaluator
from models.schemas.experiments import EvalSetup, SetupCheck
from models.tables.agents import Agent, Model
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from services.core.caller import Caller
from services.core.errors import Conflict, Invalid
from services.datasets import datasets, items
from services.evaluators import evals, evaluators
from services.experiments import lifecycle

# Checks of one group share an evaluator, which is named after the eval and the group.
_KINDS: dict[str, str] = {
    "answer": "reference",
    "fields": "reference",
    "rules": "assertion",
    "judge": "ai_judge",
}
_PHRASES = {
    "exists": "is present",
    "contains": "contains {}",
    "not_contains": "omits {}",
    "matches": "matches {}",
    "max_words": "at most {} words",
    "judge": "{}",
}


async def set_up(caller: Caller, agent: str, request: EvalSetup) -> Experiment:
    await caller.find(Agent, agent)
    if await caller.holder(Eval, request.name):
        raise Conflict(f"The eval {request.name!r} already exists. Choose another name.", "name")
    dataset = await _store_cases(caller, request)
    groups: dict[str, dict[int, SetupCheck]] = defaultdict(dict)
    for row, check in enumerate(request.checks):
        groups[_group_of(check)][row] = check
    names = [await _create_evaluator(caller, request, group, checks) for group, checks in groups.items()]
    settings = request.model_dump(include={"name", "capability", "repeats"})
    await evals.create_eval(caller, NewEval(**settings, agent=agent, dataset=dataset.name, evaluators=names))
    return await lifecycle.start_eval(caller, request.name, request.experiment)


async def _store_cases(caller: Caller, request: EvalSetup) -> Dataset:
    if request.dataset is not None:
        dataset = await caller.find(Dataset, request.dataset, locked=True, field="dataset")
    elif request.items:
        dataset = await datasets.create_dataset(caller, NewDataset(name=request.name))
    else:
        raise Invalid("Add at least one test case.", "items")
    await items.add_items(caller.db, dataset, [item.content() for item in request.items])
    return dataset


def _group_of(check: SetupCheck) -> str:
    if check.op == "right":
        return "fields" if check.field else "answer"
    return "judge" if check.op == "judge" else "rules"


async def _create_evaluator(caller: Caller, request: EvalSetup, group: str, checks: dict[int, SetupCheck]) -> str:
    if group == "judge":
        if request.judge_model is None:
            raise Invalid("Pick the model that judges.", "judge_model")
        await caller.find(Model, request.judge_model, field="judge_model")
    if _KINDS[group] == "reference":
        _refuse_repeats(checks)
    config = _config(group, list(checks.values()), request.judge_model)
    evaluator = NewEvaluator(name=f"{request.name[:120]} {group}", kind=_KINDS[group], config=config)
    try:
        return (await evaluators.create_evaluator(caller, evaluator)).name
    except Invalid as error:
        raise Invalid(error.message, _field_in_request(error.field or "", list(checks))) from None


def _refuse_repeats(checks: dict[int, SetupCheck]) -> None:
    first_rows: dict[str | None, int] = {}
    for row, check in checks.items():
        if first_rows.setdefault(check.field, row) != row:
            raise Invalid("Another check already compares this with the right answer.", f"checks.{row}.field")


def _config(group: str, checks: list[SetupCheck], judge_model: str | None) -> dict[str, Any]:
    if group == "answer":
        return {"fields": "all", "mode": checks[0].value or "exact"}
    if group == "fields":
        modes = {check.field: check.value or "exact" for check in checks}
        return {"fields": list(modes), "mode": modes}
    named = _named(checks).items()
    if group == "judge":
        return {"model": judge_model, "criteria": [{"name": name, "rubric": _rubric(check)} for name, check in named]}
    return {"checks": [_rule(name, check) for name, check in named]}


def _named(checks: list[SetupCheck]) -> dict[str, SetupCheck]:
    """Each score is named for what it checks, such as `reply contains refund`."""
    named: dict[str, SetupCheck] = {}
    for check in checks:
        value = " ".join("".join(each if each.isprintable() else " " for each in str(check.value)[:200]).split())
        phrase = _PHRASES[check.op].format(value if len(value) <= 40 else f"{value[:39]}…")
        name = f"{(check.field or '')[:100]} {phrase}".strip() or check.op
        named[f"{name} ({len(named) + 1})" if name in named else name] = check
    return named


def _rule(name: str, check: SetupCheck) -> dict[str, Any]:
    rule = {"name": name, "op": check.op, "path": f"output.{check.field}" if check.field else "output"}
    return rule if check.value is None else rule | {"value": check.value}


def _rubric(check: SetupCheck) -> Any:
    return f"Of the output's field `{check.field}`: {check.value}" if check.field and check.value else check.value


def _field_in_request(field: str, rows: list[int]) -> str:
    """From a field of an evaluator's config back to the check that it came from."""
    found = re.match(r"config\.(checks|criteria|fields)\.(\d+)", field)
    if found is None:
        return "checks"
    is_path = found[1] == "fields" or field.endswith(".path")
    return f"checks.{rows[int(found[2])]}.{'field' if is_path else 'value'}"
