"""What an experiment is compared with by default."""

from sqlmodel import col, select

from models.tables.agents import Agent, AgentVersion
from models.tables.experiments import Experiment
from services.database import Session


async def default_baseline_id(db: Session, experiment: Experiment) -> str | None:
    """The eval's newest experiment that ran to its end on the live version, without overrides."""
    query = (
        select(Experiment.id)
        .join(AgentVersion, col(AgentVersion.id) == Experiment.version_id)
        .join(Agent, col(Agent.id) == AgentVersion.agent_id)
        .where(Experiment.eval_id == experiment.eval_id, Agent.live == AgentVersion.number)
        .where(Experiment.status == "completed", ~col(Experiment.partial), col(Experiment.override).is_(None))
    )
    return (await db.exec(query.order_by(col(Experiment.number).desc()).limit(1))).first()
