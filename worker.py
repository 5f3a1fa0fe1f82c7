"""The Temporal worker. `python worker.py` runs one engine worker, and model workers once a model is registered."""

import asyncio
import gc
import importlib
import logging
import secrets
import signal
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import timedelta
from functools import partial
from typing import Any

import uvloop
from temporalio.client import Client
from temporalio.worker import PollerBehaviorSimpleMaximum, Worker
from temporalio.worker.workflow_sandbox import SandboxedWorkflowRunner, SandboxRestrictions

from activities import lifecycle
from activities.contracts import ENGINE_QUEUE, MODEL_QUEUE
from activities.definition import ACTIVITIES
from activities.maintenance import PRODUCTION_CHORES
from activities.runtime import start_no_more_calls
from models.discovery import modules_in
from runtime import logs, shutdown, temporal
from services.core import workers
from services.core.database import migrate, transaction, with_db_retry
from services.maintenance import retention
from services.maintenance.reconciler import reconcile_experiments
from services.schedules.schedules import restore_timers

UPKEEP_SECONDS = 2
TIMER_CHECK_SECONDS = 600
RETRY_SECONDS = 10
log = logging.getLogger("worker")


def workflow_classes() -> list[type]:
    found = {value for module in modules_in("workflows") for value in vars(module).values() if isinstance(value, type)}
    return [each for each in found if hasattr(each, "__temporal_workflow_definition")]


def workflow_runner() -> SandboxedWorkflowRunner:
    # Our workflow modules keep no state, so the sandbox need not import them afresh for each child.
    return SandboxedWorkflowRunner(SandboxRestrictions.default.with_passthrough_modules("activities", "workflows"))


def _build(client: Client, role: str) -> Worker:
    modules_in("activities", but="activities.llm")
    options: dict[str, Any] = {
        "activities": ACTIVITIES,
        # Packs that wait for a slot cost next to nothing, and must never keep another experiment's from starting.
        "max_concurrent_activities": 50_000,
        "max_heartbeat_throttle_interval": timedelta(seconds=2),
        # Each activity has its own limit: see `activities.definition`.
        "graceful_shutdown_timeout": timedelta(days=1),
    }
    if role == "model":
        # With one poller each, model workers take packs in turn.
        return Worker(
            client, task_queue=MODEL_QUEUE, activity_task_poller_behavior=PollerBehaviorSimpleMaximum(1), **options
        )
    return Worker(
        client,
        task_queue=ENGINE_QUEUE,
        workflows=workflow_classes(),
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


async def _every(seconds: float, chore: Callable[[], Awaitable[None]]) -> None:
    while True:
        try:
            await chore()
        except Exception as problem:
            log.warning("Upkeep failed, and will be tried again: %r", problem)
            await asyncio.sleep(min(seconds, RETRY_SECONDS))
        else:
            await asyncio.sleep(seconds)


async def _beat(identity: str, role: str) -> None:
    await with_db_retry(lambda db: workers.heartbeat(db, identity, role))


async def _ask_for_time() -> None:
    if lifecycle.calls_in_flight:
        shutdown.ask_for_time()


async def _serve(role: str) -> None:
    await migrate()
    worker, identity = _build(await _connect(), role), secrets.token_hex(8)
    stop = asyncio.Event()
    for signum in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(signum, stop.set)
    # What is loaded by now lives for ever; the collector need not walk it again and again.
    gc.freeze()
    async with worker:
        chores: list[tuple[float, Callable[[], Awaitable[None]]]]
        chores = [(workers.BEAT_SECONDS, partial(_beat, identity, role))]
        if role == "engine":
            chores.append((UPKEEP_SECONDS, reconcile_experiments))
            chores += PRODUCTION_CHORES
            chores.append((TIMER_CHECK_SECONDS, restore_timers))
            chores.append((TIMER_CHECK_SECONDS, retention.ensure_schedule))
        running = [asyncio.create_task(_every(*chore)) for chore in chores]
        await stop.wait()
        start_no_more_calls()
        for task in running:
            task.cancel()
        chores = [(workers.BEAT_SECONDS, partial(_beat, identity, workers.STOPPING)), (1, _ask_for_time)]
        running = [asyncio.create_task(_every(*chore)) for chore in chores]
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
