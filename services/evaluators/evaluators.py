"""Stored evaluators. An edit raises the version; experiments keep a copy of the one they started with."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError
from sqlmodel import select

from models.schemas.base import Page, Paging
from models.schemas.evals import CodeAddress, EvaluatorVersionView, NewEvaluator
from models.tables.agents import Model
from models.tables.evals import Evaluator, EvaluatorVersion
from models.tables.experiments import Experiment
from scoring.evaluators import KINDS, base, build_evaluator, from_pinned
from scoring.evaluators.base import PinnedEvaluator
from scoring.values import json_equal
from services.agents import endpoints, registry
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import Forbidden, Invalid, NotFound, checking

# The version of an evaluator that a branch added or changed. The main branch will use the next number itself.
BRANCH_VERSION = 0


async def check_config(caller: Caller, kind: str, config: dict[str, Any]) -> base.Evaluator[Any]:
    with checking("config"):
        evaluator = build_evaluator(kind, config)
    for field, model in evaluator.models().items():
        await caller.find(Model, model, field=f"config.{field}")
    return evaluator


async def planned_evaluator(
    caller: Caller, name: str, kind: str, config: dict[str, Any], before: Evaluator | None
) -> tuple[Evaluator, CodeAddress | None]:
    """An unsaved row with this config, checked, and the address of the user's code if that is new."""
    config, address = _take_address(caller, kind, config, before.config if before else {})
    built = await check_config(caller, kind, config)
    if before is not None and (renamed := await _renamed_models(caller, built, before)):
        config = config | renamed
        built = build_evaluator(kind, config)
    planned = Evaluator(environment_id=caller.environment_id, name=name, kind=kind, config=config)
    if before is None:
        # Results and labels know an evaluator by name and version, and must not take it for a deleted namesake.
        planned.version = await _last_version_called(caller, name) + 1
    else:
        planned.name, planned.former_names = before.name, before.former_names
        scores_alike = kind == before.kind and json_equal(built.hashed(), from_pinned(pinned_copy(before)).hashed())
        planned.version = before.version if scores_alike else before.version + 1
        planned.config = before.config if json_equal(config, before.config) else config
    return planned, address


async def _renamed_models(caller: Caller, built: base.Evaluator[Any], before: Evaluator) -> dict[str, str]:
    """The fields that only call the same model by another name, with their old values. That makes no new judge."""
    new, renamed = built.models(), {}
    for field, old in from_pinned(pinned_copy(before)).models().items():
        if new.get(field, old) != old and old in (await caller.find(Model, new[field])).names:
            renamed[field] = old
    return renamed


async def _last_version_called(caller: Caller, name: str) -> int:
    query = select(Evaluator.version).filter_by(environment_id=caller.environment_id, deleted=True)
    return max(await caller.db.exec(query.where(Evaluator.answers_to([name]))), default=0)


async def list_versions(caller: Caller, name: str, paging: Paging) -> Page[EvaluatorVersionView]:
    query = select(EvaluatorVersion).filter_by(evaluator_id=(await caller.find(Evaluator, name)).id)
    rows, cursor = await read_page(caller.db, query, EvaluatorVersion.version, paging, newest_first=True)
    return Page(items=[EvaluatorVersionView.model_validate(row) for row in rows], next=cursor)


async def find_version(caller: Caller, name: str, version: int) -> EvaluatorVersionView:
    evaluator = await caller.find(Evaluator, name)
    if (row := await caller.db.get(EvaluatorVersion, (evaluator.id, version))) is None:
        raise NotFound(f"The evaluator {name!r} has no version {version} on record. It is at v{evaluator.version}.")
    return EvaluatorVersionView.model_validate(row)


async def create_evaluator(caller: Caller, request: NewEvaluator) -> Evaluator:
    planned, address = await planned_evaluator(caller, request.name, request.kind, request.config, None)
    refuse_ignored(planned)
    return await save_evaluator(caller, planned, address)


async def change_evaluator(caller: Caller, name: str, config: dict[str, Any]) -> Evaluator:
    stored = await caller.find(Evaluator, name, locked=True)
    planned, address = await planned_evaluator(caller, name, stored.kind, config, stored)
    refuse_ignored(planned)
    return await save_evaluator(caller, planned, address, stored)


def refuse_ignored(planned: Evaluator) -> None:
    """For a config on its way in. One that is already stored goes on running."""
    with checking("config"):
        from_pinned(pinned_copy(planned)).refuse_ignored()


async def save_evaluator(
    caller: Caller, planned: Evaluator, address: CodeAddress | None, stored: Evaluator | None = None
) -> Evaluator:
    """Write what `planned_evaluator` gave, as a new row or over `stored`."""
    columns = {"kind": planned.kind, "config": planned.config, "version": planned.version}
    evaluator = stored or await caller.create(Evaluator, planned.name, origin=planned.origin, **columns)
    evaluator.sqlmodel_update(columns)
    if recorded := await caller.db.get(EvaluatorVersion, (evaluator.id, evaluator.version)):
        recorded.config = evaluator.config
    else:
        caller.db.add(EvaluatorVersion.of(evaluator, caller.name))
    if address is not None:
        await endpoints.set_evaluator_address(caller.db, evaluator, address.url, address.headers)
    return evaluator


def _take_address(
    caller: Caller, kind: str, config: dict[str, Any], before: dict[str, Any]
) -> tuple[dict[str, Any], CodeAddress | None]:
    """The config without its headers, which are secret; and the address of the user's code, if that is new."""
    if all(config.get(key) in (None, before.get(key)) for key in KINDS[kind].admin_only):
        return config, None
    if caller.role != "admin":
        raise Forbidden("Only an admin may set an evaluator's URL or headers.")
    try:
        address = CodeAddress.model_validate({key: config[key] for key in CodeAddress.model_fields if key in config})
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        raise Invalid(f"{first['msg'].removeprefix('Value error, ')}.", f"config.{first['loc'][0]}") from None
    return {key: value for key, value in config.items() if key != "headers"}, address


def pinned_copy(evaluator: Evaluator) -> PinnedEvaluator:
    name = evaluator.first_name
    return {"name": name, "kind": evaluator.kind, "version": evaluator.version, "config": evaluator.config}


async def pin_evaluators(caller: Caller, names: Sequence[str]) -> list[PinnedEvaluator]:
    """The named evaluators as they now read."""
    return [pinned_copy(evaluator) for evaluator in await find_all(caller, names)]


async def find_all(caller: Caller, names: Sequence[str]) -> list[Evaluator]:
    found: dict[str, Evaluator] = {}
    for index, name in enumerate(names):
        evaluator = await caller.find(Evaluator, name, field=f"evaluators.{index}")
        if evaluator.name in found:
            raise Invalid(f"{name!r} is listed twice.", f"evaluators.{index}")
        found[evaluator.name] = evaluator
    return list(found.values())


def calling_models(pinned: Sequence[PinnedEvaluator]) -> set[str]:
    """The names of those that call a model."""
    return {each["name"] for each in pinned if from_pinned(each).models()}


async def fingerprints_of(db: Session, experiment: Experiment) -> dict[str, str]:
    """For each evaluator, a hash of its config and of what else its scores depend on, as that is now."""
    models = {name: registry.meaning(model) for name, model in (await registry.models_for(db, experiment)).items()}
    compared = (experiment.mapping or {}).get("expected") or "output"
    return {each["name"]: from_pinned(each).fingerprint(compared, models) for each in experiment.evaluators}


def differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    """The evaluators that were changed, added or removed."""
    return [name for name in one | other if one.get(name) != other.get(name)]


def absolute(experiment: Experiment) -> dict[str, str]:
    """The fingerprints that a baseline must share. Pairwise scores are a comparison already, so it needs none."""
    relative = {each["name"] for each in experiment.evaluators if KINDS[each["kind"]].is_relative}
    return {name: fingerprint for name, fingerprint in experiment.scoring.items() if name not in relative}


def changed_since(baseline: Experiment, experiment: Experiment) -> list[str]:
    """The evaluators that keep the two from being compared."""
    return differing(absolute(experiment), absolute(baseline))
