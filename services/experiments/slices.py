"""An experiment's rates by a key of its items' metadata."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict
from typing import Any

from models import jsontext
from models.shapes.comparisons import Slice, Slices
from models.tables.experiments import Experiment
from scoring.rollups import tally
from scoring.values import MISSING, canonical, lookup
from services.database import Session, sql
from services.errors import Invalid

MOST_SLICES = 200
KEYS_SHOWN = 20
# A full join reads each side once. The planner takes a new experiment for a tiny one, and would look up every item.
_GROUPS = """
    SELECT item.meta, coalesce(pin.rollup, '') AS rollup, count(pin.item_id) AS size
    FROM (SELECT item_id, added_in, rollup FROM experiment_items WHERE experiment_id = :id) pin
    FULL JOIN (SELECT id, added_in, meta FROM items WHERE dataset_id = :dataset) item
        ON item.id = pin.item_id AND item.added_in = pin.added_in
    GROUP BY 1, 2 HAVING count(pin.item_id) > 0
"""


async def slices_of(db: Session, experiment: Experiment, key: str) -> Slices:
    rows = (await sql(db, _GROUPS, id=experiment.id, dataset=experiment.dataset_id)).all()
    return await asyncio.to_thread(_slice, experiment, key, rows)


def _slice(experiment: Experiment, key: str, rows: Iterable[Any]) -> Slices:
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    keys: set[str] = set()
    for row in rows:
        metadata = jsontext.stored(row.meta)
        metadata = metadata if isinstance(metadata, dict) else {}
        keys.update(metadata)
        value = metadata[key] if key in metadata else lookup(metadata, key.split("."))
        groups[canonical(None if value is MISSING else value)][row.rollup] += row.size
    if list(groups) == ["null"] and key not in keys:
        known = ", ".join(sorted(keys)[:KEYS_SHOWN]) or "none"
        raise Invalid(f"No item's metadata has this key; the keys are: {known}.", "by")
    largest = sorted(groups, key=lambda value: (-groups[value].total(), value))[:MOST_SLICES]
    return Slices(key=key, slices=[_rates(experiment, value, groups[value]) for value in largest], values=len(groups))


def _rates(experiment: Experiment, value: str, rollups: Counter[str]) -> Slice:
    items = rollups.total()
    totals = tally(rollups.items(), items=items, repeats=experiment.repeats, score_names=experiment.score_names)
    return Slice(value=jsontext.stored(value), items=items, **asdict(totals))
