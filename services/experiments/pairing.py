"""Two experiments' items in pairs, and the figures that follow from them."""

from collections import Counter
from dataclasses import asdict
from functools import cache, cached_property
from typing import Any

from models.tables.experiments import Experiment
from scoring import comparison
from scoring.stopping import Bets
from services.experiments.indexes import ItemIndex


class Pairs:
    def __init__(self, new: Experiment, index: ItemIndex, base: Experiment, base_index: ItemIndex) -> None:
        self.new, self.index, self.base, self.base_index = new, index, base, base_index
        # For each of the new experiment's items, its place in the baseline's index.
        self.places = index.places_in(base_index)
        self._repeats = (new.repeats, base.repeats)
        self._change = cache(comparison.change)
        self._difference = cache(comparison.difference)

    def _rollups(self, at: int, place: int) -> tuple[str, str]:
        return self.index.rollups[self.index.codes[at]], self.base_index.rollups[self.base_index.codes[place]]

    def change(self, at: int, score: str | None) -> comparison.Change | None:
        place = self.places[at]
        return None if place is None else self._change(*self._rollups(at, place), *self._repeats, score)

    def all_rollups(self) -> list[tuple[str, str]]:
        """For each item, its rollup and the baseline's, which is empty if the baseline lacks the item."""
        own, base = self.index.rollups, [self.base_index.rollups[code] for code in self.base_index.codes]
        both = zip(self.index.codes, self.places, strict=True)
        return [(own[code], "" if place is None else base[place]) for code, place in both]

    def figures(self) -> dict[str, Any]:
        base_codes = self.base_index.codes
        both = zip(self.index.codes, self.places, strict=True)
        counts = Counter([(code, base_codes[place]) for code, place in both if place is not None])
        groups = ((self.index.rollups[new], self.base_index.rollups[base], n) for (new, base), n in counts.items())
        paired = asdict(comparison.compare(groups, *self._repeats))
        if is_sequential(self.new, self.base):
            for score, difference in [(None, paired["overall"]), *paired["scores"].items()]:
                difference.update(verdict=self._bet(score, 1 if score is None else paired["tests"]), items_needed=None)
        unpaired = {"changed": self.new.items - counts.total(), "baseline_only": self.base.items - counts.total()}
        return paired | {"left_out": unpaired | paired["left_out"]}

    @cached_property
    def _in_turn(self) -> list[tuple[str, str]]:
        """The pairs in the seeded order of the side that may stop early, up to its first unfinished item."""
        side = self.new if self.new.stop_early else self.base
        by_turn: list[tuple[str, str] | None] = [None] * side.items
        for at, place in enumerate(self.places):
            if place is not None:
                turn = self.index.turns[at] if side is self.new else self.base_index.turns[place]
                by_turn[turn] = self._rollups(at, place)
        return [pair for pair in by_turn[: side.frontier // side.repeats] if pair]

    def _bet(self, score: str | None, tests: int) -> str:
        bets = Bets(tests)
        for pair in self._in_turn:
            if difference := self._difference(*pair, *self._repeats, score):
                bets.add(difference)
                if bets.verdict:
                    return bets.verdict
        return "undecided"


def is_sequential(new: Experiment, base: Experiment) -> bool:
    """Where the results chose when to stop, only the betting test keeps its promise."""
    return new.stop_early or (base.stop_early and base.partial)
