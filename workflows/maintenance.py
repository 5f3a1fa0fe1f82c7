"""Workflows of a single step: a schedule's tick, the hourly purge, and a model's proposal, themes or cases."""

from temporalio import workflow
from temporalio.common import SearchAttributeKey

from activities import contracts
from workflows.options import ACTIVITY

_DUE = SearchAttributeKey.for_datetime("TemporalScheduledStartTime")


@workflow.defn(name=contracts.SCHEDULED_WORKFLOW)
class ScheduledWorkflow:
    """Started by a user's schedule each time that it is due. It starts the experiment, and does not wait for it."""

    @workflow.run
    async def run(self, schedule_id: int) -> None:
        due = workflow.info().typed_search_attributes.get(_DUE) or workflow.now()
        await workflow.execute_activity(
            contracts.TICK_SCHEDULE, contracts.Tick(schedule_id, due.timestamp()), **ACTIVITY
        )


@workflow.defn(name=contracts.PURGE_WORKFLOW)
class PurgeWorkflow:
    """Started every hour, to delete what has expired."""

    @workflow.run
    async def run(self) -> int:
        purged: int = await workflow.execute_activity(contracts.PURGE, None, result_type=int, **ACTIVITY)
        return purged


@workflow.defn(name=contracts.BUILDER_WORKFLOW)
class BuilderWorkflow:
    """Has a model worker write one proposal: new tests, or a fix."""

    @workflow.run
    async def run(self, proposal_id: int) -> None:
        await workflow.execute_activity(contracts.PROPOSE, proposal_id, task_queue=contracts.MODEL_QUEUE, **ACTIVITY)


@workflow.defn(name=contracts.THEMES_WORKFLOW)
class ThemesWorkflow:
    """Has a model worker sort an experiment's failures into themes."""

    @workflow.run
    async def run(self, analysis_id: int) -> None:
        await workflow.execute_activity(
            contracts.FIND_THEMES, analysis_id, task_queue=contracts.MODEL_QUEUE, **ACTIVITY
        )


@workflow.defn(name=contracts.GENERATION_WORKFLOW)
class GenerationWorkflow:
    """Has a model worker write cases from documents."""

    @workflow.run
    async def run(self, generation_id: int) -> None:
        await workflow.execute_activity(
            contracts.WRITE_CASES, generation_id, task_queue=contracts.MODEL_QUEUE, **ACTIVITY
        )
