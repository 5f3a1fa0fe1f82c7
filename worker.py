"""The Temporal worker. `python worker.py` runs one engine worker, and model workers once a model is registered."""

import asyncio
import gc
import importlib
import secrets
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any

import uvloop
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities import lifecycle
from activities.call_agent import call_agent
from activities.contracts import ENGINE_QUEUE, MODEL_QUEUE
from activities.evaluate import judge
from activities.exclusion import ExclusiveActivities
from activities.generations import write_cases
from activities.maintenance import purge
from activities.monitors import score_runs
from activities.rollouts import watch_rollout
from activities.runtime import start_no_more_calls
from activities.themes import find_themes
from activities.webhooks import send_webhooks
from runtime import home, logs, temporal
from runtime.notices import Notice
from runtime.settings import settings
from services.agents import registry
from services.alerts.checks import check_alerts
from services.core import workers
from services.core.database import migrate, transaction, with_db_retry
from services.core.errors import isolated
from services.core.temporal import has_backlog
from services.maintenance import reconciler
from services.monitors.queue import wake_monitors
from services.production.search import index_runs
from services.production.traces import settle_traces
from workflows.experiment import ExperimentWorkflow
from workflows.invoke import InvokeWorkflow
from workflows.maintenance import BuilderWorkflow, GenerationWorkflow, PurgeWorkflow, ScheduledWorkflow, ThemesWorkflow
from workflows.monitor import MonitorWorkflow
from workflows.pack import RunWorkflow
from workflows.rollout import RolloutWorkflow
from workflows.sweep import SweepWorkflow

Job = Callable[[], Awaitable[None]]

WORKFLOWS = [
    ExperimentWorkflow,
    RunWorkflow,
    SweepWorkflow,
    MonitorWorkflow,
    RolloutWorkflow,
    InvokeWorkflow,
    ScheduledWorkflow,
    PurgeWorkflow,
    BuilderWorkflow,
    ThemesWorkflow,
    GenerationWorkflow,
]
ACTIVITIES: list[Callable[..., Any]] = [
    call_agent,
    judge,
    score_runs,
    lifecycle.publish,
    lifecycle.abandon,
    lifecycle.finish,
    lifecycle.referee_sweep,
    lifecycle.tick_schedule,
    lifecycle.invoke_agent,
    lifecycle.propose,
    watch_rollout,
    find_themes,
    write_cases,
    purge,
]
# What an engine worker polls for, and the seconds between rounds. The first five cannot wait for a workflow, and
# the others mend what Temporal has lost. Any other background work belongs in `activities.maintenance`.
ENGINE_JOBS: dict[Job, float] = {
    send_webhooks: 0.5,
    settle_traces: 0.5,
    index_runs: 1,
    wake_monitors: 2,
    check_alerts: 2,
    reconciler.reconcile: 2,
    reconciler.restore_schedules: 600,
    temporal.register_search_attributes: 24 * 3600,
}
RETRY_SECONDS = 10


def workflow_runner() -> SandboxedWorkflowRunner:
    # Our workflow modules keep no state, so the sandbox need not import them afresh for each child.
    return SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("activities", "workflows"))


def _build(client: Client, role: str) -> Worker:
    options: dict[str, Any] = {
        "activities": ACTIVITIES,
        # Packs that wait for a slot cost next to nothing, and must never keep another experiment's from starting.
        "max_concurrent_activities": 50_000,
        "max_heartbeat_throttle_interval": timedelta(seconds=2),
        # Each activity has its own limit: see `activities.definition`.
        "graceful_shutdown_timeout": timedelta(days=1),
    }
    if settings().temporal_signed:
        # A history that a stranger has spoilt must end its experiment, which would otherwise wait for ever.
        options |= {"interceptors": [ExclusiveActivities()], "workflow_failure_exception_types": [Exception]}
    if role == "model":
        # With one poller each, model workers take packs in turn.
        return Worker(
            client, task_queue=MODEL_QUEUE, activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1), **options
        )
    return Worker(
        client,
        task_queue=ENGINE_QUEUE,
        workflows=WORKFLOWS,
        workflow_runner=workflow_runner(),
        max_cached_workflows=2000,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        **options,
    )


async def _connect() -> Client:
    while True:
        with suppress(RuntimeError):
            return await temporal.connect()
        await asyncio.sleep(0.1)


async def _repeat(job: Job, seconds: float) -> None:
    while True:
        pause = min(seconds, RETRY_SECONDS)
        with isolated(f"run {job.__name__}"):
            await job()
            pause = seconds
        await asyncio.sleep(pause)


def _start(jobs: dict[Job, float]) -> list[asyncio.Task[None]]:
    return [asyncio.create_task(_repeat(job, seconds)) for job, seconds in jobs.items()]


async def _ask_for_time() -> None:
    if lifecycle.calls_in_flight:
        Notice.MORE_TIME.send()


async def _ask_for_model_workers() -> None:
    """Loading them takes seconds, so `serve` does it once there is a model. An on-demand server waits for work."""
    is_on_demand = "linger" in home.running_server()
    await _until(lambda: with_db_retry(registry.any_model_exists))
    if is_on_demand:
        await _until(lambda: has_backlog(MODEL_QUEUE))
    Notice.NEEDS_MODELS.send()


async def _until(holds: Callable[[], Awaitable[bool]]) -> None:
    while not await holds():  # noqa: ASYNC110
        await asyncio.sleep(0.25)


async def _serve(role: str) -> None:
    await migrate()
    worker, identity = _build(await _connect(), role), secrets.token_hex(8)
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    # What is loaded by now lives for ever; the collector need not walk it again and again.
    gc.freeze()
    gc.enable()

    async def heartbeat() -> None:
        await with_db_retry(lambda db: workers.heartbeat(db, identity, workers.STOPPING if stop.is_set() else role))

    async with worker:
        jobs = {**ENGINE_JOBS, _ask_for_model_workers: 3600} if role == "engine" else {}
        running = _start({heartbeat: workers.BEAT_SECONDS, **jobs})
        await stop.wait()
        start_no_more_calls()
        for task in running:
            task.cancel()
        running = _start({heartbeat: workers.BEAT_SECONDS, _ask_for_time: 1})
    await lifecycle.finish_steps()
    for task in running:
        task.cancel()
    await asyncio.wait(running)
    async with transaction() as db:
        await workers.leave(db, identity)


def run(role: str) -> None:
    """Run one worker until SIGTERM: `engine` for workflows, agents and rules, or `model` for what calls a model."""
    logs.configure()
    if role == "model":
        importlib.import_module("activities.llm")
    uvloop.run(_serve(role))


if __name__ == "__main__":
    from runtime.supervisor import run_workers

    run_workers()
