"""Our reading of a cron expression is Temporal's."""

import os
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.workflowservice.v1 import ListScheduleMatchingTimesRequest
from temporalio.client import Schedule, ScheduleActionStartWorkflow, ScheduleSpec, ScheduleState

from services.schedules.cron import expressions_of, names_time

START, DAYS = datetime(2030, 12, 25, tzinfo=UTC), 14
CRONS = [
    *("@hourly", "@daily", "@weekly", "@monthly", "@yearly"),
    *(
        "0,30 6 * * MON-FRI",
        "0/30 1-9/4 * jan *",
        "30 22/1 */3 December *",
        "0 0 2,27 * 7",
        "0 5 * * Su,5-6",
        "0 0 * * */3",
    ),
]


@pytest.mark.parametrize("cron", CRONS)
def test_it_names_the_times_that_temporal_does(server, cron):
    name = f"cron-{os.urandom(4).hex()}"
    action = ScheduleActionStartWorkflow("Probe", id=name, task_queue="none")
    schedule = Schedule(action, ScheduleSpec(cron_expressions=expressions_of(cron)), state=ScheduleState(paused=True))
    between = {"start_time": START - timedelta(seconds=1), "end_time": START + timedelta(days=DAYS, seconds=-1)}

    async def temporals(client):
        handle = await client.create_schedule(name, schedule)
        request = ListScheduleMatchingTimesRequest(namespace="default", schedule_id=name, **between)
        found = await client.workflow_service.list_schedule_matching_times(request)
        await handle.delete()
        return [each.ToDatetime(UTC) for each in found.start_time]

    half_hours = [START + timedelta(minutes=30 * step) for step in range(48 * DAYS)]
    ours = [each for each in half_hours if names_time(cron, each)]
    assert ours
    assert ours == server.temporal(temporals)
