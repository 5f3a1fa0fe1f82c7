"""Save histories for the replay test: `python -m tests.workflows.record_histories`. Those already saved are kept."""

import json
import tempfile
import time
from pathlib import Path

from temporalio.client import WorkflowHistoryEventFilterType

from activities.contracts import EXPERIMENT_WORKFLOW, PACK_WORKFLOW
from tests.support.api import finished, numbered
from tests.support.server import Server, eventually
from tests.support.stand_ins import StandIns, answers_then_hangs, echo

HISTORIES = Path(__file__).with_name("histories")
CLOSE_EVENT = WorkflowHistoryEventFilterType.CLOSE_EVENT
# They name the machine that made the history, and replay does not read them.
LOCAL = {"identity", "stackTrace", "stickyTaskQueue"}


def portable(value):
    if isinstance(value, dict):
        if value.get("kind") == "TASK_QUEUE_KIND_STICKY":
            return {"name": value["normalName"]}
        return {key: portable(member) for key, member in value.items() if key not in LOCAL}
    return [portable(member) for member in value] if isinstance(value, list) else value


def save(server, name, workflow_id, *, first_run=False):
    async def fetch(client):
        handle = client.get_workflow_handle(workflow_id)
        await handle.fetch_history_events(wait_new_event=True, event_filter_type=CLOSE_EVENT).fetch_next_page()
        run_id = (await handle.describe()).raw_info.first_run_id if first_run else None
        return await client.get_workflow_handle(workflow_id, run_id=run_id).fetch_history()

    path = HISTORIES / f"{name}.json"
    if not path.exists():
        saved = {"workflow_id": workflow_id, "history": portable(server.temporal(fetch).to_json_dict())}
        path.write_text(json.dumps(saved, separators=(",", ":")) + "\n")


def record(server, serve):
    api = server.new_environment()
    api.add_eval(serve(echo).url, numbered(2))
    singles, packed = api.run()["id"], api.run()["id"]
    save(server, "experiment", singles)
    save(server, "run", f"{singles}-run-1")
    save(server, "pack", f"{packed}-runs-1-to-2")

    long = api.run(repeats=2, pack_size=1)["id"]
    save(server, "experiment_continued_as_new", long, first_run=True)
    save(server, "experiment_after_continuing", long)

    api = server.new_environment()
    api.add_eval(serve(answers_then_hangs(1)).url, numbered(2))
    cancelled = api.start()
    eventually(lambda: finished(api, cancelled))
    api.post(f"/experiments/{cancelled}/cancel")
    save(server, "experiment_cancelled", cancelled)


def record_others(server, serve):
    """One history of each other kind of workflow that these steps run to its end."""
    api = server.new_environment()
    api.add_eval(serve(echo).url, numbered(1))
    api.post("/agents/agent/runs?wait=30", input=1)
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly")
    api.wait(api.post("/schedules/yearly/run")["id"])
    time.sleep(2)  # Temporal lists a workflow a moment after it ends.

    async def completed(client):
        return {each.workflow_type: each.id async for each in client.list_workflows("ExecutionStatus = 'Completed'")}

    for kind, workflow_id in server.temporal(completed).items():
        if kind not in (EXPERIMENT_WORKFLOW, PACK_WORKFLOW):
            save(server, kind.removesuffix("Workflow").lower(), workflow_id)


if __name__ == "__main__":
    HISTORIES.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, Server(Path(folder) / "home", children_per_history=3) as running:
        record(running, StandIns().serve)
        record_others(running, StandIns().serve)
