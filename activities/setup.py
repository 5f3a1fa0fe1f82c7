"""What a worker needs to know to run an experiment. None of it changes while it runs."""

from dataclasses import dataclass

from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from models.tables.registry import Model
from scoring.mapping import ItemMapping
from services import registry, versions
from services.database import Session
from services.prices import Prices


@dataclass(frozen=True)
class Setup:
    experiment: Experiment
    agent: Agent
    version: AgentVersion
    models: dict[str, Model]
    prices: Prices
    mapping: ItemMapping
    # A model was pointed elsewhere since the start, so results would be filed under the wrong fingerprint.
    drifted: bool


async def load_setup(db: Session, experiment_id: str) -> Setup:
    experiment = await db.get_one(Experiment, experiment_id)
    agent = await db.get_one(Agent, experiment.agent_id)
    version = await db.get_one(AgentVersion, experiment.version_id)
    models = await registry.models_for(db, experiment)
    drifted = experiment.fingerprint != await versions.fingerprint_for(db, experiment, version)
    return Setup(experiment, agent, version, models, Prices(models.values()), ItemMapping(experiment.mapping), drifted)
