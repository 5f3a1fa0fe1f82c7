"""A run's tokens and cost, model by model."""

from services import registry
from services.database import Session
from services.experiments.results import Usage, tokens
from services.prices import Prices
from services.production.names import as_label

UNNAMED_MODEL = "unknown"


async def prices_of(db: Session, environment_id: int) -> Prices:
    return Prices((await registry.models_of(db, environment_id)).values())


def by_model(usage: Usage, prices: Prices) -> Usage:
    """One entry for each model, with its cost if that is known."""
    grouped: dict[str, Usage] = {}
    for entry in usage:
        grouped.setdefault(as_label(entry.get("model")) or UNNAMED_MODEL, []).append(entry)
    return [
        {
            "model": model,
            "input_tokens": tokens(entries, "input_tokens"),
            "output_tokens": tokens(entries, "output_tokens"),
            "cost": prices.cost(entries),
        }
        for model, entries in grouped.items()
    ]


def cost_of(usage: Usage) -> float | None:
    costs = [entry["cost"] for entry in usage]
    return sum(costs) if costs and None not in costs else None
