"""What tokens cost: the registry's prices, else the list that ships with litellm. Unknown is None, never 0."""

import json
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from models.tables.registry import Model

Price = tuple[float, float]


@cache
def _listed_prices() -> dict[str, Price]:
    # Read as a file, because importing litellm takes seconds and only model workers may.
    path = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    return {
        name: (entry["input_cost_per_token"], entry["output_cost_per_token"])
        for name, entry in json.loads(Path(str(path)).read_bytes()).items()
        if "input_cost_per_token" in entry and "output_cost_per_token" in entry
    }


def _without_provider(name: str) -> str:
    return name.partition("/")[2] or name


def _listed(name: str) -> Price | None:
    return _listed_prices().get(name) or _listed_prices().get(_without_provider(name))


def _price_of(model: Model) -> Price | None:
    if model.input_price is not None and model.output_price is not None:
        return model.input_price / 1e6, model.output_price / 1e6
    listed = _listed(model.model)
    if listed is None:
        return None
    return (
        listed[0] if model.input_price is None else model.input_price / 1e6,
        listed[1] if model.output_price is None else model.output_price / 1e6,
    )


class Prices:
    def __init__(self, models: Iterable[Model]) -> None:
        registered = list(models)
        # An agent may report our name for a model, litellm's, or the provider's own. Ours wins a tie.
        self._models = (
            {_without_provider(model.model): model for model in registered}
            | {model.model: model for model in registered}
            | {model.name: model for model in registered}
        )

    def cost(self, usage: Sequence[Mapping[str, Any]]) -> float | None:
        costs = [self._cost_of(entry) for entry in usage]
        return None if not costs or None in costs else sum(cost for cost in costs if cost)

    def _cost_of(self, entry: Mapping[str, Any]) -> float | None:
        if entry.get("cost") is not None:
            return float(entry["cost"])
        name = entry.get("model") or ""
        price = _price_of(self._models[name]) if name in self._models else _listed(name)
        if price is None or entry.get("input_tokens") is None or entry.get("output_tokens") is None:
            return None
        return float(entry["input_tokens"] * price[0] + entry["output_tokens"] * price[1])
