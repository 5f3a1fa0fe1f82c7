"""What a worker needs to know to run an experiment. None of it changes while it runs.

A worker keeps the models that it loaded. One that joins later may find a name pointed at another model, whose results
would be filed with those of the first. It calls no such model, and the runs count as missing.
"""

from dataclasses import dataclass

from models.tables.agents import Agent, AgentVersion, Model
from models.tables.experiments import Experiment
from scoring.evaluators import from_pinned
from scoring.mapping import ItemMapping
from services.agents import registry, versions
from services.agents.prices import Prices
from services.core.database import Session
from services.evaluators import evaluators
from services.experiments import cases


@dataclass(frozen=True)
class Setup:
    experiment: Experiment
    agent: Agent
    version: AgentVersion
    models: dict[str, Model]
    prices: Prices
    mapping: ItemMapping
    # Whether a model of the agent was pointed elsewhere since the start, and which of the others were.
    agent_drifted: bool
    drifted_models: set[str]


async def load_setup(db: Session, experiment_id: str) -> Setup:
    experiment = await db.get_one(Experiment, experiment_id)
    agent = await db.get_one(Agent, experiment.agent_id)
    version = await db.get_one(AgentVersion, experiment.version_id)
    models = await registry.models_for(db, experiment)
    # Read after the models, so that a change in between counts as drift.
    drift = await _agent_drifted(db, experiment, version), await _drifted_models(db, experiment, models)
    return Setup(experiment, agent, version, models, Prices(models.values()), ItemMapping(experiment.mapping), *drift)


async def _agent_drifted(db: Session, experiment: Experiment, version: AgentVersion) -> bool:
    """The registry cannot change what an agent with code answers, but it is part of what its tests vouch for."""
    if not versions.agent_needs_model(version) and experiment.kind != cases.KIND:
        return False
    return experiment.fingerprint != await versions.fingerprint_for(db, experiment, version)


async def _drifted_models(db: Session, experiment: Experiment, models: dict[str, Model]) -> set[str]:
    """An evaluator's models are in its fingerprint. The experiment lists those of tests' judges and of users."""
    changed = evaluators.differing(experiment.scoring, await evaluators.fingerprints_of(db, experiment))
    drifted = registry.pointed_elsewhere(experiment.user_models, models)
    for pinned in experiment.evaluators:
        drifted.update(registry.pointed_elsewhere(pinned.get("models", {}), models))
        drifted.update(from_pinned(pinned).models().values() if pinned["name"] in changed else ())
    return drifted
