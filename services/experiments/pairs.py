"""Two experiments' items in pairs, and the figures that come of them."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from functools import cache, cached_property
from math import nan
from typing import Any

from models.tables.experiments import Experiment
from scoring import comparison, figures, means
from scoring.comparison import ITEMS, Contrast, Figure, Paired
from scoring.means import Link
from scoring.measures import Measures
from scoring.statistics import Bets
from services.core.database import Session
from services.experiments import measures, opponents
from services.experiments.experiment_items import ItemIndex


@dataclass(frozen=True)
class NumbersOfBoth:
    new: Measures
    base: Measures
    # Whether the new one's preferences were judged against this baseline.
    is_opponent: bool


class Pairs:
    """`at` is an item's place in the new experiment's index. A saved baseline brings its `saved` numbers."""

    def __init__(
        self, new: Experiment, index: ItemIndex, base: Experiment, base_index: ItemIndex, saved: Measures | None
    ) -> None:
        self.new, self.index, self.base, self.base_index = new, index, base, base_index
        # For each of the new experiment's items, its place in the baseline's index.
        self.places = index.places_in(base_index)
        self._saved = saved
        self._numbers: NumbersOfBoth | None = None
        self._repeats = (new.repeats, base.repeats)
        self._change = cache(comparison.change)
        self._difference = cache(comparison.difference)

    async def numbers(self, db: Session) -> NumbersOfBoth:
        if self._numbers is None:
            is_opponent = self._saved is None and await opponents.is_opponent(db, self.new, self.base)
            base = self._saved or await measures.measures_of(db, self.base)
            self._numbers = NumbersOfBoth(await measures.measures_of(db, self.new), base, is_opponent)
        return self._numbers

    @cached_property
    def links(self) -> list[Link]:
        """Each item's position on both sides."""
        theirs, both = self.base_index.positions, zip(self.index.positions, self.places, strict=True)
        return [(position, None if place is None else theirs[place]) for position, place in both]

    def _item_results(self, at: int, place: int) -> tuple[str, str]:
        return self.index.item_results[self.index.codes[at]], self.base_index.item_results[self.base_index.codes[place]]

    def change(self, at: int, score: str | None) -> comparison.Change | None:
        place = self.places[at]
        return None if place is None else self._change(*self._item_results(at, place), *self._repeats, score)

    def all_item_results(self) -> list[tuple[str, str]]:
        """For each item, its item result and the baseline's, which is empty if the baseline lacks the item."""
        own, base = self.index.item_results, [self.base_index.item_results[code] for code in self.base_index.codes]
        both = zip(self.index.codes, self.places, strict=True)
        return [(own[code], "" if place is None else base[place]) for code, place in both]

    async def changes_in(self, db: Session, name: str) -> tuple[list[float], means.Axis]:
        """For each item, a numeric score's value minus the baseline's, or NaN; and which way is better."""
        both = await self.numbers(db)
        axis = means.axis_of(name, both.new, both.base)
        if both.is_opponent and name in both.new.scales and both.new.scales[name].is_preference:
            won = means.preference_gains(name, both.new)
            return [won[position] for position in self.index.positions], axis
        now, before = means.item_values(name, both.new, both.base, axis)
        return [nan if at is None or place is None else now[at] - before[place] for at, place in self.links], axis

    def _paired(self, both: NumbersOfBoth, goal: Figure) -> Paired:
        base_codes, places = self.base_index.codes, zip(self.index.codes, self.places, strict=True)
        counts = Counter([(code, base_codes[place]) for code, place in places if place is not None])
        groups = (
            (self.index.item_results[new], self.base_index.item_results[base], n) for (new, base), n in counts.items()
        )
        has_numbers = both.new.has_numbers or both.base.has_numbers
        others = figures.contrasts(both.new, both.base, self.links, both.is_opponent) if has_numbers else {}
        return comparison.compare(groups, *self._repeats, others, goal)

    async def contrast_on(self, db: Session, goal: Figure) -> Contrast | None:
        """Two experiments that were judged against a third are compared on how they did against that."""
        both = await self.numbers(db)
        if goal.kind == "preferences":
            return means.mean_contrast(goal.name, both.new, both.base, self.links)
        return (await asyncio.to_thread(self._paired, both, goal)).contrasts.get(goal)

    def figures(self, both: NumbersOfBoth, goal: Figure) -> dict[str, Any]:
        """As they are stored: by kind and name, but for whole items, which are `overall`."""
        paired = self._paired(both, goal)
        found: dict[str, Any] = {"scores": {}, "means": {}, "metrics": {}, "preferences": {}}
        for figure, tested in paired.figures.items():
            entry = asdict(tested)
            if is_sequential(self.new, self.base):
                entry.update(verdict=self._sequential_verdict(figure, paired, both), items_needed=None)
            if self.new.skips_unpicked and entry["verdict"] != "worse":
                # Items are picked for having failed, so an unchanged agent that fails by chance would seem to gain.
                entry.update(verdict="undecided", items_needed=None)
            if figure.kind == "preferences":
                entry |= figures.preference_counts(both.new, figure.name)
            found.setdefault(figure.kind, {})[figure.name] = entry
        usage = {name: means.usage_contrast(name, both.new, both.base, self.links) for name in both.base.usage}
        found["usage"] = {name: asdict(each.tested()) for name, each in usage.items() if each.pairs}
        return found | {"overall": found.pop("items")[""], "left_out": self._left_out(paired)}

    def _left_out(self, paired: Paired) -> dict[str, int]:
        count, left_out = len(self.places) - list(self.places).count(None), dict(paired.left_out)
        if goal := paired.contrasts.get(paired.tests.goal):
            left_out["unscored"] = max(0, left_out["unscored"] - goal.pairs + paired.contrasts[ITEMS].pairs)
        return {"changed": self.new.items - count, "baseline_only": self.base.items - count} | left_out

    @cached_property
    def _in_order(self) -> list[tuple[int, int]]:
        """The pairs' places, in the seeded order of the side that may stop early, up to its first unfinished item."""
        side = self.new if self.new.stop_early else self.base
        by_position: list[tuple[int, int] | None] = [None] * side.items
        for at, place in enumerate(self.places):
            if place is not None:
                position = self.index.positions[at] if side is self.new else self.base_index.positions[place]
                by_position[position] = at, place
        return [pair for pair in by_position[: side.progress.frontier // side.repeats] if pair]

    def _gains_in_order(self, figure: Figure, both: NumbersOfBoth) -> Sequence[float]:
        if figure.kind in ("items", "scores"):
            results = (self._item_results(*pair) for pair in self._in_order)
            return [self._difference(*pair, *self._repeats, figure.name or None) or 0 for pair in results]
        links = [(self.index.positions[at], self.base_index.positions[place]) for at, place in self._in_order]
        if figure.kind == "preferences":
            won = means.preference_gains(figure.name, both.new)
            return [won[position] for position, _ in links]
        # As while it ran, the range is the baseline's.
        axis = means.axis_of(figure.name, both.base if figure.name in both.base.scales else both.new)
        return means.gains(figure.name, both.new, both.base, links, axis) if axis.is_directed else []

    def _sequential_verdict(self, figure: Figure, paired: Paired, both: NumbersOfBoth) -> str:
        """A figure of the whole dataset has no test that holds once a side was stopped."""
        if figure.kind == "metrics":
            is_whole = not (self.new.progress.partial or self.base.progress.partial)
            contrast = paired.contrasts[figure]
            return contrast.tested(paired.tests.z(figure, contrast.shares)).verdict if is_whole else "undecided"
        bets = Bets(tests=paired.tests.among(figure))
        for gain in self._gains_in_order(figure, both):
            bets.add(gain)
        return bets.verdict or "undecided"


def is_sequential(new: Experiment, base: Experiment) -> bool:
    """Whether the results decided when a side stopped. An interval is then invalid, so the betting test decides."""
    return new.stop_early or (base.stop_early and base.progress.partial)
