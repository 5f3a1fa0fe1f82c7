"""What model calls cost: at the registry's prices, else at those of the list that ships with litellm.

An unknown cost is None, never 0.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

from models.tables.agents import Model

# USD for one token, by the count in a usage entry that it applies to.
Rates = dict[str, float]
# Each set of rates, after the number of input tokens above which it applies to the whole call. The lowest is first.
Tiers = list[tuple[int, Rates]]

_COUNTS = {
    "input_cost_per_token": "input_tokens",
    "output_cost_per_token": "output_tokens",
    "cache_read_input_token_cost": "cache_read_tokens",
    "cache_creation_input_token_cost": "cache_write_tokens",
}
_RATE = re.compile(rf"({'|'.join(_COUNTS)})(?:_above_(\d+)k_tokens)?")
_CACHED = ("cache_read_tokens", "cache_write_tokens")
_RELEASE = re.compile(r"[-@](\d{4}-\d\d-\d\d|\d{8}|\d{3,4}|latest)(-v\d+(:\d+)?)?$")


def undated(name: str) -> str:
    """Providers answer with a dated name: gpt-5.4-2026-03-05 is gpt-5.4, and gpt-5.4-mini is not."""
    return _RELEASE.sub("", name)


def _without_provider(name: str) -> str:
    return name.partition("/")[2] or name


@cache
def listed_models() -> dict[str, dict[str, Any]]:
    """litellm's list, without the fields that we have no use for."""
    # Read as a file, because importing litellm takes seconds and only model workers may.
    path = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    listed = json.loads(Path(str(path)).read_bytes())
    kept = {field for field in set().union(*listed.values()) if _RATE.fullmatch(field)} | {"deprecation_date"}
    return {name: {field: entry[field] for field in entry.keys() & kept} for name, entry in listed.items()}


def _listed_tiers(names: Iterable[str]) -> Tiers:
    """Those of the first of these names that has any, as it is or else without its date."""
    forms = [form for name in names for form in (name, _without_provider(name))]
    for form in (*forms, *map(undated, forms)):
        if "input_cost_per_token" in (entry := listed_models().get(form, {})):
            return _tiers_in(entry)
    return [(0, {})]


def _tiers_in(entry: Mapping[str, Any]) -> Tiers:
    stated: dict[int, Rates] = {}
    for field, rate in entry.items():
        if match := _RATE.fullmatch(field):
            stated.setdefault(int(match[2] or 0) * 1000, {})[_COUNTS[match[1]]] = rate
    tiers, rates = [], Rates()
    for above in sorted(stated):
        rates = rates | stated[above]
        tiers.append((above, rates))
    return tiers


def _at_own_prices(listed: Rates, model: Model) -> Rates:
    """A registered input price keeps the list's discounts for cached tokens, as shares of it."""
    rates = dict(listed)
    if model.input_price is not None:
        full = listed.get("input_tokens")
        shares = {count: listed[count] / full if full else 1 for count in _CACHED if count in listed}
        rates |= {count: share * model.input_price / 1e6 for count, share in (shares | {"input_tokens": 1}).items()}
    own = {"output_tokens": model.output_price, "cache_read_tokens": model.cached_input_price}
    return rates | {count: price / 1e6 for count, price in own.items() if price is not None}


def _cost_at(tiers: Tiers, entry: Mapping[str, Any]) -> float | None:
    sent, received = entry["input_tokens"], entry["output_tokens"]
    rates = [rates for above, rates in tiers if sent > above or not above][-1]
    if "input_tokens" not in rates or (received and "output_tokens" not in rates):
        return None
    cached = {count: entry.get(count) or 0 for count in _CACHED}
    # Some report the cached tokens beside the input's, and not among them. That shows when they are more.
    fresh = sent - sum(cached.values()) if sent >= sum(cached.values()) else sent
    counts = cached | {"input_tokens": fresh, "output_tokens": received}
    return float(sum(tokens * rates.get(count, rates["input_tokens"]) for count, tokens in counts.items()))


class Prices:
    def __init__(self, models: Iterable[Model]) -> None:
        # Of two names for one model, the one with a price wins.
        registered = sorted(models, key=lambda model: model.input_price is not None)
        # An agent may report our name for a model, litellm's, or the provider's own. Ours wins a tie.
        self._own = {name: model for model in registered for name in model.names}
        self._known_as: dict[str, Model] = {}
        for form in (lambda name: undated(_without_provider(name)), _without_provider, str):
            self._known_as |= {form(model.model): model for model in registered}
        self._tiers: dict[tuple[str, str], Tiers] = {}

    def cost(self, usage: Sequence[Mapping[str, Any]]) -> float | None:
        costs = [self._cost_of(entry) for entry in usage]
        return None if not costs or None in costs else round(sum(cost for cost in costs if cost), 15)

    def _cost_of(self, entry: Mapping[str, Any]) -> float | None:
        if entry.get("cost") is not None:
            return float(entry["cost"])
        if entry.get("input_tokens") is None or entry.get("output_tokens") is None:
            return None
        names = (entry.get("model") or "", entry.get("deployed_model") or "")
        if names not in self._tiers:
            self._tiers[names] = self._tiers_of(*names)
        return _cost_at(self._tiers[names], entry)

    def _tiers_of(self, name: str, deployed: str) -> Tiers:
        """`deployed` is what answered for a deployment, whose own name its owner made up."""
        model = self._own.get(name) or self._registered_as(name)
        if model is None:
            return _listed_tiers([name])
        tiers = _listed_tiers([deployed, *([] if name in self._own else [name]), model.model])
        return [(above, _at_own_prices(rates, model)) for above, rates in tiers]

    def _registered_as(self, name: str) -> Model | None:
        """A name with a date matches a model that was registered without one, and none with another date."""
        if exact := self._known_as.get(name):
            return exact
        model = self._known_as.get(undated(name))
        return model if model and (undated(model.model) == model.model or model.model.endswith("-latest")) else None
