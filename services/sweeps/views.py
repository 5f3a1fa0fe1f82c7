"""A sweep's ranking, and its result in words."""

from sqlmodel import col, select

from models.schemas.base import Page, Paging
from models.schemas.sweeps import SweepView, VariantView
from models.tables.evals import Eval
from models.tables.experiments import Experiment, Sweep
from scoring.race import Race
from scoring.statistics import interval_text, percent
from services.agents import versions
from services.core.caller import Caller, read_page
from services.core.waiting import status_watch
from services.experiments import goals, limits, variants, views
from services.experiments.reports import counted
from services.experiments.run_store import STOP_REASONS
from services.sweeps import referee, sweeps
from services.sweeps.referee import Standing

_RUNNING = status_watch("sweeps")


async def wait_for(caller: Caller, sweep_id: str, seconds: float) -> Sweep:
    """The sweep once it has ended, or as it stands after `seconds`."""
    if seconds and (await sweeps.find(caller, sweep_id)).status == "running":
        await _RUNNING.wait(caller.db, sweep_id, seconds)
    return await sweeps.find(caller, sweep_id)


async def list_sweeps(caller: Caller, paging: Paging, of_eval: str | None = None) -> Page[SweepView]:
    query = select(Sweep).where(Sweep.environment_id == caller.environment_id)
    if of_eval is not None:
        own = select(Experiment.sweep_id).where(Experiment.eval_id == (await caller.find(Eval, of_eval)).id)
        query = query.where(col(Sweep.id).in_(own))
    rows, cursor = await read_page(caller.db, query, Sweep.number, paging, newest_first=True)
    return Page(items=[await view_of(caller, sweep) for sweep in rows], next=cursor)


async def view_of(caller: Caller, sweep: Sweep) -> SweepView:
    standings = await referee.standings_of(caller.db, sweep.id)
    experiments = [each.experiment for each in standings]
    first = await views.view_of(caller, experiments[0])
    goal = next((each.summary.goal for each in standings if each.value is not None), standings[0].summary.goal)
    ranked = _ranked(sweep, standings, (await versions.version_of(caller.db, experiments[0])).config)
    spent = [each.progress.spent for each in experiments if not each.progress.unpriced]
    view = SweepView(
        **sweep.model_dump(include={"id", "status", "created_at", "finished_at"}),
        **first.model_dump(include={"eval", "agent", "version", "branch", "max_cost", "started_by"}),
        message="",
        goal=goal.name if goal else goals.ITEMS_PASSED,
        lower_is_better=bool(goal and goal.lower_is_better),
        race=sweep.race is not None,
        best=[each.override for each in ranked if each.best],
        variants=ranked,
        items=first.summary.items,
        runs=sum(each.runs for each in experiments),
        agent_calls=sum(each.progress.calls for each in experiments),
        cost=sum(spent) if len(spent) == len(experiments) else None,
    )
    stopped = next(
        (each.progress.stop_reason for each in experiments if each.progress.stop_reason in limits.OUT_OF_MONEY), None
    )
    waiting = first.message if first.status == "running" and first.stop_reason is None else None
    view.message = " ".join(filter(None, [_finding(view), stopped and STOP_REASONS[stopped], waiting]))
    return view


def _ranked(sweep: Sweep, standings: list[Standing], config: dict[str, object]) -> list[VariantView]:
    """The best first. Of the others, one that stayed in the race for longer comes before one that left it."""
    dropped = Race.from_json(sweep.race["race"]).dropped if sweep.race else []
    beaten = {loser: (winner, items) for loser, winner, items in dropped}
    names = [
        each.experiment.label or variants.change_in(config, each.experiment.override) or "as it is"
        for each in standings
    ]
    best = {experiment_id: place for place, experiment_id in enumerate(sweep.best or ())}

    def order(at: int) -> tuple[float, ...]:
        each, lasted = standings[at], beaten[at][1] if at in beaten else standings[at].experiment.items + 1
        return best.get(each.experiment.id, len(best)), each.value is None, -lasted, -each.merit

    ranked = []
    for rank, at in enumerate(sorted(range(len(standings)), key=order), 1):
        view = _variant(standings[at], names[at])
        view.best, view.beaten_by = view.experiment in best, names[beaten[at][0]] if at in beaten else None
        view.rank = rank if sweep.status == "completed" else None
        view.standing = _standing(view, len(best))
        ranked.append(view)
    return ranked


def _standing(view: VariantView, best: int) -> str:
    if view.best:
        return "best" if best == 1 else "among the best"
    if view.beaten_by:
        return f"beaten by {view.beaten_by}"
    if view.rank is None or view.status != "completed":
        return view.status
    return "no result" if not view.text else "worse, or too many errors" if view.missing else "worse"


def _variant(standing: Standing, name: str) -> VariantView:
    experiment, summary = standing.experiment, standing.summary
    interval = summary.goal.interval if summary.goal else summary.run_pass_interval
    word = summary.goal.word if summary.goal else percent
    return VariantView(
        experiment=experiment.id,
        name=name,
        override=experiment.override or {},
        rank=None,
        best=False,
        beaten_by=None,
        standing="",
        status=experiment.progress.status,
        items=standing.items,
        missing=summary.faults["agent"] + summary.faults["judge"] + summary.spoiled,
        value=standing.value,
        interval=interval,
        text="" if standing.value is None else word(standing.value),
        interval_text="" if standing.value is None else interval_text(interval, word),
        cost_per_item=summary.cost_per_item,
        p95_duration=summary.p95_duration,
    )


def _finding(view: SweepView) -> str:
    calls = f"{view.agent_calls:,} of {counted(view.runs, 'agent call')}"
    best = [each.name for each in view.variants if each.best]
    if view.status == "running":
        left = sum(each.beaten_by is None for each in view.variants)
        return f"{left} of {len(view.variants)} variants are still in, after {calls}."
    if view.status != "completed":
        return f"It was cancelled after {calls}."
    if not best:
        return f"No variant has a value for {view.goal}, after {calls}."
    if len(best) == 1:
        return f"{best[0]} is the best on {view.goal}. It took {calls}."
    return f"{best[0]} leads on {view.goal}, but cannot be told apart from {'; '.join(best[1:])}. It took {calls}."
