"""The model registry."""

from api.auth import Admin, Reader
from api.exact import make_router
from api.params import Paged
from api.preconditions import edits
from models.shapes.base import Page
from models.shapes.registry import ModelSettings, ModelView, NewModel
from models.tables.registry import Model
from services import registry
from services.caller import page_of

router = make_router("Models", "/models")


@router.post("", status_code=201)
async def create_model(caller: Admin, body: NewModel) -> ModelView:
    return registry.view(await registry.create_model(caller, body))


@router.get("")
async def list_models(caller: Reader, paging: Paged) -> Page[ModelView]:
    return await page_of(caller, Model, paging, registry.view)


@router.get("/{model:path}")
async def get_model(caller: Reader, model: str) -> ModelView:
    return registry.view(await caller.find(Model, model))


@router.put("/{model:path}")
@edits(get_model, locks=Model)
async def replace_model(caller: Admin, model: str, body: ModelSettings) -> ModelView:
    """Replaces every setting. `api_key` and `options` stay if left out, unless the provider or `api_base` changes."""
    return registry.view(await registry.replace_model(caller, model, body))
