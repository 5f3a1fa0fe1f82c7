"""The items that an experiment runs: which, in what order, and by which key each pairs with other experiments'.

An ended experiment keeps an index of them in one small row, so that pairing 100,000 needs no join.
"""

import asyncio
import hashlib
import random
from array import array
from collections import Counter
from collections.abc import Collection, Sequence, Set
from dataclasses import dataclass
from typing import Any, NamedTuple

from sqlalchemy.dialects.postgresql import insert

from models import jsontext
from models.schemas.datasets import ItemContent
from models.tables.agents import AgentVersion
from models.tables.datasets import Dataset
from models.tables.experiments import Experiment, StoredIndex
from scoring.evaluators import from_pinned
from scoring.scores import clashing
from scoring.simulated_user import UserSettings
from scoring.values import digest
from services.core.database import Session, copy_rows, int_array, sql
from services.core.errors import Invalid, page
from services.datasets import items
from services.datasets.items import StoredItem
from services.evaluators.evals import FitCheck
from services.experiments import cases
from services.experiments.cases import Scenario

# Joins `item` to a row of experiment_items named `ei`. OFFSET 0 holds the planner to one lookup per row.
ITEM_CONTENT = """LATERAL (
    SELECT id, added_in, key, origin, input, expected, meta, extras FROM items
    WHERE dataset_id = :dataset AND id = ei.item_id AND added_in = ei.added_in OFFSET 0
) item"""
MISFITS_SHOWN = 20
# Extras that change what the agent is given, and so make an item a different case.
GIVEN_TO_AGENT = ("recorded_holds", "tools")
WORLD_STATE = "world_state"


async def items_for(db: Session, experiment: Experiment, seqs: Collection[int]) -> dict[int, ItemContent]:
    """The item of each of these runs, by `seq`."""
    if not seqs:
        return {}
    query = f"""
        SELECT ei.position, item.* FROM experiment_items ei, {ITEM_CONTENT}
        WHERE ei.experiment_id = :id AND ei.position BETWEEN :low AND :high
            AND ei.position = ANY(CAST(:positions AS int[]))
    """
    positions = {seq // experiment.repeats for seq in seqs}
    bounds = {"low": min(positions), "high": max(positions), "positions": int_array(positions)}
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id, **bounds)
    by_position = {row[0]: StoredItem._make(row[1:]).content() for row in rows}
    return {seq: by_position[seq // experiment.repeats] for seq in seqs}


@dataclass(frozen=True)
class Selection:
    """Which of a revision's items to run. By default, all."""

    origin: str | None = None
    item_ids: Collection[int] | None = None
    # Of those, only these. They pair with other experiments' items as they would in a whole run.
    picked: Collection[int] | None = None
    # Of those, only this many, drawn by `seed`.
    sample: int | None = None
    seed: int = 0

    def holds(self, item: StoredItem) -> bool:
        return self.origin in (None, item.origin) and (self.item_ids is None or item.id in self.item_ids)


class ItemRef(NamedTuple):
    item_id: int
    added_in: int
    pair_key: int


class _Survey:
    """One pass over the items: their fit, their pair keys, and the scores that they will get."""

    def __init__(self, experiment: Experiment, version: AgentVersion) -> None:
        self.fit = FitCheck(version, experiment)
        self._user = _user_of(experiment)
        self.refs: list[ItemRef] = []
        self.must_pass: set[int] = set()
        self._evaluators = {each["name"]: from_pinned(each) for each in experiment.evaluators}
        self.score_names: dict[str, dict[str, None]] = {name: {} for name in self._evaluators}
        self._occurrences: Counter[str] = Counter()
        self._world = experiment.world

    def take(self, chunk: Sequence[StoredItem]) -> None:
        for stored in chunk:
            item = stored.content()
            given = [item.extras.get(name) for name in GIVEN_TO_AGENT]
            given += [self._world["image"], item.extras.get(WORLD_STATE)] if self._world else []
            case = digest([self.fit.mapped_input(stored.id, item), item.expected, *given, *self._user])
            self._occurrences[case] += 1
            self.refs.append(ItemRef(stored.id, stored.added_in, _pair_key(case, self._occurrences[case])))
            if item.extras.get("must_pass"):
                self.must_pass.add(stored.id)
            for name, evaluator in self._evaluators.items():
                self.score_names[name].update(dict.fromkeys(evaluator.score_names(item.expected)))


def world_of(experiment: Experiment, item: ItemContent) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """The world in which an item runs, if any, and the state that it starts from."""
    if experiment.kind == cases.KIND:
        test = Scenario.of(item)
        return test.world, test.state
    return experiment.world, item.extras.get(WORLD_STATE, {})


def _user_of(experiment: Experiment) -> list[Any]:
    """A scenario that is played another way is another case, or a kinder user could hide a worse agent."""
    if experiment.user is None:
        return []
    settings, meanings = UserSettings(**experiment.user), experiment.user_models or {}
    return [settings.max_turns, settings.must_finish, meanings[settings.model]]


def _pair_key(case: str, occurrence: int) -> int:
    hashed = hashlib.blake2b(f"{case} {occurrence}".encode(), digest_size=8).digest()
    return int.from_bytes(hashed, signed=True) or 1


def drawn(refs: list[ItemRef], must_pass: set[int], size: int, seed: int) -> list[ItemRef]:
    """A sample, with every item that must pass. It goes by content, so adding or moving other items keeps it."""
    ranked = sorted(refs, key=lambda ref: (ref.item_id not in must_pass, _pair_key(f"sample {seed}", ref.pair_key)))
    return ranked[: max(size, len(must_pass))]


async def survey_items(
    db: Session, experiment: Experiment, version: AgentVersion, selection: Selection
) -> list[ItemRef]:
    """Check the selected items and note their count and scores on the experiment. Refuses misfits, and no items."""
    if experiment.kind == cases.KIND:
        return await _survey_tests(db, experiment, selection)
    survey = await _surveyed(db, experiment, version, selection)
    if not survey.refs or survey.fit.misfits:
        raise _cannot_start(survey, version, await db.get(Dataset, experiment.dataset_id))
    if selection.picked is not None:
        experiment.selected_from, survey.refs = len(survey.refs), _picked(survey.refs, set(selection.picked))
    if selection.sample is not None:
        survey.refs = drawn(survey.refs, survey.must_pass, selection.sample, selection.seed)
    if selection.picked is not None:
        experiment.sample = len(survey.refs)
    # Clashes are settled over all items, so that a score has one name in every run.
    clashes = clashing(survey.score_names)
    experiment.items, experiment.clashes = len(survey.refs), sorted(clashes)
    experiment.score_names = [
        f"{evaluator}.{name}" if name in clashes else name
        for evaluator, names in survey.score_names.items()
        for name in names
    ]
    return survey.refs


async def _surveyed(db: Session, experiment: Experiment, version: AgentVersion, selection: Selection) -> _Survey:
    survey = _Survey(experiment, version)
    async for chunk in items.item_chunks(db, experiment.dataset_id, experiment.dataset_revision):
        await asyncio.to_thread(survey.take, [item for item in chunk if selection.holds(item)])
    return survey


async def keys_in_dataset(db: Session, experiment: Experiment) -> set[int]:
    """The pair keys of all the items that its dataset had, whether it ran them or not."""
    version = await db.get_one(AgentVersion, experiment.version_id)
    return {ref.pair_key for ref in (await _surveyed(db, experiment, version, Selection())).refs}


async def must_pass_keys(db: Session, experiment: Experiment) -> set[int]:
    """The pair keys of its items that are marked `must_pass`."""
    # Few items are marked, so this starts from those and not from the experiment's.
    query = """
        SELECT ei.pair_key, item.extras FROM items item, LATERAL (
            SELECT pair_key FROM experiment_items
            WHERE experiment_id = :id AND item_id = item.id AND item_id > 0 AND added_in = item.added_in OFFSET 0
        ) ei
        WHERE item.dataset_id = :dataset AND strpos(item.extras, '"must_pass"') > 0
    """
    rows = await sql(db, query, id=experiment.id, dataset=experiment.dataset_id)
    return {row.pair_key for row in rows if jsontext.stored(row.extras).get("must_pass")}


def _picked(refs: list[ItemRef], item_ids: set[int]) -> list[ItemRef]:
    if unknown := item_ids - {ref.item_id for ref in refs}:
        raise Invalid(f"There is no item {min(unknown)} to run.", "items")
    return [ref for ref in refs if ref.item_id in item_ids]


def key_of_test(test_id: int, test: Scenario) -> int:
    return _pair_key(digest(test.demands()), test_id)


async def _survey_tests(db: Session, experiment: Experiment, selection: Selection) -> list[ItemRef]:
    refs, names = [], []
    for stored in await items.items_at(
        db, experiment.dataset_id, experiment.dataset_revision, selection.item_ids or ()
    ):
        test = Scenario.of(stored.content())
        refs.append(ItemRef(stored.id, stored.added_in, key_of_test(stored.id, test)))
        names += [check["id"] for check in test.checks]
    experiment.items, experiment.score_names = len(refs), names
    return refs


def _cannot_start(survey: _Survey, version: AgentVersion, dataset: Dataset | None) -> Invalid:
    def see(label: str, *tab: str) -> dict[str, Any]:
        return {"see": page(label, "datasets", dataset.name, *tab)} if dataset and dataset.purpose == "user" else {}

    if not survey.refs:
        return Invalid("There are no items to run. Add some first.", "dataset", **see("Open the dataset"))
    first = survey.fit.needs_fix[0]
    count = f"{survey.fit.misfits} of {len(survey.refs)} items do not fit version {version.number}"
    message = f"{count}. Item {first.item_id}: {'; '.join(first.problems)}"
    return Invalid(message, "dataset", needs_fix=survey.fit.needs_fix[:MISFITS_SHOWN], **see("Fix them", "needs-fix"))


async def store_items(db: Session, experiment: Experiment, refs: list[ItemRef]) -> None:
    # Early stopping is valid only over an order that was drawn at random before the first run.
    random.Random(experiment.seed).shuffle(refs)
    rows = ((experiment.id, position, *ref) for position, ref in enumerate(refs))
    await copy_rows(db, "experiment_items (experiment_id, position, item_id, added_in, pair_key)", rows)


@dataclass(frozen=True)
class ItemIndex:
    """Columns with an entry for each item, in the dataset's order. A code is a place in `item_results`."""

    item_results: list[str]
    ids: Sequence[int]
    positions: Sequence[int]
    pair_keys: Sequence[int]
    codes: Sequence[int]

    def results_of(self, pair_keys: Set[int]) -> dict[int, str]:
        """The item results of those that it has."""
        both = zip(self.pair_keys, self.codes, strict=True)
        return {key: self.item_results[code] for key, code in both if key in pair_keys}

    def places_in(self, other: "ItemIndex") -> Sequence[int | None]:
        """For each item, where its pair is in `other`."""
        if self.pair_keys == other.pair_keys:
            return range(len(self.ids))
        places = dict(zip(other.pair_keys, range(len(other.ids)), strict=True))
        return list(map(places.get, self.pair_keys))


def is_kept(experiment: Experiment) -> bool:
    """Whether its index and comparisons are stored. Other kinds than evals are small, and tests stay erasable."""
    return experiment.progress.status != "running" and experiment.kind == "eval"


async def index_of(db: Session, experiment: Experiment) -> ItemIndex:
    stored = await db.get(StoredIndex, experiment.id) if is_kept(experiment) else None
    stored = stored or await _build_index(db, experiment)
    numbers = array("q", stored.numbers)
    return ItemIndex(stored.item_results, *(numbers[column::4] for column in range(4)))


async def store_index(db: Session, experiment: Experiment) -> None:
    if is_kept(experiment):
        row = (await _build_index(db, experiment)).model_dump()
        await db.exec(insert(StoredIndex).values(row).on_conflict_do_nothing())


async def _build_index(db: Session, experiment: Experiment) -> StoredIndex:
    query = """
        SELECT item_id, position, pair_key, item_result FROM experiment_items WHERE experiment_id = :id ORDER BY item_id
    """
    codes: dict[str, int] = {}
    numbers = array("q")
    for row in await sql(db, query, id=experiment.id):
        numbers.extend((*row[:3], codes.setdefault(row.item_result or "", len(codes))))
    return StoredIndex(experiment_id=experiment.id, item_results=list(codes), numbers=numbers.tobytes())
