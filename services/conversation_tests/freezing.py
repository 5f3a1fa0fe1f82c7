"""Making a scripted test of what a simulated user said in one run."""

from typing import Any

from models.schemas.conversation_tests import Freezing, FrozenTest, NewTest
from models.schemas.datasets import ItemContent
from models.schemas.experiments import ExperimentRunView
from models.tables.agents import Agent
from models.tables.conversations import AgentTest
from models.tables.evals import Evaluator
from models.tables.experiments import Experiment
from scoring.evaluators import checks, from_pinned
from scoring.transcripts import headline, said_by
from services.conversation_tests import edits
from services.core.caller import Caller
from services.core.errors import Conflict, NotFound
from services.experiments import experiment_items, results
from services.experiments.cases import KIND
from services.runs.ids import in_experiment
from services.runs.tool_calls import as_script_entry

NAME_LENGTH = 80
# What a scripted test takes over from the item as it is.
_KEPT = ("tools", "recorded_holds")


async def freeze(caller: Caller, run_id: str, request: Freezing) -> FrozenTest:
    if (place := in_experiment(run_id)) is None:
        raise NotFound(f"No experiment has a run {run_id!r}. To keep what a real user said, save its conversation.")
    run = await results.read_run(caller, *place)
    if run.simulation is None or not run.simulation.turns:
        raise Conflict(f"No simulated user has said anything in {run_id}, so there is nothing to freeze.")
    experiment = await caller.db.get_one(Experiment, run.experiment)
    item = (await experiment_items.items_for(caller.db, experiment, [place[1]]))[place[1]]
    agent = await caller.find(Agent, run.agent, locked=True)
    test = _conversation(run, item, request.name)
    world, state = experiment_items.world_of(experiment, item)
    test |= {"world": world, "state": state} if world else {}
    if experiment.kind == KIND:
        source = await caller.db.get_one(AgentTest, (agent.id, run.item_id))
        own, left_out = item.expected["checks"], list[str]()
        test |= {"checks": list(map(edits.as_written, own))} | ({"held_out": True} if source.held_out else {})
    else:
        test["checks"], left_out = await _checks_of_eval(caller, experiment, run)
    saved = await edits.add_test(caller, agent, NewTest.model_validate(test)) if request.save else None
    return FrozenTest(agent=agent.name, id=saved.row.id if saved else None, test=test, left_out=left_out)


def _conversation(run: ExperimentRunView, item: ItemContent, name: str | None) -> dict[str, Any]:
    """A test runs no tool for real, so those that did in this run are scripted with what they answered."""
    says = said_by("user", run.transcript)
    name = name or headline(_printable(says[0]), NAME_LENGTH) or run.id
    test: dict[str, Any] = {"name": name, "type": "simulated", "says": says}
    test |= {key: item.extras[key] for key in _KEPT if key in item.extras}
    if real := [as_script_entry(call) for call in run.tool_calls if call.get("source") == "live"]:
        test["tools"] = [*test.get("tools", ()), *real]
    return test


def _printable(text: str) -> str:
    return "".join(each if each.isprintable() else " " for each in text[: 10 * NAME_LENGTH])


async def _checks_of_eval(
    caller: Caller, experiment: Experiment, run: ExperimentRunView
) -> tuple[list[dict[str, Any]], list[str]]:
    """A check for each evaluator that can be one, and the names of the others.

    A check only passes or fails. A judge read the whole conversation, and as a check it would read the last reply.
    """
    deciding = {score.evaluator for score in run.scores.values() if score.passed is not None}
    expected = {} if run.expected is None else {"expected": run.expected}
    kept, left_out = [], []
    for pinned in experiment.evaluators:
        stored = await caller.lookup(Evaluator, pinned["name"])
        if stored and (pinned["name"] in deciding or not run.scores) and not from_pinned(pinned).models():
            kept.append({"op": checks.EVALUATOR, "evaluator": stored.name, **expected})
        else:
            left_out.append(pinned["name"])
    return kept, left_out
