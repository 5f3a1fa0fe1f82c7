"""Stored evaluators. An edit raises the version; experiments keep a copy of the one they started with."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from models.schemas.evals import CodeAddress, NewEvaluator
from models.tables.agents import Model
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from scoring.evaluators import build_evaluator, hashed_config
from scoring.judge import Judge
from scoring.values import digest, json_equal
from services.agents import endpoints, registry
from services.core.caller import Caller
from services.core.database import Session
from services.core.errors import Forbidden, Invalid, checking


async def check_config(caller: Caller, kind: str, config: dict[str, Any]) -> None:
    with checking("config"):
        evaluator = build_evaluator(kind, config)
    if isinstance(evaluator, Judge):
        await caller.find(Model, evaluator.model, field="config.model")


async def create_evaluator(caller: Caller, request: NewEvaluator, origin: str | None = None) -> Evaluator:
    config, address = _take_address(caller, request.kind, request.config, None)
    await check_config(caller, request.kind, config)
    evaluator = await caller.create(Evaluator, request.name, kind=request.kind, config=config, origin=origin)
    await _store_address(caller, evaluator, address)
    return evaluator


async def change_evaluator(caller: Caller, name: str, config: dict[str, Any], kind: str | None = None) -> Evaluator:
    evaluator = await caller.find(Evaluator, name, locked=True)
    kind = kind or evaluator.kind
    config, address = _take_address(caller, kind, config, evaluator.config.get("url"))
    await check_config(caller, kind, config)
    if kind != evaluator.kind or not json_equal(hashed_config(kind, config), hashed_config(kind, evaluator.config)):
        evaluator.version += 1
    if kind != evaluator.kind or not json_equal(config, evaluator.config):
        evaluator.kind, evaluator.config = kind, config
    await _store_address(caller, evaluator, address)
    return evaluator


def _take_address(
    caller: Caller, kind: str, config: dict[str, Any], url_before: str | None
) -> tuple[dict[str, Any], CodeAddress | None]:
    """The config without its headers, which are secret; and a `code` evaluator's address, if that is new."""
    if kind != "code" or ("headers" not in config and config.get("url") in (None, url_before)):
        return config, None
    if caller.role != "admin":
        raise Forbidden("Only an admin may set an evaluator's URL or headers.")
    try:
        address = CodeAddress.model_validate({key: config[key] for key in CodeAddress.model_fields if key in config})
    except ValidationError as invalid:
        first = invalid.errors(include_input=False)[0]
        raise Invalid(f"{first['msg'].removeprefix('Value error, ')}.", f"config.{first['loc'][0]}") from None
    return {key: value for key, value in config.items() if key != "headers"}, address


async def _store_address(caller: Caller, evaluator: Evaluator, address: CodeAddress | None) -> None:
    if address is not None:
        await endpoints.set_evaluator_address(caller.db, evaluator, address.url, address.headers)


async def pin_evaluators(caller: Caller, names: Sequence[str]) -> list[dict[str, Any]]:
    """The named evaluators as they now read."""
    pinned = []
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Invalid(f"{name!r} is listed twice.", f"evaluators.{index}")
        evaluator = await caller.find(Evaluator, name, field=f"evaluators.{index}")
        pinned.append({"name": name, "kind": evaluator.kind, "version": evaluator.version, "config": evaluator.config})
    return pinned


async def fingerprints_of(db: Session, experiment: Experiment) -> dict[str, str]:
    """A hash for each evaluator, of its config and of what else its scores depend on, as that is now."""
    models = await registry.models_for(db, experiment)

    def depends_on(evaluator: dict[str, Any]) -> Any:
        if evaluator["kind"] == "reference":
            return (experiment.mapping or {}).get("expected") or "output"
        model = models.get(evaluator["config"].get("model")) if evaluator["kind"] == "ai_judge" else None
        return model and registry.meaning(model)

    return {
        each["name"]: digest([each["kind"], hashed_config(each["kind"], each["config"]), depends_on(each)])
        for each in experiment.evaluators
    }


def differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    """The evaluators that were changed, added or removed."""
    return [name for name in one | other if one.get(name) != other.get(name)]
