"""The model registry: our names for models, with their keys and prices."""

from collections.abc import Iterable
from typing import Any

from sqlmodel import col, select

from models.shapes.registry import ModelSettings, ModelView, NewModel
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from models.tables.registry import Model
from models.tables.snapshots import Snapshot
from services.caller import Caller
from services.database import Session
from services.errors import Conflict, Invalid, Unavailable
from services.model_addresses import UnsafeAddress, provider_of
from services.secrets import seal, unseal


def view(model: Model) -> ModelView:
    return ModelView(**model.model_dump(), has_credentials=model.sealed_credentials is not None)


def _columns(request: ModelSettings, kept: dict[str, str]) -> dict[str, Any]:
    if request.api_base:
        try:
            provider_of(request.model)
        except UnsafeAddress as refusal:
            raise Invalid(str(refusal), "model") from None
    credentials = _credentials(request, kept)
    return {**request.model_dump(exclude={"name", "api_key", "options"}), "sealed_credentials": seal(credentials)}


def _credentials(request: ModelSettings, kept: dict[str, str]) -> dict[str, str]:
    """The key and the options are each taken from `kept` if the request leaves them out."""
    given = request.model_fields_set
    key = request.api_key if "api_key" in given else kept.get("api_key")
    options = request.options.items() if "options" in given else kept.items()
    return {name: value for name, value in options if name != "api_key"} | ({"api_key": key} if key else {})


def _kept(model: Model, request: ModelSettings) -> dict[str, str]:
    if _destination(model) != _destination(request):
        return {}
    try:
        return unseal(model.sealed_credentials)
    except Unavailable:
        # Giving new secrets is how a model is mended after the installation's secret key was lost.
        if request.model_fields_set.isdisjoint({"api_key", "options"}):
            raise
        return {}


def _destination(model: Model | ModelSettings) -> tuple[str, str | None]:
    """What decides where a key is sent. Some providers take a URL as the model's name."""
    return model.model if "://" in model.model else model.model.partition("/")[0], model.api_base


async def create_model(caller: Caller, request: NewModel) -> Model:
    return await caller.create(Model, request.name, **_columns(request, {}))


async def replace_model(caller: Caller, name: str, request: ModelSettings) -> Model:
    """Its secrets stay unless they are given, but never follow it to another provider or address."""
    model = await caller.find(Model, name, locked=True)
    before = meaning(model)
    model.sqlmodel_update(_columns(request, _kept(model, request)))
    if meaning(model) != before:
        await _renumber_judges(caller, name)
    return model


def meaning(model: Model) -> list[str | None]:
    """Which model a name stands for. Its key and prices are no part of that."""
    return [model.model, model.api_base]


async def _renumber_judges(caller: Caller, model: str) -> None:
    """With another model it is another judge, and the marks on the old one say nothing of it."""
    judges = caller.own(Evaluator).where(Evaluator.kind == "ai_judge").order_by(col(Evaluator.id))
    for judge in await caller.db.exec(judges.with_for_update(key_share=True).execution_options(populate_existing=True)):
        if judge.config["model"] == model:
            judge.version += 1


async def models_of(db: Session, environment_id: int, names: Iterable[str] | None = None) -> dict[str, Model]:
    query = select(Model).where(Model.environment_id == environment_id).order_by(col(Model.id))
    if names is not None:
        query = query.where(col(Model.name).in_(list(names)))
    return {model.name: model for model in await db.exec(query)}


async def models_for(db: Session, experiment: Experiment) -> dict[str, Model]:
    """The registry, with the models of the experiment's eval file as that file had them."""
    models = await models_of(db, experiment.environment_id)
    if experiment.snapshot_id is None:
        return models
    snapshot = await db.get_one(Snapshot, experiment.snapshot_id)
    for own in (Model(**columns) for columns in snapshot.models):
        shared = models.get(own.name)
        # While the registry still means the same model, its key is the newer one.
        if (snapshot.branch and not snapshot.closed) or shared is None or meaning(shared) != meaning(own):
            models[own.name] = own
    return models


async def require_keys(db: Session, experiment: Experiment) -> None:
    """A closed snapshot can still call those of its models that the registry has too."""
    snapshot = await db.get_one(Snapshot, experiment.snapshot_id) if experiment.snapshot_id else None
    if snapshot is None or not snapshot.closed:
        return
    shared = await models_of(db, experiment.environment_id)
    for own in (Model(**columns) for columns in snapshot.models):
        if own.name not in shared or meaning(shared[own.name]) != meaning(own):
            raise Conflict(f"The eval file's own model {own.name!r} has expired here. Run that file again.")
