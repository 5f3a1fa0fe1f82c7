"""This process's Temporal client, and starting, signalling and looking up workflows with it."""

import logging
from contextlib import suppress
from datetime import timedelta

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecutionStatus
from temporalio.common import TypedSearchAttributes, WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode

from activities.contracts import ENGINE_QUEUE
from runtime import temporal

# A request must not hang on Temporal; a worker catches up on whatever it did not hear.
RPC_TIMEOUT = timedelta(seconds=3)

log = logging.getLogger(__name__)
_client: Client | None = None


async def client() -> Client:
    """It connects at the first call made through it."""
    global _client
    if _client is None:
        _client = await temporal.connect(lazy=True)
    return _client


async def try_to_start(
    workflow: str,
    argument: object,
    workflow_id: str,
    search_attributes: TypedSearchAttributes | None = None,
    *,
    again: bool = False,
) -> None:
    """At most once or, with `again`, once at a time. Temporal may be away, so something must also catch up."""
    try:
        await (await client()).start_workflow(
            workflow,
            argument,
            id=workflow_id,
            task_queue=ENGINE_QUEUE,
            id_reuse_policy=WorkflowIDReusePolicy.ALLOW_DUPLICATE if again else WorkflowIDReusePolicy.REJECT_DUPLICATE,
            search_attributes=search_attributes,
            rpc_timeout=RPC_TIMEOUT,
        )
    except WorkflowAlreadyStartedError:
        pass
    except (RPCError, RuntimeError) as problem:
        log.warning("Temporal did not take %s yet: %s", workflow_id, problem)


async def try_to_signal(workflow_id: str, signal: str) -> None:
    """For a signal that only hastens what the database already says."""
    with suppress(RPCError, RuntimeError):
        await (await client()).get_workflow_handle(workflow_id).signal(signal, rpc_timeout=RPC_TIMEOUT)


async def workflow_status(workflow_id: str) -> WorkflowExecutionStatus | None:
    """None if Temporal has never heard of it."""
    try:
        return (await (await client()).get_workflow_handle(workflow_id).describe(rpc_timeout=RPC_TIMEOUT)).status
    except RPCError as problem:
        if problem.status == RPCStatusCode.NOT_FOUND:
            return None
        raise


async def has_backlog(queue: str) -> bool:
    """Whether activities are waiting on this queue for a worker. False while Temporal is away."""
    connected, activities = await client(), TaskQueueType.TASK_QUEUE_TYPE_ACTIVITY
    request = DescribeTaskQueueRequest(
        namespace=connected.namespace, task_queue=TaskQueue(name=queue), task_queue_type=activities, report_stats=True
    )
    with suppress(RPCError, RuntimeError):
        described = await connected.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        # A Temporal that is too old to count cannot say that none are.
        return not described.HasField("stats") or described.stats.approximate_backlog_count > 0
    return False
