"""Whether two experiments were measured alike."""

from typing import Any

from models.tables.experiments import Experiment
from scoring.evaluators import hashed_config
from scoring.values import digest
from services import registry
from services.database import Session


async def scoring_of(db: Session, experiment: Experiment) -> dict[str, str]:
    """A hash for each evaluator, of its config and of what else its scores depend on, as that is now."""
    models = await registry.models_for(db, experiment)

    def depends_on(evaluator: dict[str, Any]) -> Any:
        if evaluator["kind"] == "reference":
            return (experiment.mapping or {}).get("expected") or "output"
        model = models.get(evaluator["config"].get("model")) if evaluator["kind"] == "ai_judge" else None
        return model and registry.meaning(model)

    return {
        each["name"]: digest([each["kind"], hashed_config(each["kind"], each["config"]), depends_on(each)])
        for each in experiment.evaluators
    }


def differing(one: dict[str, str], other: dict[str, str]) -> list[str]:
    """The evaluators that were changed, added or removed."""
    return [name for name in one | other if one.get(name) != other.get(name)]
