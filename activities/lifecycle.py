"""The activities around an experiment's runs."""

from activities import contracts
from activities.contracts import Ending, Pack, Plan
from activities.definition import define
from models.tables.experiments import Experiment
from services.database import Session, patiently
from services.experiments import closing, planning, recording


@define(contracts.PUBLISH)
async def publish(experiment_id: str) -> Plan:
    return await patiently(lambda db: planning.publish_and_plan(db, experiment_id))


@define(contracts.ABANDON)
async def abandon(pack: Pack) -> None:
    async def give_up(db: Session) -> None:
        experiment = await db.get_one(Experiment, pack.experiment_id)
        await recording.give_up(db, experiment, range(pack.first, pack.end), closing.LOST, answered_too=True)

    await patiently(give_up)


@define(contracts.FINISH)
async def finish(ending: Ending) -> None:
    await patiently(lambda db: closing.close(db, ending.experiment_id, ending.status))
