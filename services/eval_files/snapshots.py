"""Starting the experiments of an applied file. They test its snapshot, whatever has been applied since."""

from typing import Any

from models.schemas.conversation_tests import NewTestRun
from models.schemas.eval_files import NewFileExperiment
from models.schemas.experiments import RunOptions
from models.tables.agents import Agent, AgentVersion
from models.tables.conversations import AgentTest
from models.tables.datasets import Dataset
from models.tables.evals import Snapshot
from models.tables.experiments import Experiment
from scoring.values import digest
from services.conversation_tests import store, test_runs
from services.core.caller import Caller
from services.core.errors import Conflict, Invalid, NotFound
from services.datasets import items
from services.experiments import baselines, lifecycle
from services.experiments.cases import Scenario


async def _open(caller: Caller, snapshot_id: int, request: RunOptions) -> tuple[Snapshot, AgentVersion]:
    for name in ("version", "origin"):
        if getattr(request, name) is not None:
            raise Invalid("The snapshot decides this; leave it out.", name)
    snapshot = await caller.get(Snapshot, snapshot_id)
    if snapshot.closed:
        raise Conflict(f"Snapshot {snapshot_id} has expired. Apply its file again.")
    return snapshot, await caller.db.get_one(AgentVersion, snapshot.version_id)


def _settings(snapshot: Snapshot, key: str | None, asked: str) -> dict[str, Any]:
    return {"snapshot_id": snapshot.id, "branch": snapshot.branch, "idempotency_key": key, "request_digest": asked}


async def start_eval(
    caller: Caller, snapshot_id: int, name: str, request: NewFileExperiment, key: str | None = None, **settings: Any
) -> Experiment:
    asked = digest(["snapshot", snapshot_id, name, request.model_dump(mode="json")])
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    if request.saved_baseline and request.stop_early:
        raise Invalid("It needs a baseline on the server; leave it out, or leave out the saved one.", "stop_early")
    snapshot, version = await _open(caller, snapshot_id, request)
    applied = next((each for each in snapshot.evals if each["name"] == name), None)
    if applied is None:
        raise NotFound(f"Snapshot {snapshot_id} has no eval named {name!r}.")
    # A branch's experiment belongs to no eval, so nothing that lists an eval's experiments finds it.
    place = (
        {"main_eval_id": applied["eval_id"], "eval_name": name} if snapshot.branch else {"eval_id": applied["eval_id"]}
    )
    require = applied.get("require")
    experiment = await lifecycle.outline(
        caller,
        version,
        await caller.db.get_one(Dataset, applied["dataset_id"]),
        request,
        capability=applied["capability"],
        mapping=applied["mapping"],
        evaluators=applied["evaluators"],
        repeats=request.repeats or applied["repeats"],
        live_tools=applied["live_tools"],
        world=applied.get("world"),
        user=applied.get("user"),
        require=(require or {}) | {"promotion": True} if request.no_regression else require,
        **{"goal": applied.get("goal")} | place | _settings(snapshot, key, asked) | settings,
    )
    experiment.dataset_revision = applied["revision"]
    await lifecycle.launch_eval(caller, experiment, version, request, applied["origin"])
    if request.never_baseline:
        experiment.selected_from = experiment.selected_from or experiment.items
    if request.saved_baseline:
        baselines.give_saved(caller.db, experiment, request.saved_baseline)
    return experiment


async def start_tests(caller: Caller, snapshot_id: int, request: NewTestRun, key: str | None) -> Experiment:
    db, asked = caller.db, digest(["snapshot", snapshot_id, request.model_dump()])
    snapshot, version = await _open(caller, snapshot_id, request)
    agent = await caller.find(Agent, (await db.get_one(Agent, version.agent_id)).name, locked=True)
    if earlier := await lifecycle.started_with(caller, key, asked):
        return earlier
    own_id = snapshot.test_dataset_id
    dataset = await db.get_one(Dataset, own_id) if own_id else await store.own_dataset(db, agent)
    rows = await items.items_at(db, dataset.id, snapshot.test_revision, snapshot.test_ids)
    every = [store.Test(AgentTest(agent_id=agent.id, id=row.id), Scenario.of(row.content())) for row in rows]
    tests = test_runs.chosen(every, request)
    if removed := [test.row.id for test in tests if not test.scenario.mode]:
        raise Conflict(f"Test {removed[0]} has been removed since the file was applied. Run the file again.")
    settings = _settings(snapshot, key, asked)
    return await test_runs.launch_tests(
        caller, agent, version, tests, request, dataset, snapshot.test_revision, **settings
    )
