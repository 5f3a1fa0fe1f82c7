"""The only two events that an experiment sends, and only to webhooks that ask for them."""

from typing import Any

from models.shapes.comparisons import Comparison
from models.tables.agents import Agent, AgentVersion
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from services.caller import Caller
from services.database import Session
from services.errors import NotFound
from services.experiments import comparing
from services.webhooks import outbox

_OF_EXPERIMENT = {"id", "kind", "status", "partial", "schedule_id"}
_OF_SUMMARY = ("runs", "items", "items_passed", "outcomes", "cost")
_OF_COMPARISON = {"verdict", "message", "difference", "interval", "fixed", "broken"}


async def announce_end(db: Session, experiment: Experiment) -> None:
    """Call it in the transaction that ends the experiment. Nothing is compared unless a webhook listens."""
    if experiment.branch is not None:
        return
    finished = await outbox.listeners(db, experiment.environment_id, "experiment.finished")
    regressed = await outbox.listeners(db, experiment.environment_id, "experiment.regressed")
    if experiment.kind == "trial" or not (finished or regressed):
        return
    comparison = await _with_baseline(db, experiment)
    payload = await _payload(db, experiment, comparison)
    await outbox.enqueue(db, finished, "experiment.finished", [payload])
    if comparison is not None and comparison.verdict == "worse":
        await outbox.enqueue(db, regressed, "experiment.regressed", [payload])


async def _with_baseline(db: Session, experiment: Experiment) -> Comparison | None:
    if experiment.status != "completed":
        return None
    try:
        return await comparing.compare(Caller(db, experiment.environment_id, "viewer", "webhooks"), experiment)
    except NotFound:
        return None


async def _payload(db: Session, experiment: Experiment, comparison: Comparison | None) -> dict[str, Any]:
    compared = comparison and comparison.model_dump(include=_OF_COMPARISON) | {"baseline": comparison.baseline.id}
    return {
        **experiment.model_dump(include=_OF_EXPERIMENT),
        "agent": (await db.get_one(Agent, experiment.agent_id)).name,
        "version": (await db.get_one(AgentVersion, experiment.version_id)).number,
        "eval": experiment.eval_id and (await db.get_one(Eval, experiment.eval_id)).name,
        "summary": {name: (experiment.summary or {})[name] for name in _OF_SUMMARY},
        "comparison": compared,
    }
