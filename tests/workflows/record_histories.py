"""Save histories for the replay test: `python -m tests.workflows.record_histories`. Those already saved are kept.

Given a commit, it records with that commit's server, and adds the commit to the files' names.
"""

import json
import sys
import tempfile
from pathlib import Path

from temporalio.client import WorkflowHistoryEventFilterType

from activities import contracts
from services.maintenance.retention import SCHEDULE_ID
from tests.support.api import finished, numbered
from tests.support.conversations import add_parrot, ask
from tests.support.documents import add_document, add_writer, facts, generate
from tests.support.monitors import add_monitor, settled
from tests.support.production import report, run
from tests.support.releases import server_of
from tests.support.rollouts import add_canary, roll_out
from tests.support.server import Server, eventually
from tests.support.stand_ins import StandIns, answers_then_hangs, chat_reply, echo

HISTORIES = Path(__file__).with_name("histories")
OTHERS = (contracts.INVOKE_WORKFLOW, contracts.SCHEDULED_WORKFLOW, contracts.PURGE_WORKFLOW, contracts.BUILDER_WORKFLOW)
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

    api.add_version(serve(echo).url, config={"params": {"k": 1}})
    sweep = api.post("/evals/answers/sweeps", version=2, grid={"params.k": [1, 2]})["id"]
    save(server, "sweep", sweep)

    long = api.run(repeats=2, pack_size=1)["id"]
    save(server, "experiment_continued_as_new", long, first_run=True)
    save(server, "experiment_after_continuing", long)

    api = server.new_environment()
    api.add_eval(serve(answers_then_hangs(1)).url, numbered(2))
    cancelled = api.start()
    eventually(lambda: finished(api, cancelled))
    api.post(f"/experiments/{cancelled}/cancel")
    save(server, "experiment_cancelled", cancelled)


def record_rollout(server, serve):
    api = server.new_environment()
    add_canary(api, serve(echo).url)
    rollout = roll_out(api)
    api.post(f"{rollout}/cancel")
    save(server, "rollout", api.get(rollout)["id"])


def record_themes(server, serve):
    api = server.new_environment()
    api.add_eval(serve(lambda call: {"output": None}).url, numbered(1))
    api.add_model(serve(lambda call: chat_reply('{"themes": [{"name": "Silent", "failures": [1]}]}')).url)
    api.post(f"/experiments/{api.run()['id']}/themes")
    save(server, "themes", "themes-1")


def record_generation(server, serve):
    api = server.new_environment()
    add_writer(api, serve)
    add_document(api, "prices.txt", facts(1, 1))
    save(server, "generation", f"generation-{generate(api, count=1)['id']}")


def record_monitor(server):
    api = server.new_environment()
    add_monitor(api)
    report(api, run())
    settled(api)
    save(server, "monitor", "monitor-1")


def record_others(server, serve, suffix=""):
    """One history of each other kind of workflow."""
    api = server.new_environment()
    api.add_eval(serve(echo).url, numbered(1))
    api.post("/agents/agent/runs?wait=30", input=1)
    api.post("/schedules", name="yearly", eval="answers", cron="@yearly")
    for schedule in ("schedule-1", SCHEDULE_ID):
        server.temporal(lambda client, schedule=schedule: client.get_schedule_handle(schedule).trigger())
    api = server.new_environment()
    add_parrot(api, serve, {"tests": []})
    ask(api, "tests")

    async def completed(client):
        return {each.workflow_type: each.id async for each in client.list_workflows("ExecutionStatus = 'Completed'")}

    for kind in OTHERS:
        workflow_id = eventually(lambda kind=kind: server.temporal(completed).get(kind))
        save(server, kind.removesuffix("Workflow").lower() + suffix, workflow_id)


def main(folder, commit=None):
    if commit:
        with server_of(commit, folder, model_workers=1) as server:
            record_others(server, StandIns().serve, f"_{commit}")
    else:
        with Server(folder / "home", model_workers=1, children_per_history=3) as server:
            record(server, StandIns().serve)
            record_themes(server, StandIns().serve)
            record_generation(server, StandIns().serve)
            record_monitor(server)
            record_rollout(server, StandIns().serve)
            record_others(server, StandIns().serve)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), *sys.argv[1:])
