"""Starting, estimating and cancelling a sweep. Each variant is an experiment, and all take the items in one order."""

import secrets
from collections.abc import Awaitable, Callable, Sequence
from math import ceil
from typing import Any

from sqlmodel import col, select

from activities import contracts
from models.schemas.agents import Config, VersionView
from models.schemas.eval_files import NewFileExperiment
from models.schemas.experiments import Estimate, NewExperiment
from models.schemas.sweeps import NewSweep, NewVariant
from models.tables.base import now
from models.tables.experiments import Experiment, Sweep, select_experiments
from scoring.race import Race
from scoring.values import canonical
from services.agents import versions
from services.core import temporal
from services.core.caller import Caller, save
from services.core.database import Session, after_commit, transaction
from services.core.errors import Conflict, Forbidden, Invalid, NotFound
from services.eval_files import snapshots
from services.experiments import estimates, lifecycle, variants
from services.experiments.reports import counted
from services.releases import deployments

# Of a race: how many items each variant may run before the first look at them.
FIRST_ITEMS = 8
Start = Callable[[NewExperiment, dict[str, Any]], Awaitable[Experiment]]


def _variants(request: NewSweep) -> list[NewVariant]:
    found = [*(_of_grid(request, mix) for mix in request.mixes()), *request.variants]
    overrides = [canonical(versions.changes_in(each.override)) for each in found]
    if len(set(overrides)) < len(overrides):
        raise Invalid("Two variants have the same override. List each value once.", "grid")
    return found


def _of_grid(request: NewSweep, mix: dict[str, int]) -> NewVariant:
    override: dict[str, dict[str, Any]] = {}
    words = []
    for name, place in mix.items():
        group, _, key = name.partition(".")
        value = override.setdefault(group, {})[key] = request.grid[name][place]
        labelled = request.labels[name][place] if name in request.labels else None
        words.append(f"{key}={labelled}" if labelled else variants.change_in({}, {group: {key: value}}))
    return NewVariant.model_construct(
        override=Config.model_construct(None, **override), label=", ".join(words)[:200] if request.labels else None
    )


async def start_on_eval(caller: Caller, name: str, request: NewSweep) -> Sweep:
    return await _start(caller, request, lambda options, more: lifecycle.start_eval(caller, name, options, **more))


async def start_on_snapshot(caller: Caller, snapshot_id: int, name: str, request: NewSweep) -> Sweep:
    def start(options: NewExperiment, more: dict[str, Any]) -> Awaitable[Experiment]:
        return snapshots.start_eval(
            caller, snapshot_id, name, NewFileExperiment.model_construct(**dict(options)), **more
        )

    return await _start(caller, request, start)


async def _start(caller: Caller, request: NewSweep, start: Start) -> Sweep:
    wanted = _variants(request)
    race = {"race": vars(Race(len(wanted)))} if request.race else None
    sweep = Sweep(id=f"swp_{secrets.token_hex(6)}", environment_id=caller.environment_id, race=race)
    await save(caller.db, sweep)
    shared = {"seed": secrets.randbits(32) if request.seed is None else request.seed}
    more = {"sweep_id": sweep.id} | ({"goal": request.goal} if request.goal else {})
    started = [await start(request.options().model_copy(update=shared | dict(each)), more) for each in wanted]
    if len({canonical([each.dataset_revision, each.version_id, each.scoring]) for each in started}) > 1:
        raise Conflict("The eval was changed just now. Start the sweep again.")
    for experiment in started:
        experiment.pack_size = lifecycle.largest_pack(experiment, await versions.version_of(caller.db, experiment))
        experiment.progress.allowed = allowed_after(0, started) if request.race else None
    after_commit(caller.db, lambda: try_to_start(sweep.id))
    return sweep


def allowed_after(items: int, racing: Sequence[Experiment]) -> int:
    """How many runs each may have started once all have finished so many items: enough to keep the slots full."""
    repeats, concurrency = racing[0].repeats, racing[0].concurrency
    return (items + max(FIRST_ITEMS, items // 6, ceil(2 * concurrency / len(racing) / repeats))) * repeats


async def try_to_start(sweep_id: str) -> None:
    await temporal.try_to_start(contracts.SWEEP_WORKFLOW, sweep_id, sweep_id)


async def estimate(caller: Caller, name: str, request: NewSweep) -> Estimate:
    """Of all variants running to their end, which a race seldom needs."""
    each = [
        await estimates.estimate(caller, name, request.options().model_copy(update=dict(variant)))
        for variant in _variants(request)
    ]
    totals: dict[str, Any] = {
        part: None if any(getattr(one, part) is None for one in each) else sum(getattr(one, part) for one in each)
        for part in ("runs", "cost", "agent_cost", "judge_cost", "user_cost", "seconds")
    }
    size = f"{len(each)} variants: {'at most ' if request.race else ''}{counted(totals['runs'] or 0, 'run')}"
    return Estimate(**totals, based_on=each[0].based_on, message=f"{size} {estimates.price_text(totals['cost'])}.")


async def experiments_of(db: Session, sweep_id: str) -> Sequence[Experiment]:
    """A variant's number is its place in this list."""
    query = select_experiments().where(Experiment.sweep_id == sweep_id).order_by(col(Experiment.number))
    return (await db.exec(query.execution_options(populate_existing=True))).all()


async def find(caller: Caller, sweep_id: str) -> Sweep:
    query = select(Sweep).filter_by(id=sweep_id, environment_id=caller.environment_id)
    sweep = (await caller.db.exec(query.execution_options(populate_existing=True))).first()
    if sweep is None:
        raise NotFound(f"There is no sweep {sweep_id!r}.")
    return sweep


async def cancel_for(caller: Caller, sweep: Sweep) -> None:
    first = (await experiments_of(caller.db, sweep.id))[0]
    if caller.role == "builder" and (first.token_id, first.account_id) != (caller.token_id, caller.account_id):
        raise Forbidden("A builder may cancel only the sweeps that it started.")
    await caller.db.commit()
    await cancel(sweep.id)


async def cancel(sweep_id: str) -> None:
    """Without a worker's help. All variants are flagged together, so a crash midway leaves none running."""
    async with transaction() as db:
        sweep = await db.get_one(Sweep, sweep_id, with_for_update={"key_share": True})
        if sweep.status != "running":
            return
        sweep.status, sweep.finished_at = "cancelled", now()
        ids = [each.id for each in await experiments_of(db, sweep_id)]
        await lifecycle.stop(db, ids, "cancelled")
    for experiment_id in ids:
        await lifecycle.cancel(experiment_id)


async def make_candidate(caller: Caller, sweep: Sweep) -> VersionView:
    if not sweep.best:
        cause = "is still running" if sweep.status == "running" else "found no best variant"
        raise Conflict(f"{sweep.id} {cause}. You can make a candidate from any one of its experiments.")
    return await deployments.make_candidate(caller, await caller.db.get_one(Experiment, sweep.best[0]))
