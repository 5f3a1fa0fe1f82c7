"""What the dataset has lost while the agent changed. Deleting what an agent fails, or its mark, must not clear it.

The baseline alone does not say what the dataset had. It is chosen for the items that it pairs, so an old file of cases
finds an old one, and a version that went live without a whole run has none.
"""

from dataclasses import dataclass

from models.tables.experiments import Experiment
from services.core.database import Session
from services.experiments import baselines, experiment_items
from services.experiments.comparisons import Baseline


def is_same_agent(experiment: Experiment, baseline: Baseline | None) -> bool:
    return baseline is not None and baseline.experiment.fingerprint == experiment.fingerprint


@dataclass(frozen=True)
class HeldTo:
    """The pair keys of the items that earlier runs had, and of those marked `must_pass` in the runs in force."""

    items: frozenset[int] = frozenset()
    must_pass: frozenset[int] = frozenset()


async def held_to(db: Session, experiment: Experiment, baseline: Baseline | None) -> HeldTo:
    """Nothing for an unchanged agent: running that is how a change of the items is made good."""
    if is_same_agent(experiment, baseline):
        return HeldTo()
    items = frozenset((await baseline.read_index(db)).pair_keys if baseline else ())
    if baseline and baseline.saved:
        return HeldTo(items | baseline.saved.later_items, baseline.saved.must_pass)
    base, must_pass = baseline.experiment if baseline else None, frozenset[int]()
    in_force = await baselines.in_force(db, experiment)
    sound, barred = (run if run and run.fingerprint != experiment.fingerprint else None for run in in_force)
    for run in filter(None, (sound or base, barred)):
        must_pass = must_pass.union(await experiment_items.must_pass_keys(db, run))
        if base is None or run.id != base.id:
            items = items.union((await experiment_items.index_of(db, run)).pair_keys)
    return HeldTo(items, must_pass)


async def removed_keys(db: Session, experiment: Experiment, earlier: HeldTo, ran: set[int]) -> set[int]:
    """Of the earlier items, those that are gone. A sample must also run all that had to pass."""
    not_run = set(earlier.items - ran)
    if not not_run or experiment.sample is None:
        return not_run
    if experiment.skips_unpicked:
        # Picked items say nothing of the others.
        return set()
    return not_run - (await experiment_items.keys_in_dataset(db, experiment) - earlier.must_pass)
