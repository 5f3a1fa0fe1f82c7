"""Sweeps."""

from typing import Annotated

from fastapi import Query

from api.auth import Admin, Member, Reader, Runner
from api.routes import Paged, PathId, make_router
from models.schemas.agents import VersionView
from models.schemas.base import Page
from models.schemas.experiments import Estimate
from models.schemas.sweeps import NewSweep, SweepView
from services.sweeps import sweeps, views

router = make_router("Sweeps")


@router.post("/evals/{name}/sweeps", status_code=201)
async def start_sweep(caller: Runner, name: str, body: NewSweep) -> SweepView:
    """Starts an experiment for each variant. They share `concurrency` and `max_cost`."""
    return await views.view_of(caller, await sweeps.start_on_eval(caller, name, body))


@router.post("/snapshots/{snapshot}/evals/{name}/sweeps", status_code=201)
async def start_sweep_of_file(caller: Member, snapshot: PathId, name: str, body: NewSweep) -> SweepView:
    """The same, on an eval of a file as it was applied."""
    return await views.view_of(caller, await sweeps.start_on_snapshot(caller, snapshot, name, body))


@router.post("/evals/{name}/sweeps/estimate")
async def estimate_sweep(caller: Runner, name: str, body: NewSweep) -> Estimate:
    """What it would cost if every variant ran to its end. Starts nothing."""
    return await sweeps.estimate(caller, name, body)


@router.get("/sweeps")
async def list_sweeps(
    caller: Reader, paging: Paged, of_eval: Annotated[str | None, Query(alias="eval")] = None
) -> Page[SweepView]:
    return await views.list_sweeps(caller, paging, of_eval)


@router.get("/sweeps/{sweep}")
async def get_sweep(caller: Reader, sweep: str, wait: Annotated[float, Query(ge=0, le=3600)] = 0) -> SweepView:
    """With `wait`, answers as soon as the sweep ends, or after that many seconds."""
    return await views.view_of(caller, await views.wait_for(caller, sweep, wait))


@router.post("/sweeps/{sweep}/cancel")
async def cancel_sweep(caller: Runner, sweep: str) -> SweepView:
    """Cancels all of its experiments. A sweep that has ended stays as it is."""
    await sweeps.cancel_for(caller, await sweeps.find(caller, sweep))
    return await views.view_of(caller, await sweeps.find(caller, sweep))


@router.post("/sweeps/{sweep}/candidate", status_code=201)
async def make_candidate_of_sweep(caller: Admin, sweep: str) -> VersionView:
    """Saves the best variant as a version. Nothing goes live."""
    return await sweeps.make_candidate(caller, await sweeps.find(caller, sweep))
