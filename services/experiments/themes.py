"""Having a model sort an experiment's failures into named themes: the price, the start, each step, and the end.

The model reads a batch at a time, with the themes so far. Each batch is committed, so a crash repeats at most one call.
"""

from dataclasses import dataclass
from math import ceil
from typing import Any

from sqlmodel import col, select

from activities import contracts
from models import jsontext
from models.enums import ExperimentStatus
from models.schemas.failures import FailureGroup, Themes, ThemesEstimate, ThemesWanted
from models.tables.agents import Model
from models.tables.experiments import Experiment, ThemeAnalysis
from scoring import themes
from scoring.errors import CallFailed
from services.agents import registry
from services.agents.prices import Prices
from services.core import temporal
from services.core.caller import Caller, save
from services.core.database import Session, after_commit, int_array, lock, sql
from services.core.errors import Conflict, Invalid, NotFound
from services.core.secrets import redactor
from services.core.waiting import status_watch
from services.experiments import experiment_items, failures
from services.experiments.estimates import price_text
from services.experiments.reports import counted
from services.runs import scores

MOST_RUNS, BATCH = 1000, 25
# For the estimate: what a call adds for the themes so far and the reply's format, and what it gets back.
CHARACTERS_PER_TOKEN, ADDED_TOKENS, REPLY_TOKENS = 3.5, 400, 400


async def _failures(db: Session, experiment: Experiment) -> list[int]:
    """The runs that say something about the agent. Their order was drawn at random, so the first are a fair sample."""
    causes = await failures.causes_in(db, experiment)
    seqs = [seq for seq, own in causes.items() if failures.was_run(own) and any(c.kind != "unscored" for c in own)]
    if not seqs:
        raise Conflict(f"No run of {experiment.id} failed, so there is nothing to sort into themes.")
    return sorted(seqs)


async def _described(db: Session, experiment: Experiment, seqs: list[int]) -> list[dict[str, Any]]:
    """What the model is shown of these runs. Fields that are named as passwords or keys are hidden."""
    query = "SELECT seq, output, error FROM runs WHERE experiment_id = :id AND seq = ANY(CAST(:seqs AS int[]))"
    rows = {row.seq: row for row in await sql(db, query, id=experiment.id, seqs=int_array(seqs))}
    items, redact = await experiment_items.items_for(db, experiment, seqs), redactor(experiment.environment_id)
    given = await scores.of_runs(db, (contracts.run_id(experiment.id, seq) for seq in seqs))

    def describe(seq: int) -> dict[str, Any]:
        own = [each.score for each in given[contracts.run_id(experiment.id, seq)]]
        short = [score for score in own if score.passed is False] or [score for score in own if score.value is not None]
        return {
            "input": items[seq].input,
            "expected": items[seq].expected,
            "output": jsontext.stored(rows[seq].output),
            "error": jsontext.stored(rows[seq].error),
            "problems": "\n".join(f"{score.name}: {score.reason or score.value}" for score in short) or None,
        }

    return [redact(describe(seq)) for seq in seqs]


async def estimate(caller: Caller, experiment: Experiment, request: ThemesWanted) -> ThemesEstimate:
    model, seqs = (
        await registry.chosen_model(caller, request.model),
        (await _failures(caller.db, experiment))[:MOST_RUNS],
    )
    # Runs are in a random order, so the first batches stand for all.
    sample = await _described(caller.db, experiment, seqs[: 4 * BATCH])
    empty, full = (len(str(themes.messages_for(themes.material_for(shown, [])))) for shown in ([], sample))
    calls = ceil(len(seqs) / BATCH)
    sent = (empty + (full - empty) / len(sample) * len(seqs) / calls) / CHARACTERS_PER_TOKEN + ADDED_TOKENS
    each = Prices([model]).cost([{"model": model.name, "input_tokens": ceil(sent), "output_tokens": REPLY_TOKENS}])
    cost = None if each is None else each * calls
    message = (
        f"{model.name} would read {counted(len(seqs), 'failure')} in {counted(calls, 'call')}, {price_text(cost)}."
    )
    return ThemesEstimate(model=model.name, runs=len(seqs), calls=calls, cost=cost, message=message)


async def latest(db: Session, experiment: Experiment) -> ThemeAnalysis | None:
    query = select(ThemeAnalysis).filter_by(experiment_id=experiment.id).order_by(col(ThemeAnalysis.id).desc())
    return (await db.exec(query.limit(1).execution_options(populate_existing=True))).first()


async def start(caller: Caller, experiment: Experiment, request: ThemesWanted) -> ThemeAnalysis:
    """While one is under way for the experiment, that one is the answer."""
    db, model = caller.db, await registry.chosen_model(caller, request.model)
    await lock(db, f"themes {experiment.id}")
    if (earlier := await latest(db, experiment)) and earlier.status == "running":
        if (earlier.model, earlier.max_cost) != (model.name, request.max_cost):
            raise Conflict(f"{earlier.model} is already at work on {experiment.id}. Wait for it, or cancel it.")
        return earlier
    if request.max_cost is not None and (await estimate(caller, experiment, request)).cost is None:
        raise Invalid(f"The model {model.name} has no price, so a limit could not be kept.", "max_cost")
    seqs = await _failures(db, experiment)
    asked: dict[str, Any] = {"model": model.name, "max_cost": request.max_cost, "started_by": caller.name}
    row = await save(db, ThemeAnalysis(experiment_id=experiment.id, failures=len(seqs), runs=seqs[:MOST_RUNS], **asked))
    after_commit(db, lambda: try_to_start(row.id))
    return row


def workflow_id(analysis_id: int) -> str:
    return f"themes-{analysis_id}"


async def try_to_start(analysis_id: int) -> None:
    await temporal.try_to_start(contracts.THEMES_WORKFLOW, analysis_id, workflow_id(analysis_id), again=True)


_RUNNING = status_watch("theme_analyses")


async def wait_for(db: Session, experiment: Experiment, seconds: float = 0) -> ThemeAnalysis:
    if seconds and (found := await latest(db, experiment)) and found.status == "running":
        await _RUNNING.wait(db, found.id, seconds)
    if (found := await latest(db, experiment)) is None:
        raise NotFound(f"Nobody has asked for the themes of {experiment.id}.")
    return found


async def end(db: Session, analysis_id: int, status: ExperimentStatus, message: str | None) -> None:
    """The first ending stands. The themes that were found so far stay."""
    analysis = await db.get(ThemeAnalysis, analysis_id, with_for_update=True, populate_existing=True)
    if analysis is not None and analysis.status == "running":
        analysis.status, analysis.message = status, message


async def cancel(db: Session, experiment: Experiment) -> ThemeAnalysis:
    analysis = await wait_for(db, experiment)
    await end(db, analysis.id, "cancelled", "It was cancelled.")
    return analysis


def view(experiment: Experiment, analysis: ThemeAnalysis) -> Themes:
    found = [
        FailureGroup(
            id=failures.theme_id(analysis, index),
            kind="theme",
            name=theme["name"],
            title=theme["name"],
            message=theme["description"] or None,
            **failures.counts_of(experiment, theme["runs"]),
        )
        for index, theme in enumerate(analysis.themes)
    ]
    return Themes(
        **analysis.model_dump(exclude={"runs", "themes"}),
        runs=len(analysis.runs),
        themes=sorted(found, key=lambda theme: -theme.runs),
        without_theme=analysis.finished - sum(theme.runs for theme in found),
    )


@dataclass(frozen=True)
class Batch:
    model: Model
    # Its place in the analysis's runs.
    first: int
    seqs: list[int]
    material: dict[str, Any]


async def next_batch(db: Session, analysis_id: int) -> Batch | None:
    """None once the analysis is over."""
    analysis = await db.get(ThemeAnalysis, analysis_id)
    if analysis is None or analysis.status != "running":
        return None
    experiment = await db.get_one(Experiment, analysis.experiment_id)
    model = (await registry.models_of(db, experiment.environment_id)).get(analysis.model)
    if model is None:
        await end(db, analysis_id, "failed", f"The model {analysis.model} is no longer registered.")
        return None
    seqs = analysis.runs[analysis.finished : analysis.finished + BATCH]
    material = themes.material_for(await _described(db, experiment, seqs), analysis.themes)
    return Batch(model, analysis.finished, seqs, material)


async def record(
    db: Session, analysis_id: int, batch: Batch, reply: str | None, usage: dict[str, Any] | None, failure: str | None
) -> None:
    """Store what came of one call. One that was paid for counts even if the analysis has ended meanwhile."""
    analysis = await db.get(ThemeAnalysis, analysis_id, with_for_update=True)
    if analysis is None or analysis.finished != batch.first:
        return
    if usage is not None:
        cost = Prices([batch.model]).cost([usage])
        analysis.cost = None if cost is None or analysis.cost is None else analysis.cost + cost
    if failure is None and analysis.status == "running":
        failure = _take(analysis, batch, reply)
    await db.flush()
    if failure is not None:
        await end(db, analysis_id, "failed", failure)
    elif analysis.finished == len(analysis.runs):
        await end(db, analysis_id, "completed", None)
    elif analysis.max_cost is not None and (analysis.cost is None or analysis.cost >= analysis.max_cost):
        await end(db, analysis_id, "cancelled", "It reached its cost limit, or a cost is unknown.")


def _take(analysis: ThemeAnalysis, batch: Batch, reply: str | None) -> str | None:
    """One unreadable reply only leaves its runs without a theme. If it is the first, the model is unfit for this."""
    try:
        analysis.themes = themes.with_reply(analysis.themes, batch.seqs, reply, batch.material)
    except CallFailed:
        if not analysis.themes:
            return f"The reply of {analysis.model} named no theme that we could read. Try again, or name another model."
    analysis.finished += len(batch.seqs)
    return None
