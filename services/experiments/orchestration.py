"""What we ask of Temporal about an experiment. Results never come from there."""

import logging
from contextlib import suppress

from temporalio.client import WorkflowExecutionStatus
from temporalio.common import SearchAttributeKey, SearchAttributePair, TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from activities import contracts
from models.tables.experiments import Experiment
from services import temporal

log = logging.getLogger(__name__)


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
    """If Temporal is away, a worker starts the experiment when it is back."""
    try:
        await (await temporal.client()).start_workflow(
            contracts.EXPERIMENT_WORKFLOW,
            contracts.ExperimentInput(experiment.id),
            id=experiment.id,
            task_queue=contracts.ENGINE_QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
            search_attributes=_search_attributes(experiment),
            rpc_timeout=temporal.RPC_TIMEOUT,
        )
    except WorkflowAlreadyStartedError:
        pass
    except (RPCError, RuntimeError) as problem:
        log.warning("Temporal did not take %s yet: %s", experiment.id, problem)


async def try_to_signal_cancel(experiment_id: str) -> None:
    """The database's flag is what stops the work; without this signal the workflow only ends a little later."""
    with suppress(RPCError, RuntimeError):
        handle = (await temporal.client()).get_workflow_handle(experiment_id)
        await handle.signal(contracts.CANCEL_SIGNAL, rpc_timeout=temporal.RPC_TIMEOUT)


async def workflow_status(experiment_id: str) -> WorkflowExecutionStatus | None:
    """None if Temporal has never heard of it."""
    handle = (await temporal.client()).get_workflow_handle(experiment_id)
    try:
        return (await handle.describe(rpc_timeout=temporal.RPC_TIMEOUT)).status
    except RPCError as problem:
        if problem.status == RPCStatusCode.NOT_FOUND:
            return None
        raise
