"""Finding experiments, waiting for them, and describing them."""

from sqlmodel import and_, col
from sqlmodel.sql.expression import SelectOfScalar

from models.schemas.base import Page, Paging
from models.schemas.evals import Gate
from models.schemas.experiments import ExperimentView, Spent
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval
from models.tables.experiments import Experiment, select_experiments
from runtime.settings import settings
from services.agents import versions
from services.core import workers
from services.core.caller import Caller, read_page
from services.core.database import Session
from services.core.errors import Conflict, NotFound
from services.core.waiting import status_watch
from services.evaluators.evaluators import calling_models
from services.experiments import baselines, limits, redaction, summaries, variants
from services.experiments.run_store import STOP_REASONS
from services.experiments.summaries import summary_of
from services.runs import holds

_RUNNING = status_watch("experiment_progress", "experiment_id")


def judge_needs_model(experiment: Experiment) -> bool:
    return bool(calling_models(experiment.evaluators))


def answers_need_model(experiment: Experiment, version: AgentVersion) -> bool:
    return bool(experiment.user_models) or versions.agent_needs_model(version)


def own_experiments(caller: Caller) -> SelectOfScalar[Experiment]:
    query = select_experiments().where(Experiment.environment_id == caller.environment_id)
    # Which of a branch's tests are held out is stored nowhere, so a builder sees none of them.
    branch_tests = and_(col(Experiment.branch).is_not(None), Experiment.kind == "tests")
    return query if caller.reads_held_out else query.where(~branch_tests)


async def find_experiment(caller: Caller, experiment_id: str, *, will_redact: bool = False) -> Experiment:
    """Pass `will_redact` only if all that is shown of it goes through `redaction`, as in `view_of`."""
    query = own_experiments(caller).where(Experiment.id == experiment_id).execution_options(populate_existing=True)
    experiment = (await caller.db.exec(query)).first()
    if experiment is None:
        raise NotFound(f"There is no experiment {experiment_id!r}.")
    if not will_redact:
        await redaction.refuse_if_held_out(caller, experiment)
    return experiment


async def find_ended(caller: Caller, experiment_id: str, *kinds: str) -> Experiment:
    """An experiment of one of these kinds that is no longer running."""
    experiment = await find_of_kind(caller, experiment_id, *kinds)
    if experiment.progress.status == "running":
        raise Conflict(f"{experiment_id} is still running. Wait for it to end, or cancel it.")
    return experiment


async def find_of_kind(caller: Caller, experiment_id: str, *kinds: str) -> Experiment:
    experiment = await find_experiment(caller, experiment_id)
    if experiment.kind not in kinds:
        raise Conflict(f"This is for an eval's experiments, but {experiment_id} is of kind {experiment.kind!r}.")
    return experiment


async def wait_for(caller: Caller, experiment_id: str, seconds: float) -> Experiment:
    """The experiment once it has ended, or as it stands after `seconds`."""
    experiment = await find_experiment(caller, experiment_id, will_redact=True)
    if experiment.progress.status != "running" or not seconds:
        return experiment
    await _RUNNING.wait(caller.db, experiment_id, seconds)
    return await find_experiment(caller, experiment_id, will_redact=True)


async def view_of(caller: Caller, experiment: Experiment) -> ExperimentView:
    """The experiment as this caller may see it."""
    db = caller.db
    agent = await db.get_one(Agent, experiment.agent_id)
    version = await db.get_one(AgentVersion, experiment.version_id)
    dataset = await db.get_one(Dataset, experiment.dataset_id)
    of_eval = await db.get_one(Eval, experiment.eval_id) if experiment.eval_id else None
    summary = await summary_of(db, experiment)
    if await redaction.held_out_in(caller, experiment):
        summary = await redaction.redact_summary(caller, experiment, summary)
    return ExperimentView(
        **experiment.model_dump(),
        **experiment.progress.model_dump(exclude={"summary", "spent", "gate", "barred"}),
        gate=await gate_of(caller, experiment),
        barred=bool(experiment.progress.barred) and not baselines.unfit(experiment),
        message=await _message(db, experiment, version),
        eval=of_eval.name if of_eval else experiment.eval_name,
        agent=agent.name,
        version=version.number,
        image=version.image,
        dataset=dataset.name if dataset.purpose == "user" else None,
        workflow_url=_workflow_url(experiment.id),
        variant=variants.name_of(version.number, version.config, experiment.override, experiment.label),
        sweep=experiment.sweep_id,
        judged_against=experiment.opponent_id,
        source=experiment.source_id,
        selection=_selection(experiment),
        spent=await spent_by(caller, experiment),
        warnings=summaries.override_warnings(experiment, summary),
        summary=summary,
    )


async def spent_by(caller: Caller, experiment: Experiment) -> Spent:
    if await redaction.held_out_in(caller, experiment):
        return Spent(agent_calls=0, cost=None)
    progress = experiment.progress
    return Spent(agent_calls=progress.calls, cost=None if progress.unpriced else progress.spent)


def _selection(experiment: Experiment) -> str | None:
    if experiment.selected_from is None:
        return None
    if not experiment.skips_unpicked:
        return "This was picked to run apart from a whole run, so it is never a baseline."
    count = f"{experiment.items:,} of the {experiment.selected_from:,} items"
    return f"This ran only {count}. It says nothing about the others, and is never a baseline."


async def gate_of(caller: Caller, experiment: Experiment) -> Gate | None:
    """The gate tells an error from a wrong answer, which is more than a builder may know of a held-out test."""
    if experiment.progress.gate is None or await redaction.held_out_in(caller, experiment):
        return None
    return Gate.model_validate(experiment.progress.gate)


async def stored_eval(caller: Caller, experiment: Experiment) -> str | None:
    """The name of its eval, unless only a branch has that, or its file has dropped it."""
    query = caller.own(Eval).where(Eval.id == (experiment.eval_id or experiment.main_eval_id))
    row = (await caller.db.exec(query)).first()
    return row.name if row else None


async def _message(db: Session, experiment: Experiment, version: AgentVersion) -> str | None:
    if experiment.progress.stop_reason is not None:
        return STOP_REASONS[experiment.progress.stop_reason]
    if experiment.progress.status != "running":
        return "It re-scores an experiment that was cut short." if experiment.progress.partial else None
    present = await workers.roles_present(db)
    if "engine" not in present:
        return "Waiting for a worker: none is running."
    if "model" not in present and (judge_needs_model(experiment) or answers_need_model(experiment, version)):
        return "Waiting for a model worker to start."
    if experiment.kind == "tests" and await holds.any_pending(db, experiment.id):
        return "A live test is waiting for a decision in the Review queue."
    return await limits.waiting_reason(db, experiment)


def _workflow_url(experiment_id: str) -> str | None:
    base = settings().temporal_ui_url.rstrip("/")
    return f"{base}/namespaces/{settings().temporal_namespace}/workflows/{experiment_id}" if base else None


async def list_experiments(
    caller: Caller,
    paging: Paging,
    *,
    of_eval: str | None = None,
    agent: str | None = None,
    kind: str | None = None,
    schedule_id: int | None = None,
    fingerprint: str | None = None,
    branch: str | None = None,
) -> Page[ExperimentView]:
    """Newest first. Fills, trials and those of branches are left out unless they are asked for."""
    query = own_experiments(caller).where(Experiment.branch == branch)
    if of_eval is not None:
        query = query.where(Experiment.eval_id == (await caller.find(Eval, of_eval)).id)
    if agent is not None:
        query = query.where(Experiment.agent_id == (await caller.find(Agent, agent)).id)
    query = query.where(col(Experiment.kind).not_in(("fill", "trial")) if kind is None else Experiment.kind == kind)
    if schedule_id is not None:
        query = query.where(Experiment.schedule_id == schedule_id)
    if fingerprint is not None:
        query = query.where(Experiment.fingerprint == fingerprint)
    rows, cursor = await read_page(caller.db, query, Experiment.number, paging, newest_first=True)
    return Page(items=[await view_of(caller, experiment) for experiment in rows], next=cursor)
