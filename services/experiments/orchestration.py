"""What we ask of Temporal about an experiment. Results never come from there."""

from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes

from activities import contracts
from models.tables.experiments import Experiment
from services import temporal


def _search_attributes(experiment: Experiment) -> TypedSearchAttributes:
    # Ids, because a name is a user's text and the embedded Temporal has no sign-in.
    ids = {"Environment": experiment.environment_id, "Agent": experiment.agent_id, "Eval": experiment.eval_id}
    return TypedSearchAttributes(
        [
            SearchAttributePair(SearchAttributeKey.for_keyword(f"Shipworthy{kind}"), str(value))
            for kind, value in ids.items()
            if value is not None
        ]
    )


async def try_to_start(experiment: Experiment) -> None:
    start = contracts.ExperimentInput(experiment.id)
    await temporal.try_to_start(contracts.EXPERIMENT_WORKFLOW, start, experiment.id, _search_attributes(experiment))


async def try_to_signal_cancel(experiment_id: str) -> None:
    """The database's flag is what stops the work; without this signal the workflow only ends a little later."""
    await temporal.try_to_signal(experiment_id, contracts.CANCEL_SIGNAL)
