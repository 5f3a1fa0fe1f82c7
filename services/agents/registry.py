"""The model registry: our names for models, with their keys and prices."""

from collections.abc import Iterable, Mapping
from typing import Any

from sqlmodel import col, select

from models.schemas.agents import ModelSettings, ModelView, NewModel
from models.tables.agents import Model
from models.tables.evals import Evaluator, EvaluatorVersion, Snapshot
from models.tables.experiments import Experiment
from scoring.evaluators import KINDS, build_evaluator
from scoring.values import digest
from services.agents.credentials import UnsafeAddress, provider_of
from services.core.caller import Caller
from services.core.database import Session, sql
from services.core.errors import Conflict, Invalid, Unavailable
from services.core.secrets import decrypt, encrypt


def view(model: Model) -> ModelView:
    return ModelView(**model.model_dump(), has_credentials=model.encrypted_credentials is not None)


def _columns(request: ModelSettings, kept: dict[str, str]) -> dict[str, Any]:
    if request.api_base:
        try:
            provider_of(request.model)
        except UnsafeAddress as error:
            raise Invalid(str(error), "model") from None
    credentials = _credentials(request, kept)
    return {**request.model_dump(exclude={"name", "api_key", "options"}), "encrypted_credentials": encrypt(credentials)}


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
        return decrypt(model.encrypted_credentials)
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


async def planned_model(caller: Caller, request: NewModel, stored: Model | None) -> Model:
    """An unsaved row: what `create_model` would make or, in place of `stored`, `replace_model`."""
    columns = _columns(request, _kept(stored, request) if stored else {})
    named = stored.model_dump(include={"name", "former_names"}) if stored else {"name": request.name}
    return Model(environment_id=caller.environment_id, **named, **columns)


async def replace_model(caller: Caller, name: str, request: ModelSettings) -> Model:
    """Its secrets stay unless they are given, but never follow it to another provider or address."""
    model = await caller.find(Model, name, locked=True)
    before = meaning(model)
    model.sqlmodel_update(_columns(request, _kept(model, request)))
    if meaning(model) != before:
        # With another model it is another judge, and labels on the old one say nothing of it.
        for judge in await judges_calling(caller, model):
            judge.version += 1
            caller.db.add(EvaluatorVersion.of(judge, caller.name))
    return model


def meaning(model: Model) -> list[str | None]:
    """Which model a name stands for. Its key and prices are no part of that."""
    return [model.model, model.api_base]


async def judges_calling(caller: Caller, model: Model) -> list[Evaluator]:
    """The stored evaluators that call this model, locked."""
    graders = [kind for kind, each in KINDS.items() if each.makes_calls]
    judges = caller.own(Evaluator).where(col(Evaluator.kind).in_(graders)).order_by(col(Evaluator.id))
    found = await caller.db.exec(judges.with_for_update(key_share=True).execution_options(populate_existing=True))
    return [each for each in found if {*model.names} & {*build_evaluator(each.kind, each.config).models().values()}]


def by_name(models: Iterable[Model]) -> dict[str, Model]:
    """Each under all of its names, since versions and judges hold the one that it had when they were made."""
    return {name: model for model in models for name in model.names}


async def models_of(db: Session, environment_id: int, names: Iterable[str] | None = None) -> dict[str, Model]:
    query = select(Model).where(Model.environment_id == environment_id, Model.is_listed()).order_by(col(Model.id))
    if names is not None:
        query = query.where(Model.answers_to(names))
    return by_name(await db.exec(query))


async def chosen_model(caller: Caller, name: str | None) -> Model:
    """The one that a request's field `model` names or, without a name, the only one."""
    registered = await models_of(caller.db, caller.environment_id)
    names = list(dict.fromkeys(model.name for model in registered.values()))
    chosen = name or (names[0] if len(names) == 1 else None)
    if not names:
        raise Invalid(
            "No model is registered. An admin adds one under Models, or with `shipworthy models create`.", "model"
        )
    if chosen not in registered:
        raise Invalid(f"Name a registered model; there are: {', '.join(names)}.", "model")
    return registered[chosen]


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
            models |= by_name([own])
    return models


def meanings(models: Mapping[str, Model]) -> dict[str, str]:
    """By name, a hash of what each stands for now."""
    return {name: digest(meaning(model)) for name, model in models.items()}


def pointed_elsewhere(earlier: Mapping[str, str] | None, models: Mapping[str, Model]) -> set[str]:
    """The names that no longer have their `earlier` meanings."""
    return {name for name, _ in (earlier or {}).items() - meanings(models).items()}


async def require_keys(db: Session, experiment: Experiment) -> None:
    """A closed snapshot can still call those of its models that the registry has too."""
    snapshot = await db.get_one(Snapshot, experiment.snapshot_id) if experiment.snapshot_id else None
    if snapshot is None or not snapshot.closed:
        return
    shared = await models_of(db, experiment.environment_id)
    for own in (Model(**columns) for columns in snapshot.models):
        if own.name not in shared or meaning(shared[own.name]) != meaning(own):
            raise Conflict(f"The eval file's own model {own.name!r} has expired here. Run that file again.")


async def any_model_exists(db: Session) -> bool:
    """In any environment. A branch registers nothing: its models are only in its snapshot."""
    query = "SELECT EXISTS(SELECT FROM models) OR EXISTS(SELECT FROM snapshots WHERE models::text <> '[]')"
    return bool((await sql(db, query)).scalar_one())
