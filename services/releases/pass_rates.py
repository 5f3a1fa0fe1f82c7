"""What a version's experiments say of it: its pass rate, and the gates that it has not passed."""

from dataclasses import dataclass
from typing import Literal

from sqlmodel import col, select

from models.schemas.experiments import ExperimentView
from models.tables.agents import Agent, AgentVersion
from models.tables.datasets import Dataset
from models.tables.evals import Eval, Evaluator
from models.tables.experiments import Experiment, ExperimentProgress
from services.agents import versions
from services.core.caller import Caller
from services.core.database import Session
from services.datasets import items
from services.experiments import views
from services.experiments.baselines import LINE

Flaw = Literal["cut short", "only some items", "outdated"]
# How many of a version's experiments are looked through for one without a flaw.
LOOK_BACK = 50


@dataclass(frozen=True)
class PassRate:
    """With a `flaw`, the version has no pass rate, and the experiment is only its latest attempt at one."""

    experiment: ExperimentView
    flaw: Flaw | None = None


async def of_live(caller: Caller, name: str) -> PassRate | None:
    agent = await caller.find(Agent, name)
    if agent.live is None:
        return None
    return await of_version(caller, agent, await versions.find_version(caller.db, agent, agent.live))


async def of_version(caller: Caller, agent: Agent, version: AgentVersion) -> PassRate | None:
    """The newest whole run of an eval as it now reads. Failing that the newest run, which may be under way."""
    db, fingerprint = caller.db, await versions.current_fingerprint(caller.db, agent, version)
    query = views.own_experiments(caller).where(Experiment.agent_id == agent.id, Experiment.kind == "eval")
    # By fingerprint, so that a candidate has the experiment whose override it was made from.
    query = query.where(
        col(Experiment.branch).is_(None), col(Experiment.fingerprint).in_([fingerprint, version.fingerprint])
    )
    # A retry or a re-score is as old as the outputs that it starts from.
    found = (await db.exec(query.order_by(LINE.desc(), col(Experiment.number).desc()).limit(LOOK_BACK))).all()
    for experiment in found:
        if experiment.progress.status == "completed" and not await _flaw_of(caller, experiment, fingerprint):
            return PassRate(await views.view_of(caller, experiment))
    if not found:
        return None
    flaw = None if found[0].progress.status == "running" else await _flaw_of(caller, found[0], fingerprint)
    return PassRate(await views.view_of(caller, found[0]), flaw)


async def unmet_gates(caller: Caller, agent: Agent, fingerprint: str) -> list[str]:
    """The names of the evals whose gate this content did not pass in its newest run on the whole dataset."""
    query = select(Eval.name, col(ExperimentProgress.gate)).select_from(Experiment).join(ExperimentProgress)
    query = query.join(Eval, col(Eval.id) == Experiment.eval_id).where(
        Eval.is_listed(),
        Experiment.agent_id == agent.id,
        Experiment.fingerprint == fingerprint,
        ExperimentProgress.status == "completed",
        col(Experiment.sample).is_(None),
        col(Experiment.selected_from).is_(None),
    )
    newest = query.distinct(col(Eval.name)).order_by(Eval.name, LINE.desc(), col(Experiment.number).desc())
    return [name for name, gate in await caller.db.exec(newest) if gate and gate["result"] != "passed"]


async def _flaw_of(caller: Caller, ended: Experiment, fingerprint: str) -> Flaw | None:
    if (
        ended.progress.status != "completed"
        or ended.progress.partial
        or not ended.progress.summary
        or ended.progress.summary["faults"]["platform"]
    ):
        return "cut short"
    if ended.fingerprint != fingerprint or not await _matches_its_eval(caller, ended):
        return "outdated"
    return None if await _has_all_items(caller.db, ended) else "only some items"


async def _matches_its_eval(caller: Caller, experiment: Experiment) -> bool:
    """Whether the eval still has the items, the mapping and the evaluators that the experiment had."""
    row = (await caller.db.exec(caller.own(Eval).where(Eval.id == experiment.eval_id))).first()
    if row is None or (row.capability, row.mapping) != (experiment.capability, experiment.mapping):
        return False
    dataset = await caller.db.get_one(Dataset, row.dataset_id)
    if (dataset.id, dataset.revision) != (experiment.dataset_id, experiment.dataset_revision):
        return False
    evaluators = await caller.db.exec(caller.own(Evaluator).where(col(Evaluator.name).in_(row.evaluators)))
    pinned = {each["name"]: each["version"] for each in experiment.evaluators}
    return pinned == {each.first_name: each.version for each in evaluators}


async def _has_all_items(db: Session, experiment: Experiment) -> bool:
    """An eval file runs its own items, whatever else has been added to their dataset."""
    if experiment.snapshot_id is not None and experiment.sample is None:
        return True
    return experiment.items == await items.count_items(db, experiment.dataset_id, experiment.dataset_revision)
