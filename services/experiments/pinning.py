"""Fixing which items an experiment runs, in what order, and by which key each is paired with other experiments."""

import asyncio
import hashlib
import random
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from models.tables.agents import AgentVersion
from models.tables.experiments import Experiment
from scoring.evaluators import build_evaluator
from scoring.scores import clashing
from scoring.values import digest
from services import items
from services.agent_tests import scenario
from services.agent_tests.scenario import Scenario
from services.database import Session, copy_rows
from services.errors import Invalid
from services.fit import FitCheck
from services.items import StoredItem

MISFITS_SHOWN = 20
# Extras that change what the agent is given, and so make an item a different case.
GIVEN_TO_AGENT = ("recorded_holds", "tools")


@dataclass(frozen=True)
class Selection:
    """Which of a revision's items to run. By default, all."""

    origin: str | None = None
    item_ids: Collection[int] | None = None
    # Of those, only this many, drawn by `seed`.
    sample: int | None = None
    seed: int = 0

    def holds(self, item: StoredItem) -> bool:
        return self.origin in (None, item.origin) and (self.item_ids is None or item.id in self.item_ids)


class Pin(NamedTuple):
    item_id: int
    added_in: int
    pair_key: int


class _Survey:
    """One pass over the items: their fit, their pair keys, and the scores that they will get."""

    def __init__(self, experiment: Experiment, version: AgentVersion) -> None:
        self.fit = FitCheck(version, experiment.capability, experiment.mapping)
        self.pins: list[Pin] = []
        self.must_pass: set[int] = set()
        self._evaluators = {
            each["name"]: build_evaluator(each["kind"], each["config"]) for each in experiment.evaluators
        }
        self.score_names: dict[str, dict[str, None]] = {name: {} for name in self._evaluators}
        self._occurrences: Counter[str] = Counter()

    def take(self, chunk: Sequence[StoredItem]) -> None:
        for stored in chunk:
            item = stored.content()
            given = [item.extras.get(name) for name in GIVEN_TO_AGENT]
            case = digest([self.fit.mapped_input(stored.id, item), item.expected, *given])
            self._occurrences[case] += 1
            self.pins.append(Pin(stored.id, stored.added_in, _pair_key(case, self._occurrences[case])))
            if item.extras.get("must_pass"):
                self.must_pass.add(stored.id)
            for name, evaluator in self._evaluators.items():
                self.score_names[name].update(dict.fromkeys(evaluator.score_names(item.expected)))


def _pair_key(case: str, occurrence: int) -> int:
    hashed = hashlib.blake2b(f"{case} {occurrence}".encode(), digest_size=8).digest()
    return int.from_bytes(hashed, signed=True) or 1


def drawn(pins: list[Pin], must_pass: set[int], size: int, seed: int) -> list[Pin]:
    """Drawn by content, so a sample outlasts the adding and moving of other items. It has all that must pass."""
    ranked = sorted(pins, key=lambda pin: (pin.item_id not in must_pass, _pair_key(f"sample {seed}", pin.pair_key)))
    return ranked[: max(size, len(must_pass))]


async def survey_items(db: Session, experiment: Experiment, version: AgentVersion, selection: Selection) -> list[Pin]:
    """Check the selected items and note their count and scores on the experiment. Refuses misfits, and no items."""
    if experiment.kind == scenario.KIND:
        return await _survey_tests(db, experiment, selection)
    survey = _Survey(experiment, version)
    async for chunk in items.item_chunks(db, experiment.dataset_id, experiment.dataset_revision):
        await asyncio.to_thread(survey.take, [item for item in chunk if selection.holds(item)])
    if not survey.pins:
        raise Invalid("There are no items to run. Add some first.", "dataset")
    if survey.fit.misfits:
        raise _misfits(survey, version)
    if selection.sample is not None:
        survey.pins = drawn(survey.pins, survey.must_pass, selection.sample, selection.seed)
    # Clashes are settled over all items, so that a score has one name in every run.
    clashes = clashing(survey.score_names)
    experiment.items, experiment.clashes = len(survey.pins), sorted(clashes)
    experiment.score_names = [
        f"{evaluator}.{name}" if name in clashes else name
        for evaluator, names in survey.score_names.items()
        for name in names
    ]
    return survey.pins


def key_of_test(test_id: int, test: Scenario) -> int:
    return _pair_key(digest(test.demands()), test_id)


async def _survey_tests(db: Session, experiment: Experiment, selection: Selection) -> list[Pin]:
    pins, names = [], []
    for stored in await items.items_at(
        db, experiment.dataset_id, experiment.dataset_revision, selection.item_ids or ()
    ):
        test = Scenario.of(stored.content())
        pins.append(Pin(stored.id, stored.added_in, key_of_test(stored.id, test)))
        names += [check["id"] for check in test.checks]
    experiment.items, experiment.score_names = len(pins), names
    return pins


def _misfits(survey: _Survey, version: AgentVersion) -> Invalid:
    first = survey.fit.needs_fix[0]
    count = f"{survey.fit.misfits} of {len(survey.pins)} items do not fit version {version.number}"
    message = f"{count}. Item {first.item_id}: {'; '.join(first.problems)}"
    return Invalid(message, "dataset", needs_fix=survey.fit.needs_fix[:MISFITS_SHOWN])


async def store_pins(db: Session, experiment: Experiment, pins: list[Pin]) -> None:
    # Early stopping is valid only over an order that was drawn at random before the first run.
    random.Random(experiment.seed).shuffle(pins)
    rows = ((experiment.id, turn, *pin) for turn, pin in enumerate(pins))
    await copy_rows(db, "experiment_items (experiment_id, turn, item_id, added_in, pair_key)", rows)
