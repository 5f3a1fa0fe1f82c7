"""The only two events that an experiment sends, and only to webhooks that ask for them."""

from typing import Any

from models.shapes.comparisons import Comparison
from models.tables.agents import Agent, AgentVersion
from models.tables.evals import Eval
from models.tables.experiments import Experiment
from services.database import Session
from services.webhooks import outbox

_OF_EXPERIMENT = {"id", "kind", "status", "partial", "schedule_id", "gate"}
_OF_SUMMARY = ("runs", "items", "items_passed", "outcomes", "cost")
_OF_COMPARISON = {"verdict", "message", "difference", "interval", "fixed", "broken", "worse_scores"}


async def announce_end(db: Session, experiment: Experiment, comparison: Comparison | None) -> None:
    """Call it in the transaction that ends the experiment."""
    await _announce(db, "experiment.finished", experiment, comparison if experiment.status == "completed" else None)
    await announce_regression(db, experiment, comparison)


async def announce_regression(db: Session, experiment: Experiment, comparison: Comparison | None) -> None:
    if experiment.status == "completed" and comparison is not None and comparison.verdict == "worse":
        await _announce(db, "experiment.regressed", experiment, comparison)


async def _announce(db: Session, event: str, experiment: Experiment, comparison: Comparison | None) -> None:
    if experiment.branch is not None or experiment.kind == "trial":
        return
    if listeners := await outbox.listeners(db, experiment.environment_id, event):
        await outbox.enqueue(db, listeners, event, [await _payload(db, experiment, comparison)])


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
