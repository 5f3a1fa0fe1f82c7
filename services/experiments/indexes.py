"""An experiment's items in one small row, so that pairing and filtering 100,000 of them needs no join."""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy.dialects.postgresql import insert

from models.tables.comparisons import StoredIndex
from models.tables.experiments import Experiment
from services.database import Session, sql


@dataclass(frozen=True)
class ItemIndex:
    """Columns with an entry for each item, in the dataset's order. A code is a place in `rollups`."""

    rollups: list[str]
    ids: Sequence[int]
    turns: Sequence[int]
    pair_keys: Sequence[int]
    codes: Sequence[int]

    def places_in(self, other: "ItemIndex") -> Sequence[int | None]:
        """For each item, where its pair is in `other`."""
        if self.pair_keys == other.pair_keys:
            return range(len(self.ids))
        places = dict(zip(other.pair_keys, range(len(other.ids)), strict=True))
        return list(map(places.get, self.pair_keys))


def is_kept(experiment: Experiment) -> bool:
    """Other kinds are small, and a test's content must stay erasable."""
    return experiment.status != "running" and experiment.kind == "eval"


async def index_of(db: Session, experiment: Experiment) -> ItemIndex:
    stored = await db.get(StoredIndex, experiment.id) if is_kept(experiment) else None
    stored = stored or await _build(db, experiment)
    numbers = array("q", stored.numbers)
    return ItemIndex(stored.rollups, *(numbers[column::4] for column in range(4)))


async def store(db: Session, experiment: Experiment) -> None:
    if is_kept(experiment):
        row = (await _build(db, experiment)).model_dump()
        await db.exec(insert(StoredIndex).values(row).on_conflict_do_nothing())


async def _build(db: Session, experiment: Experiment) -> StoredIndex:
    query = "SELECT item_id, turn, pair_key, rollup FROM experiment_items WHERE experiment_id = :id ORDER BY item_id"
    codes: dict[str, int] = {}
    numbers = array("q")
    for row in await sql(db, query, id=experiment.id):
        numbers.extend((*row[:3], codes.setdefault(row.rollup or "", len(codes))))
    return StoredIndex(experiment_id=experiment.id, rollups=list(codes), numbers=numbers.tobytes())
