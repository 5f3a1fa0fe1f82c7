"""An experiment's failures in groups, and the themes that a model finds in them."""

from typing import Annotated

from fastapi import Query

from api.auth import Member, Reader
from api.routes import make_router
from models.schemas.failures import Failures, Themes, ThemesEstimate, ThemesWanted
from services.experiments import failures, themes, views

router = make_router("Failures", "/experiments/{experiment}")


@router.get("/failures")
async def get_failures(caller: Reader, experiment: str) -> Failures:
    """By error, by failed score and the shape of its reason, and by metadata. No model is called."""
    return await failures.failures_of(caller.db, await views.find_of_kind(caller, experiment, "eval"))


@router.post("/themes/estimate")
async def estimate_themes(caller: Member, experiment: str, body: ThemesWanted | None = None) -> ThemesEstimate:
    """What it would cost to have a model sort the failures into themes. Starts nothing."""
    return await themes.estimate(caller, await views.find_ended(caller, experiment, "eval"), body or ThemesWanted())


@router.post("/themes", status_code=201)
async def find_themes(caller: Member, experiment: str, body: ThemesWanted | None = None) -> Themes:
    """Has a registered model sort the failures into named themes."""
    found = await views.find_ended(caller, experiment, "eval")
    return themes.view(found, await themes.start(caller, found, body or ThemesWanted()))


@router.get("/themes")
async def get_themes(caller: Reader, experiment: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0) -> Themes:
    """The latest that were asked for, as far as they are; 404 if none were. `wait` waits for their end."""
    found = await views.find_of_kind(caller, experiment, "eval")
    return themes.view(found, await themes.wait_for(caller.db, found, wait))


@router.post("/themes/cancel")
async def cancel_themes(caller: Member, experiment: str) -> Themes:
    """No more calls are made. The themes that were found so far stay."""
    found = await views.find_of_kind(caller, experiment, "eval")
    return themes.view(found, await themes.cancel(caller.db, found))
