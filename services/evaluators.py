"""Stored evaluators. An edit raises the version; experiments keep a copy of the one they started with."""

from collections.abc import Sequence
from typing import Any

from models.shapes.evals import NewEvaluator
from models.tables.evals import Evaluator
from models.tables.registry import Model
from scoring.evaluators import build_evaluator
from scoring.judge import Judge
from scoring.values import json_equal
from services.caller import Caller
from services.errors import Invalid, checking


async def check_config(caller: Caller, kind: str, config: dict[str, Any]) -> None:
    with checking("config"):
        evaluator = build_evaluator(kind, config)
    if isinstance(evaluator, Judge):
        await caller.find(Model, evaluator.model, field="config.model")


async def create_evaluator(caller: Caller, request: NewEvaluator, origin: str | None = None) -> Evaluator:
    await check_config(caller, request.kind, request.config)
    return await caller.create(Evaluator, request.name, kind=request.kind, config=request.config, origin=origin)


async def change_evaluator(caller: Caller, name: str, config: dict[str, Any], kind: str | None = None) -> Evaluator:
    evaluator = await caller.find(Evaluator, name, locked=True)
    kind = kind or evaluator.kind
    await check_config(caller, kind, config)
    if kind != evaluator.kind or not json_equal(config, evaluator.config):
        evaluator.kind, evaluator.config, evaluator.version = kind, config, evaluator.version + 1
    return evaluator


async def pin_evaluators(caller: Caller, names: Sequence[str]) -> list[dict[str, Any]]:
    """The named evaluators as they now read."""
    pinned = []
    for index, name in enumerate(names):
        if name in names[:index]:
            raise Invalid(f"{name!r} is listed twice.", f"evaluators.{index}")
        evaluator = await caller.find(Evaluator, name, field=f"evaluators.{index}")
        pinned.append({"name": name, "kind": evaluator.kind, "version": evaluator.version, "config": evaluator.config})
    return pinned
