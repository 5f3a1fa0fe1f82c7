"""Where Temporal cannot be private, whoever reaches it can start nothing and change no result."""

import asyncio
import threading
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.api.common.v1 import Payloads
from temporalio.api.enums.v1 import EventType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import ResetWorkflowExecutionRequest, StartWorkflowExecutionRequest
from temporalio.client import ScheduleBackfill, WorkflowFailureError

import worker
from activities.contracts import ENGINE_QUEUE, PackResult
from tests.support.api import numbered
from tests.support.projects import Project
from tests.support.server import Server, eventually
from tests.support.stand_ins import echo


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    settings = {"temporal_private": False, "model_workers": 0, "children_per_history": 2}
    with Server(tmp_path_factory.mktemp("signed"), **settings) as running:
        yield running


@pytest.fixture
def held(api, serve):
    """An experiment whose only call is in flight. Once released, that call is wrong, and any later one is right."""
    released = threading.Event()

    async def behave(call):
        if len(agent.calls) > 1:
            return echo(call)
        await asyncio.to_thread(released.wait, 120)
        return {"output": "wrong"}

    agent = serve(behave)
    api.add_eval(agent.url, numbered(1), require={"scores": {"right": 1}})
    agent.experiment, agent.release = api.start(), released.set
    agent.pack = f"{agent.experiment}-run-1"
    eventually(lambda: agent.calls)
    yield agent
    released.set()


def failure_of(server, workflow_id):
    with pytest.raises(WorkflowFailureError) as raised:
        server.temporal(lambda client: client.get_workflow_handle(workflow_id).result())
    return getattr(raised.value.cause, "type", None)


def test_status_says_which_case_it_is(server, tmp_path):
    project = Project(tmp_path / "project", server.env)
    assert project.json("status")["temporal"] == "signed"


def test_our_own_work_runs_through_children_and_new_histories(api, serve):
    api.add_eval(serve(echo).url, numbered(3))
    assert api.run(pack_size=1)["summary"]["items_passed"] == 3


def test_no_workflow_starts_unsigned(server):
    async def start(client):
        for each in worker.WORKFLOWS:
            arguments = [] if each.__name__ == "PurgeWorkflow" else [1]
            await client.start_workflow(each.__name__, args=arguments, id=each.__name__, task_queue=ENGINE_QUEUE)

    server.temporal(start)
    assert {failure_of(server, each.__name__) for each in worker.WORKFLOWS} == {"Unsigned"}


@pytest.mark.parametrize("change", ["workflow_id", "workflow_type"])
def test_a_copied_signature_fits_no_other_workflow(server, api, serve, change):
    api.add_eval(serve(echo).url, numbered(1))
    ours = api.run()["id"]
    server.temporal(lambda client: client.get_workflow_handle(ours).result())
    started = server.history(ours).events[0].workflow_execution_started_event_attributes
    request = StartWorkflowExecutionRequest(
        namespace="default",
        workflow_id=f"{ours}-copy" if change == "workflow_id" else ours,
        workflow_type={"name": "PurgeWorkflow" if change == "workflow_type" else "ExperimentWorkflow"},
        task_queue=TaskQueue(name=ENGINE_QUEUE),
        input=Payloads() if change == "workflow_type" else started.input,
        header=started.header,
        request_id=change,
    )

    server.temporal(lambda client: client.workflow_service.start_workflow_execution(request))

    assert failure_of(server, request.workflow_id) == "Unsigned"


def activity_of(client, held):
    return client.get_async_activity_handle(workflow_id=held.pack, run_id=None, activity_id="1")


ENDINGS = {
    "complete": lambda client, held: activity_of(client, held).complete(PackResult()),
    "signal": lambda client, held: client.get_workflow_handle(held.experiment).signal("cancel"),
    "terminate": lambda client, held: client.get_workflow_handle(held.experiment).terminate(),
    "terminate a child": lambda client, held: client.get_workflow_handle(held.pack).terminate(),
}


@pytest.mark.parametrize("ending", ENDINGS)
def test_ending_a_step_by_hand_is_missing_evidence(server, api, held, ending):
    server.temporal(lambda client: ENDINGS[ending](client, held))

    ended = api.wait(held.experiment)

    assert (ended["gate"]["result"], ended["summary"]["outcomes"]["error"]) == ("inconclusive", 1)


async def fail(client, held):
    await activity_of(client, held).fail(RuntimeError("Again."))


async def reset(client, held):
    history = await client.get_workflow_handle(held.pack).fetch_history()
    first = next(each for each in history.events if each.event_type == EventType.EVENT_TYPE_WORKFLOW_TASK_COMPLETED)
    request = ResetWorkflowExecutionRequest(
        namespace="default",
        workflow_execution={"workflow_id": held.pack},
        workflow_task_finish_event_id=first.event_id,
        request_id=held.pack,
    )
    await client.workflow_service.reset_workflow_execution(request)


@pytest.mark.parametrize("repeat", [fail, reset])
def test_a_slow_wrong_answer_cannot_be_asked_again(server, api, held, repeat):
    async def is_tried_again(client):
        pending = (await client.get_workflow_handle(held.pack).describe()).raw_description.pending_activities
        return any(each.HasField("last_heartbeat_time") and (each.attempt > 1 or repeat is reset) for each in pending)

    server.temporal(lambda client: repeat(client, held))
    eventually(lambda: len(held.calls) > 1 or server.temporal(is_tried_again))
    held.release()

    assert (api.wait(held.experiment)["gate"]["result"], len(held.calls)) == ("failed", 1)


def test_a_timer_starts_an_experiment_only_at_its_own_time_and_only_once(server, api, serve):
    api.add_eval(serve(echo).url, numbered(1))
    due = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=2)
    api.post("/schedules", name="daily", eval="answers", cron="@yearly")
    api.patch("/schedules/daily", cron=f"{due.minute} {due.hour} * * *")
    [(number,)] = server.sql("UPDATE schedules SET created_at = created_at - interval '1 hour' RETURNING id")

    def ticks(how, *arguments):
        async def tick(client):
            timer = client.get_schedule_handle(f"schedule-{number}")
            before = (await timer.describe()).info.num_actions
            await getattr(timer, how)(*arguments)
            while (info := (await timer.describe()).info).num_actions == before:  # noqa: ASYNC110
                await asyncio.sleep(0.05)
            await client.get_workflow_handle(info.recent_actions[-1].action.workflow_id).result()

        server.temporal(tick)
        return len(api.every("/schedules/daily/experiments"))

    def around(time):
        return ScheduleBackfill(time - timedelta(seconds=1), time)

    assert ticks("trigger") == 0
    assert ticks("backfill", around(due + timedelta(days=1))) == 0
    assert ticks("backfill", around(due)) == 1
    api.wait(api.get("/schedules/daily")["last_experiment"])
    assert ticks("backfill", around(due)) == 1
